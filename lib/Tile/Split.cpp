#include "Tile/Split.h"

#include "Analysis/Index.h"
#include "Tile/Fusion/Factors.h"
#include "Tile/Fusion/Online.h"
#include "Vectors/Reduction.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Parts of an innermost loop start at a multiple of this, to stay aligned.
constexpr int64_t grain = 64;

/// The outermost loop that is long enough, else the longest.
unsigned loopToSplit(const Nest &nest, const ReductionLoop &reduction,
                     int64_t parts) {
  SmallVector<unsigned> loops = loopsIn(reduction.own);
  return *llvm::max_element(loops, [&](unsigned a, unsigned b) {
    return std::min(nest.mostIterations(counterBit(a)), parts) <
           std::min(nest.mostIterations(counterBit(b)), parts);
  });
}

/// Copies `op`, after the ops of its block that it needs.
Operation *cloneWithInputs(OpBuilder &builder, Operation *op,
                           IRMapping &values) {
  llvm::SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  for (Value input : inputs)
    if (Operation *source = input.getDefiningOp();
        source && source->getBlock() == op->getBlock() &&
        !values.contains(input))
      cloneWithInputs(builder, source, values);
  return builder.clone(*op, values);
}

} // namespace

Parts::Parts(const Nest &nest, const ReductionLoop &whole, int64_t wanted)
    : count(wanted) {
  OpBuilder builder(nest.op);
  Location loc = nest.op->getLoc();
  FactCache facts;
  IndexBuilder index(builder, loc, facts);
  unsigned loop = loopToSplit(nest, whole, count);
  Index length = index.of(OpFoldResult(nest.sizes[loop]));
  int64_t unit = loop == loopsIn(whole.own).back() ? grain : 1;
  Index share = index.ceilDiv(length, count * unit) * unit;
  if (share.isConstant() && !share.is(0))
    count = llvm::divideCeilSigned(length.constant(), share.constant());

  SmallVector<Value> sizes = {index.emit(Index(count))};
  for (unsigned outer : loopsIn(whole.outer & nest.parallel())) {
    counters.push_back(nest.counters[outer]);
    sizes.push_back(nest.sizes[outer]);
  }
  op = createNest(builder, nest.op, sizes);
  for (StringRef name : {fewRowsAttr, notesAttr})
    if (Attribute value = nest.op->getAttr(name))
      op->setAttr(name, value);
  builder.setInsertionPointToStart(op.getBody());
  SmallVector<Value> own = op.getInductionVars();
  Index start = index.mul(Index(own.front()), share);
  Value offset = index.emit(start);
  Value steps = index.emit(index.max(index.min(length - start, share), 0));
  IRMapping values;
  values.map(counters, ArrayRef(own).drop_front());
  reduction = cast<scf::ForOp>(cloneWithInputs(builder, whole.op(), values));

  Value counter = values.lookup(nest.counters[loop]);
  scf::getForInductionVarOwner(counter).setUpperBound(steps);
  builder.setInsertionPointToStart(values.lookup(&whole.body()));
  auto moved = arith::AddIOp::create(builder, loc, counter, offset);
  counter.replaceAllUsesExcept(moved, moved);
}

Value Parts::keep(ValueRange values) {
  OpBuilder builder(op);
  Location loc = op.getLoc();
  FactCache facts;
  IndexBuilder index(builder, loc, facts);
  int64_t each = std::ssize(values);
  SmallVector<OpFoldResult> sizes = getAsOpFoldResult(op.getUpperBound());
  sizes.front() = index.fold(count * each);
  Value array =
      memref::AllocOp::create(builder, loc, sizes, values.front().getType());

  // A nest ends with its stores.
  Operation *end = op.getBody()->getTerminator();
  for (auto [number, value] : llvm::enumerate(values)) {
    SmallVector<Value> at = op.getInductionVars();
    builder.setInsertionPointToStart(op.getBody());
    at.front() =
        IndexBuilder(builder, loc, facts)
            .emit(Index(at.front()) * each + static_cast<int64_t>(number));
    builder.setInsertionPoint(end);
    memref::StoreOp::create(builder, loc, value, array, at);
  }
  return array;
}

