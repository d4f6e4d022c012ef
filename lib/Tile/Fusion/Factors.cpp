#include "Tile/Fusion/Factors.h"

#include "Analysis/Evaluate.h"
#include "Analysis/Narrowing.h"
#include "Analysis/View.h"
#include "Tile/Fusion/Maximum.h"
#include "Vectors/Matrices.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise {
namespace {

class Peeler {
public:
  Peeler(Block &body, function_ref<bool(Value)> wanted, bool loosely)
      : body(body), wanted(wanted), loosely(loosely) {}

  /// `value` without what `steps` then holds, innermost first.
  Value peel(Value value, unsigned depth = 0) {
    constexpr unsigned mostDepth = 10;
    Operation *op = value.getDefiningOp();
    if (!op || op->getBlock() != &body || depth == mostDepth)
      return value;
    auto operand = [&](unsigned i) { return op->getOperand(i); };
    auto isWanted = [&](unsigned i) { return wanted(operand(i)); };
    auto take = [&](Scaling::Kind kind, unsigned factor, unsigned rest) {
      Value inner = peel(operand(rest), depth + 1);
      steps.push_back({kind, operand(factor)});
      return inner;
    };
    auto within = [&](unsigned count) {
      SmallVector<Value> operands = op->getOperands();
      for (Value &each : MutableArrayRef(operands).take_front(count))
        each = peel(each, depth + 1);
      if (llvm::equal(operands, op->getOperands()))
        return value;
      Operation *copy = OpBuilder(op).clone(*op);
      copy->setOperands(operands);
      return Value(copy->getResult(0));
    };

    if (isa<arith::MulFOp, arith::MulIOp>(op))
      return isWanted(1)   ? take(Scaling::Times, 1, 0)
             : isWanted(0) ? take(Scaling::Times, 0, 1)
                           : within(2);
    if (isa<arith::DivFOp>(op))
      return isWanted(1) ? take(Scaling::Over, 1, 0) : within(1);
    if (loosely && isa<arith::ExtFOp, arith::TruncFOp>(op))
      return within(1);
    if (loosely && isa<arith::SelectOp>(op) && isWanted(0)) {
      if (matchPattern(operand(1), m_AnyZeroFloat()))
        return take(Scaling::ZeroIf, 0, 2);
      if (matchPattern(operand(2), m_AnyZeroFloat()))
        return take(Scaling::ZeroUnless, 0, 1);
    }
    return value;
  }

  SmallVector<Scaling> steps;

private:
  Block &body;
  function_ref<bool(Value)> wanted;
  bool loosely;
};

/// The one positive number that the steps multiply by, if they do no more.
std::optional<double> constantScale(ArrayRef<Scaling> steps) {
  double scale = 1;
  for (const Scaling &step : steps) {
    std::optional<APFloat> number = constantFloat(step.value);
    if (!number)
      return std::nullopt;
    scale = step.kind == Scaling::Times ? scale * number->convertToDouble()
                                        : scale / number->convertToDouble();
  }
  return scale > 0 && std::isnormal(static_cast<float>(scale))
             ? std::optional(scale)
             : std::nullopt;
}

/// Whether all that follows from `value` is rounded to `type` before it is
/// stored.
bool isOnlyUsedAs(Value value, Type type, DenseSet<Operation *> &seen) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    if (!seen.insert(user).second ||
        (isa<arith::TruncFOp>(user) && user->getResultTypes()[0] == type))
      return true;
    return user->getNumResults() == 1 &&
           isOnlyUsedAs(user->getResult(0), type, seen);
  });
}

void narrowFactors(const ReductionLoop &reduction, Operation *product,
                   FloatType type) {
  Type wide = product->getResultTypes()[0];
  FactCache facts;
  // As PyTorch's kernels do, where the attention's result is no more precise.
  auto mayRound = [&](Value factor) {
    DenseSet<Operation *> seen;
    return reduction.isOnline() && factor.getDefiningOp<math::ExpOp>() &&
           isOnlyUsedAs(reduction.op()->getResults().back(), type, seen);
  };
  if (!wide.isF32() || !llvm::all_of(product->getOperands(), [&](Value factor) {
        return fitsExactly(factor, type, facts) || mayRound(factor);
      }))
    return;
  ImplicitLocOpBuilder builder(product->getLoc(), product);
  for (OpOperand &factor : product->getOpOperands())
    factor.set(convertFloat(builder,
                            fitsExactly(factor.get(), type, facts)
                                ? narrowTo(factor.get(), type)
                                : convertFloat(builder, factor.get(), type),
                            wide));
}

