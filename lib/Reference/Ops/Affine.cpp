// The `affine` dialect, and affine expressions.

#include "Reference/Formula.h"
#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/IR/IntegerSet.h"

using namespace mlir;
using namespace mlir::affine;

namespace lanewise::reference {

static int64_t floorDivide(int64_t a, int64_t b) {
  return (a / b) - (a % b < 0);
}

int64_t evaluate(Frame &frame, AffineExpr expr, Coords operands, size_t dims) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return operands[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return operands[dims + symbol.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  auto binary = cast<AffineBinaryOpExpr>(expr);
  int64_t a = evaluate(frame, binary.getLHS(), operands, dims),
          b = evaluate(frame, binary.getRHS(), operands, dims);
  if (expr.getKind() == AffineExprKind::Add)
    return Format().wrap(static_cast<uint64_t>(a) + b);
  if (expr.getKind() == AffineExprKind::Mul)
    return Format().wrap(static_cast<uint64_t>(a) * b);
  if (b <= 0) {
    frame.giveUp("divides by " + Twine(b) + ", which is not positive");
    return 0;
  }
  if (expr.getKind() == AffineExprKind::Mod)
    return (a % b) + (a % b < 0 ? b : 0);
  return floorDivide(a, b) +
         (expr.getKind() == AffineExprKind::CeilDiv && a % b != 0);
}

Sizes evaluate(Frame &frame, AffineMap map, Coords operands) {
  Sizes results;
  for (AffineExpr expr : map.getResults())
    results.push_back(evaluate(frame, expr, operands, map.getNumDims()));
  return results;
}

namespace {

Sizes apply(Frame &frame, AffineMap map, ValueRange operands) {
  return evaluate(frame, map, frame.integers(operands));
}

enum class Pick : uint8_t { Least, Greatest };

/// Poison in gives poison out, so that it only matters where it is used.
void emitApply(Translator &t, Operation *op, AffineMap map, ValueRange operands,
               Pick pick, Slot to) {
  t.emit(op, [=, from = t.slotsOf(operands)](Frame &frame) {
    frame.scalar(to) = undefined;
    Sizes values;
    for (Slot slot : from) {
      if (!frame.scalar(slot).defined)
        return;
      values.push_back(frame.scalar(slot).bits);
    }
    Sizes results = evaluate(frame, map, values);
    frame.scalar(to) =
        Scalar::ofInteger(pick == Pick::Least ? *llvm::min_element(results)
                                              : *llvm::max_element(results));
  });
}

Slot emitBound(Translator &t, Operation *op, AffineMap map, ValueRange operands,
               Pick pick) {
  Slot bound = t.newSlot();
  emitApply(t, op, map, operands, pick, bound);
  return bound;
}

void translate(Translator &t, AffineForOp op) {
  Slots results = t.slotsOf(op.getResults());
  Loop loop{t.slotOf(op.getInductionVar()),
            emitBound(t, op, op.getLowerBoundMap(), op.getLowerBoundOperands(),
                      Pick::Greatest),
            emitBound(t, op, op.getUpperBoundMap(), op.getUpperBoundOperands(),
                      Pick::Least),
            t.constant(op.getStepAsInt())};
  t.emitMoves(op, op.getInits(), results);
  emitLoops(t, op, loop, [&] {
    t.emitHandOver(results, t.slotsOf(op.getRegionIterArgs()));
    t.inlineRegion(op.getRegion(), results);
  });
}

void translate(Translator &t, AffineParallelOp op) {
  SmallVector<Loop> loops;
  for (auto [dim, step] : llvm::enumerate(op.getSteps()))
    loops.push_back({t.slotOf(op.getIVs()[dim]),
                     emitBound(t, op, op.getLowerBoundMap(dim),
                               op.getLowerBoundsOperands(), Pick::Greatest),
                     emitBound(t, op, op.getUpperBoundMap(dim),
                               op.getUpperBoundsOperands(), Pick::Least),
                     t.constant(step)});
  // An assignment has no formula.
  SmallVector<Formula> formulas;
  for (auto [total, kind] :
       llvm::zip_equal(op.getResults(), op.getReductions())) {
    auto typed = cast<arith::AtomicRMWKindAttr>(kind).getValue();
    formulas.push_back(
        typed == arith::AtomicRMWKind::assign
            ? Formula()
            : Formula::combining(typed, t.formatOf(total.getType())));
  }
  Slot hasStarted = t.newSlot();
  t.emit(op, [=](Frame &frame) mutable {
    frame.scalar(hasStarted) = Scalar::ofTruth(false);
    for (auto [total, formula] : llvm::zip(op.getResults(), formulas)) {
      View start = frame.allocate(total.getType());
      for (int64_t i = 0; i < start.count(); ++i)
        start.set(i, formula.identity);
      frame.set(total, std::move(start));
    }
  });
  emitLoops(t, op, loops, [&] {
    t.inlineBlock(*op.getBody());
    t.emit(op,
           [=, yield = op.getBody()->getTerminator()](Frame &frame) mutable {
             for (auto [total, term, formula] :
                  llvm::zip(op.getResults(), yield->getOperands(), formulas)) {
               View next = frame.view(term).copy(), before = frame.view(total);
               if (formula.function && frame.integer(hasStarted))
                 for (int64_t i = 0; i < next.count(); ++i)
                   next.set(i, formula(before.get(i), next.get(i)));
               frame.set(total, std::move(next));
             }
             frame.scalar(hasStarted) = Scalar::ofTruth(true);
           });
  });
}

void translate(Translator &t, AffineIfOp op) {
  Slot isInside = t.newSlot();
  t.emit(op, [=, set = op.getIntegerSet()](Frame &frame) {
    Sizes operands = frame.integers(op->getOperands());
    bool holds = true;
    for (auto [expr, isEquality] :
         llvm::zip_equal(set.getConstraints(), set.getEqFlags())) {
      int64_t value = evaluate(frame, expr, operands, set.getNumDims());
      holds &= isEquality ? value == 0 : value >= 0;
    }
    frame.scalar(isInside) = Scalar::ofTruth(holds);
  });
  emitChoice(t, op, isInside);
}

/// The sizes that count: all but the outermost.
template <typename Op>
Sizes innerBasis(Frame &frame, Op op, size_t digits) {
  Sizes basis = frame.integers(op.getStaticBasis(), op.getDynamicBasis());
  return Sizes(Coords(basis).take_back(digits - 1));
}

void run(Frame &frame, AffineDelinearizeIndexOp op) {
  Scalar rest = frame.scalar(op.getLinearIndex());
  Sizes basis = innerBasis(frame, op, op.getNumResults());
  for (size_t dim = basis.size(); dim > 0; --dim) {
    int64_t size = basis[dim - 1];
    if (size <= 0)
      return frame.giveUp("divides by " + Twine(size) +
                          ", which is not positive");
    int64_t outer = floorDivide(rest.bits, size);
    frame.scalar(op.getResult(dim)) = {rest.bits - (outer * size),
                                       rest.defined};
    rest.bits = outer;
  }
  frame.scalar(op.getResult(0)) = rest;
}

void run(Frame &frame, AffineLinearizeIndexOp op) {
  ValueRange digits = op.getMultiIndex();
  Scalar sum = frame.scalar(digits.front());
  for (auto [size, value] : llvm::zip_equal(
           innerBasis(frame, op, digits.size()), digits.drop_front())) {
    Scalar digit = frame.scalar(value);
    sum = {Format().wrap((static_cast<uint64_t>(sum.bits) * size) + digit.bits),
           sum.defined && digit.defined};
  }
  frame.scalar(op.getResult()) = sum;
}

template <typename Access>
Sizes indicesOf(Frame &frame, Access op) {
  return apply(frame, op.getAffineMap(), op.getMapOperands());
}

void run(Frame &frame, AffineLoadOp op) {
  const View &array = frame.view(frame.slotOf(op.getMemref()));
  frame.load(array, frame.locate(array, indicesOf(frame, op)),
             frame.slotOf(op.getResult()));
}

void run(Frame &frame, AffineStoreOp op) {
  const View &array = frame.view(frame.slotOf(op.getMemref()));
  frame.store(frame.slotOf(op.getValue()), array,
              frame.locate(array, indicesOf(frame, op)));
}

void run(Frame &frame, AffineVectorLoadOp op) {
  frame.set(op, loadVector(frame, op.getMemref(), indicesOf(frame, op),
                           op.getVectorType()));
}

void run(Frame &frame, AffineVectorStoreOp op) {
  storeVector(frame, op.getValue(), op.getMemref(), indicesOf(frame, op));
}

void run(Frame &frame, AffineDmaStartOp op) {
  Dma dma{op.getSrcMemRef(), op.getDstMemRef(),
          apply(frame, op.getSrcMap(), op.getSrcIndices()),
          apply(frame, op.getDstMap(), op.getDstIndices()),
          frame.integer(op.getNumElements())};
  if (op.isStrided()) {
    dma.stride = frame.integer(op.getStride());
    dma.chunk = frame.integer(op.getNumElementsPerStride());
  }
  transfer(frame, dma);
}

} // namespace

void addAffineOps(OpTable &table) {
  table.addTranslated<AffineApplyOp, AffineMinOp, AffineMaxOp>(
      [](Translator &t, auto op) {
        emitApply(t, op, op.getMap(), op->getOperands(),
                  isa<AffineMinOp>(*op) ? Pick::Least : Pick::Greatest,
                  t.slotOf(op.getResult()));
      });
  table.addTranslated<AffineForOp, AffineParallelOp, AffineIfOp>(
      [](Translator &t, auto op) { translate(t, op); });
  table.addSteps<AffineDelinearizeIndexOp, AffineLinearizeIndexOp, AffineLoadOp,
                 AffineStoreOp, AffineVectorLoadOp, AffineVectorStoreOp,
                 AffineDmaStartOp>(
      [](Frame &frame, auto op) { run(frame, op); });
  table.addIgnored<AffineDmaWaitOp, AffinePrefetchOp>();
}

} // namespace lanewise::reference
