#include "Tile/Split.h"

#include "Analysis/Index.h"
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

/// A new nest before `nest` that runs parts of its reduction, and stores
/// nothing yet.
struct Parts {
  Parts(const Nest &nest, const ReductionLoop &whole, int64_t wanted);

  /// A new array, to which each part stores this value.
  Value keep(Value value);
  /// What a part has kept in the array, for the whole nest.
  Value load(OpBuilder &builder, Value array, Value part);
  template <typename T>
  SmallVector<T> inOrder(SmallVector<T> partFirst) const;

  scf::ParallelOp op;
  /// Starts from the values that the whole reduction starts from.
  scf::ForOp reduction;
  int64_t count;
  /// The whole nest's loops that the reduction varies with.
  SmallVector<Value> counters;
  /// Whether the parts of a row lie side by side, for a workgroup that merges
  /// only those.
  bool areLast = false;
};

/// Moves a state of a reduction to other pivots, by the ops of its step.
class Rebaser {
public:
  Rebaser(OpBuilder &builder, const ReductionLoop &reduction, ValueRange state,
          ValueRange pivots)
      : builder(builder) {
    values.map(reduction.body().getArguments().drop_front(), state);
    for (auto [fold, pivot] : llvm::zip(reduction.folds, pivots))
      values.map(fold.op->getResult(0), pivot);
  }

  Value operator()(const Fold &fold) {
    if (fold.isRelative() && !values.contains(fold.partial))
      cloneWithInputs(builder, fold.partial.getDefiningOp(), values);
    return values.lookup(fold.partial);
  }

private:
  OpBuilder &builder;
  IRMapping values;
};

/// The end of the folds from `first` on that have none of these for a pivot.
size_t endOfStage(const ReductionLoop &reduction, size_t first) {
  DenseSet<Operation *> later;
  for (const Fold &fold : ArrayRef(reduction.folds).drop_front(first))
    later.insert(fold.op);
  for (Operation &op : reduction.body())
    if (llvm::any_of(op.getOperands(), [&](Value operand) {
          return later.contains(operand.getDefiningOp());
        }))
      later.insert(&op);
  size_t end = first + 1;
  while (end < reduction.folds.size() &&
         !later.contains(reduction.folds[end].partial.getDefiningOp()))
    ++end;
  return end;
}

/// Whether a value counts no more for being folded in twice.
bool isIdempotent(vector::CombiningKind kind) {
  using enum vector::CombiningKind;
  return !llvm::is_contained({ADD, MUL, XOR}, kind);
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

template <typename T>
SmallVector<T> Parts::inOrder(SmallVector<T> partFirst) const {
  if (areLast)
    std::rotate(partFirst.begin(), partFirst.begin() + 1, partFirst.end());
  return partFirst;
}

Value Parts::keep(Value value) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value array = memref::AllocOp::create(
      builder, inOrder(getAsOpFoldResult(op.getUpperBound())), value.getType());
  builder.setInsertionPoint(op.getBody()->getTerminator());
  memref::StoreOp::create(builder, value, array,
                          inOrder(op.getInductionVars()));
  return array;
}

Value Parts::load(OpBuilder &builder, Value array, Value part) {
  SmallVector<Value> at = {part};
  at.append(counters);
  return memref::LoadOp::create(builder, op.getLoc(), array, inOrder(at));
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
  parts.areLast = !isOnePass;
  Location loc = nest.op->getLoc();
  ImplicitLocOpBuilder builder(loc, parts.reduction);
  SmallVector<Value> arrays;
  for (auto [start, result, fold] :
       llvm::zip_equal(parts.reduction.getInitArgsMutable(),
                       parts.reduction.getResults(), reduction.folds)) {
    // Other folds may be relative to an extreme's start.
    if (!reduction.isOnline() || !isIdempotent(fold.kind))
      start.set(emitIdentity(builder, loc, fold.kind, result.getType()));
    arrays.push_back(parts.keep(result));
  }
  tidy(parts.op);

  // One loop over the parts merges the pivots, and the next what is relative to
  // them.
  builder.setInsertionPoint(nest.op);
  Value size = arith::ConstantIndexOp::create(builder, parts.count);
  SmallVector<Value> results;
  while (results.size() < reduction.folds.size()) {
    size_t first = results.size();
    ArrayRef<Fold> stage =
        ArrayRef(reduction.folds)
            .slice(first, endOfStage(reduction, first) - first);
    builder.setInsertionPoint(reduction.op());
    Rebaser fromStart(builder, reduction, reduction.op().getInitArgs(),
                      results);
    scf::ForOp loop = createReductionLoop(
        builder, loc, size, llvm::map_to_vector(stage, std::ref(fromStart)));
    if (!isOnePass)
      loop->setAttr(prologueAttr, builder.getUnitAttr());
    builder.setInsertionPointToStart(loop.getBody());
    auto state = llvm::map_to_vector(arrays, [&](Value array) {
      return parts.load(builder, array, loop.getInductionVar());
    });
    Rebaser fromPart(builder, reduction, state, results);
    SmallVector<Value> next;
    for (auto [fold, carried] :
         llvm::zip_equal(stage, loop.getRegionIterArgs())) {
      Value term = fromPart(fold);
      next.push_back(
          Fold::mark(combine(builder, loc, fold.kind, carried, term), term));
    }
    scf::YieldOp::create(builder, next);
    llvm::append_range(results, loop.getResults());
  }
  reduction.op()->replaceAllUsesWith(results);
  reduction.op().erase();
  setFewRows(nest.op, std::nullopt);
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