/// The loads and stores through `memref` and its views. False if it has other
/// users.
bool findAccesses(Value memref, SmallVectorImpl<Value> &views,
                  SmallVectorImpl<Operation *> &accesses) {
  views.push_back(memref);
  return llvm::all_of(memref.getUsers(), [&](Operation *user) {
    if (isa<memref::CastOp, memref::SubViewOp, memref::ExpandShapeOp,
            memref::CollapseShapeOp>(user))
      return findAccesses(user->getResult(0), views, accesses);
    accesses.push_back(user);
    return isa<memref::LoadOp, memref::StoreOp>(user);
  });
}

/// The conversion that every one of these accesses goes through, if they share
/// one: a widening before each store, or a narrowing after each load.
Operation *commonConversion(ArrayRef<Operation *> accesses, bool ofStores) {
  Operation *model = nullptr;
  for (Operation *access : accesses) {
    if (isa<memref::StoreOp>(access) != ofStores)
      continue;
    Operation *conversion = ofStores ? access->getOperand(0).getDefiningOp()
                            : access->hasOneUse() ? *access->user_begin()
                                                  : nullptr;
    bool narrows =
        ofStores
            ? isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(
                  conversion)
            : isa_and_nonnull<arith::TruncFOp, arith::TruncIOp>(conversion);
    if (!narrows ||
        (model &&
         !OperationEquivalence::isEquivalentTo(
             model, conversion, OperationEquivalence::ignoreValueEquivalence,
             nullptr, OperationEquivalence::IgnoreLocations)))
      return nullptr;
    model = conversion;
  }
  return model;
}

void narrowBuffer(memref::AllocOp alloc, bool ofStores) {
  SmallVector<Value> views;
  SmallVector<Operation *> accesses;
  Operation *model = findAccesses(alloc, views, accesses)
                         ? commonConversion(accesses, ofStores)
                         : nullptr;
  if (!model)
    return;
  Type element =
      ofStores ? model->getOperand(0).getType() : model->getResultTypes()[0];
  if (bitWidth(element) < 8)
    return;

  for (Value view : views)
    view.setType(cast<MemRefType>(view.getType()).clone(element));
  // The conversion moves to the other side of the buffer.
  OperationState conversion(model->getLoc(), model->getName(), {},
                            model->getResultTypes(), model->getAttrs());
  auto convert = [&](Value value) {
    OpBuilder builder(alloc.getContext());
    builder.setInsertionPointAfterValue(value);
    conversion.operands = {value};
    return builder.create(conversion)->getResult(0);
  };
  for (Operation *access : accesses) {
    if (isa<memref::StoreOp>(access)) {
      Value stored = access->getOperand(0);
      access->setOperand(0,
                         ofStores ? beforeWidening(stored) : convert(stored));
      continue;
    }
    Value loaded = access->getResult(0);
    loaded.setType(element);
    if (ofStores) {
      Value wide = convert(loaded);
      loaded.replaceAllUsesExcept(wide, wide.getDefiningOp());
    } else {
      Operation *user = *loaded.user_begin();
      user->replaceAllUsesWith(ValueRange(loaded));
      user->erase();
    }
  }
}

} // namespace

Value convertFloat(ImplicitLocOpBuilder &builder, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (bitWidth(value.getType()) == bitWidth(type))
    value = arith::ExtFOp::create(builder, builder.getF32Type(), value);
  if (bitWidth(value.getType()) < bitWidth(type))
    return arith::ExtFOp::create(builder, type, value);
  return arith::TruncFOp::create(builder, type, value);
}

Value applySteps(ImplicitLocOpBuilder &builder, ArrayRef<Scaling> steps,
                 Value total) {
  Type type = total.getType();
  for (const auto &[kind, value] : steps) {
    if (kind == Scaling::Times) {
      total = multiply(builder, builder.getLoc(), total,
                       convertFloat(builder, value, type));
    } else if (kind == Scaling::Over) {
      total = arith::DivFOp::create(builder, total,
                                    convertFloat(builder, value, type));
    } else {
      Value zero =
          arith::ConstantOp::create(builder, builder.getZeroAttr(type));
      total = kind == Scaling::ZeroIf
                  ? arith::SelectOp::create(builder, value, zero, total)
                  : arith::SelectOp::create(builder, value, total, zero);
    }
  }
  return total;
}

Value addToStart(ImplicitLocOpBuilder &builder, const ReductionLoop &reduction,
                 Value start, Value total) {
  if (!matchPattern(start, m_NegZeroFloat()))
    total = combine(builder, builder.getLoc(), vector::CombiningKind::ADD,
                    start, total);
  FactCache facts;
  for (scf::ForOp loop : reduction.loops)
    if (facts.of(loop.getUpperBound()).min < 1)
      total = arith::SelectOp::create(
          builder,
          arith::CmpIOp::create(builder, arith::CmpIPredicate::slt,
                                loop.getLowerBound(), loop.getUpperBound()),
          total, start);
  return total;
}