Value Parts::load(OpBuilder &builder, Value array, Value number) {
  SmallVector<Value> at = {number};
  at.append(counters);
  return memref::LoadOp::create(builder, op.getLoc(), array, at);
}

bool canSplit(const Nest &nest) {
  SmallVector<const ReductionLoop *, 2> main = nest.mainReductions();
  return !main.empty() && llvm::none_of(main, [](const ReductionLoop *each) {
    return each->folds.empty();
  });
}

/// With `isOnePass`, the nest does nothing but combine and store.
static scf::ParallelOp splitFirst(const Nest &nest, int64_t count,
                                  bool isOnePass) {
  const ReductionLoop &reduction = *nest.mainReductions().front();
  Parts parts(nest, reduction, count);
  Location loc = nest.op->getLoc();
  ImplicitLocOpBuilder builder(loc, parts.reduction);
  SmallVector<Value> arrays;
  for (auto [start, result, fold] :
       llvm::zip_equal(parts.reduction.getInitArgsMutable(),
                       parts.reduction.getResults(), reduction.folds)) {
    // A maximum may start with any value twice, and other folds depend on it.
    if (!reduction.isOnline() || !arrays.empty())
      start.set(emitIdentity(builder, loc, fold.kind, result.getType()));
    arrays.push_back(parts.keep(result));
  }
  tidy(parts.op);

  // Each part of an online reduction is relative to its own maximum.
  builder.setInsertionPoint(nest.op);
  Value size = arith::ConstantIndexOp::create(builder, parts.count);
  SmallVector<Value> results;
  auto combineParts = [&](unsigned from, unsigned to) {
    builder.setInsertionPoint(reduction.op());
    scf::ForOp loop = createReductionLoop(
        builder, loc, size,
        reduction.op().getInitArgs().slice(from, to - from));
    if (!isOnePass)
      loop->setAttr(prologueAttr, builder.getUnitAttr());
    builder.setInsertionPointToStart(loop.getBody());
    auto load = [&](unsigned i) {
      return parts.load(builder, arrays[i], loop.getInductionVar());
    };
    SmallVector<Value> next;
    for (unsigned i = from; i < to; ++i) {
      Value term = load(i);
      if (reduction.folds[i].isRescaled()) {
        double rate = reduction.op()
                          ->getAttrOfType<FloatAttr>(onlineAttr)
                          .getValueAsDouble();
        Value scale = emitPower(builder, load(0), results.front(), rate);
        term = arith::MulFOp::create(
            builder, term, convertFloat(builder, scale, term.getType()));
      }
      next.push_back(Fold::mark(combine(builder, loc, reduction.folds[i].kind,
                                        loop.getRegionIterArg(i - from), term),
                                term));
    }
    scf::YieldOp::create(builder, next);
    llvm::append_range(results, loop.getResults());
  };
  if (reduction.isOnline())
    combineParts(0, 1);
  combineParts(results.size(), reduction.folds.size());
  reduction.op()->replaceAllUsesWith(results);
  reduction.op().erase();
  nest.op->removeAttr(fewRowsAttr);
  tidy(nest.op);
  return parts.op;
}

SmallVector<scf::ParallelOp, 2> splitReductions(scf::ParallelOp op,
                                                int64_t parts) {
  Nest nest = *Nest::of(op);
  SmallVector<const ReductionLoop *, 2> main = nest.mainReductions();
  if (main.size() == 1 &&
      nest.mostIterations(nest.parallel() & ~main.front()->outer) <= 1)
    return {splitFirst(nest, parts, /*isOnePass=*/true)};
  SmallVector<scf::ParallelOp, 2> passes;
  for (; !nest.mainReductions().empty(); nest = *Nest::of(op))
    passes.push_back(splitFirst(nest, parts, /*isOnePass=*/false));
  return passes;
}

} // namespace lanewise