Peeled peelFactors(const Fold &fold, function_ref<bool(Value)> wanted,
                   bool loosely) {
  Peeler peeler(*fold.op->getBlock(), wanted, loosely);
  Value term = peeler.peel(fold.term);
  return {term, peeler.steps};
}

/// Gives the users of a sum what `finish` makes of it. With `movesStart`, the
/// loop starts from nothing, and its start is added last.
static void
finishSum(const ReductionLoop &reduction, size_t number, bool movesStart,
          function_ref<Value(ImplicitLocOpBuilder &, Value)> finish) {
  scf::ForOp loop = reduction.op();
  Value result = loop.getResult(number);
  auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  ImplicitLocOpBuilder builder(loop.getLoc(), loop->getNextNode());
  Value total = finish(builder, result);
  if (movesStart) {
    OpOperand &start = loop.getInitArgsMutable()[number];
    total = addToStart(builder, reduction, start.get(), total);
    builder.setInsertionPoint(loop);
    start.set(emitIdentity(builder, loop.getLoc(), vector::CombiningKind::ADD,
                           result.getType()));
  }
  for (OpOperand *use : uses)
    use->set(total);
}

static void hoistScalars(const ReductionLoop &reduction) {
  scf::ForOp loop = reduction.op();
  auto isInvariant = [&](Value value) {
    return !loop->isAncestor(value.getParentBlock()->getParentOp());
  };
  for (auto [number, fold] : llvm::enumerate(reduction.folds)) {
    if (!fold.isDotProduct())
      continue;
    auto [term, steps] = peelFactors(fold, isInvariant, /*loosely=*/false);
    if (steps.empty())
      continue;
    fold.op->replaceUsesOfWith(fold.term, term);
    std::optional<double> scale = constantScale(steps);
    // A zero times a positive number is that zero.
    bool keepsStart =
        scale && matchPattern(loop.getInitArgs()[number], m_AnyZeroFloat());
    finishSum(reduction, number, !keepsStart,
              [&](ImplicitLocOpBuilder &builder, Value sum) -> Value {
                if (!scale)
                  return applySteps(builder, steps, sum);
                return arith::MulFOp::create(
                    builder, sum,
                    floatConstant(builder, sum.getType(), *scale));
              });
  }
}

/// RADV spills matrices that are loaded before a loop and carried through it.
static void loadStartLast(const Nest &nest, const Target &target) {
  const ReductionLoop &reduction = nest.reductions.front();
  auto load =
      reduction.op().getInitArgs().back().getDefiningOp<memref::LoadOp>();
  Value factor = reduction.folds.back().term.getDefiningOp()->getOperand(0);
  if (!load || !load->hasOneUse() || reduction.isOnline() ||
      nest.countersOf(load.getResult()) != nest.parallel() ||
      !load.getType().isF32() ||
      !target.findMatrix(matrixElementName(factor), "f32"))
    return;
  finishSum(reduction, reduction.folds.size() - 1, /*movesStart=*/true,
            [](ImplicitLocOpBuilder &, Value sum) { return sum; });
  load->moveAfter(reduction.op());
  tidy(nest.op);
}

void simplifyProducts(scf::ParallelOp op, const Options &options) {
  auto forEachProduct = [&](function_ref<void(const ReductionLoop &)> change) {
    std::optional<Nest> nest = Nest::of(op);
    if (!nest || llvm::none_of(nest->reductions,
                               std::mem_fn(&ReductionLoop::endsInDotProduct)))
      return;
    for (const ReductionLoop &reduction : nest->reductions)
      if (reduction.endsInDotProduct())
        change(reduction);
    tidy(op);
  };
  forEachProduct(hoistScalars);

  const Target &target = options.target;
  if (!KernelSchedule::defaults(target, options.schedule).matrices)
    return;
  Builder builder(op);
  for (FloatType type : {builder.getF16Type(), builder.getBF16Type()})
    if (llvm::any_of(target.matrices, [&](const MatrixShape &shape) {
          return shape.input == (type.isF16() ? "f16" : "bf16");
        }))
      forEachProduct([&](const ReductionLoop &reduction) {
        for (const Fold &fold : reduction.products())
          if (Operation *product = fold.term.getDefiningOp();
              fold.isDotProduct() &&
              !llvm::all_of(product->getOperands(), [](Value factor) {
                return beforeWidening(factor).getType().isF16();
              }))
            narrowFactors(reduction, product, type);
      });
  if (std::optional<Nest> nest = Nest::of(op);
      nest && nest->reductions.size() == 1 &&
      nest->reductions.front().endsInDotProduct())
    loadStartLast(*nest, target);
}

void narrowBuffers(Block &block) {
  for (memref::AllocOp alloc : block.getOps<memref::AllocOp>())
    for (bool ofStores : {true, false})
      narrowBuffer(alloc, ofStores);
}

} // namespace lanewise
