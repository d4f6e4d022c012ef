// A long sum with few results would leave most cores idle, so several
// workgroups each take a part, and a second nest adds the parts up.

#include "Tile/Tiling.h"
#include "Vectors/Reduction.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Parts of an innermost loop start at a multiple of this, to stay aligned.
constexpr int64_t grain = 64;

/// The outermost loop that is long enough, else the longest.
unsigned loopToSplit(const Nest &nest, int64_t parts) {
  SmallVector<unsigned> loops = loopsIn(nest.sums.front().own);
  return *llvm::max_element(loops, [&](unsigned a, unsigned b) {
    return std::min(nest.mostIterations(counterBit(a)), parts) <
           std::min(nest.mostIterations(counterBit(b)), parts);
  });
}

} // namespace

scf::ParallelOp splitSum(const Nest &nest, int64_t parts) {
  const Sum &sum = nest.sums.front();
  OpBuilder builder(nest.op);
  Location loc = nest.op->getLoc();
  FactCache facts;
  IndexBuilder index(builder, loc, facts);
  unsigned loop = loopToSplit(nest, parts);
  Index length = index.of(OpFoldResult(nest.sizes[loop]));
  int64_t unit = loop + 1 == nest.counters.size() ? grain : 1;
  Index share = index.ceilDiv(length, parts * unit) * unit;
  if (share.isConstant() && !share.is(0))
    parts = llvm::divideCeilSigned(length.constant(), share.constant());

  SmallVector<Value> sizes = {index.emit(Index(parts))};
  llvm::append_range(sizes, ArrayRef(nest.sizes).take_front(nest.rank));
  SmallVector<Value> partials;
  for (Type type : sum.op().getResultTypes())
    partials.push_back(
        memref::AllocOp::create(builder, loc, getAsOpFoldResult(sizes), type));
  Value zero = index.emit(Index(0)), one = index.emit(Index(1));
  auto first = scf::ParallelOp::create(
      builder, loc, SmallVector<Value>(sizes.size(), zero), sizes,
      SmallVector<Value>(sizes.size(), one));
  first->setAttr(sourceOpsAttr, nest.op->getAttr(sourceOpsAttr));

  builder.setInsertionPointToStart(first.getBody());
  SmallVector<Value> at = first.getInductionVars();
  Index start = index.mul(Index(at.front()), share);
  IRMapping values;
  values.map(ArrayRef(nest.counters).take_front(nest.rank),
             ArrayRef(at).drop_front());
  for (Operation &op : llvm::make_range(sum.op()->getBlock()->begin(),
                                        std::next(sum.op()->getIterator())))
    builder.clone(op, values);
  auto own = cast<scf::ForOp>(values.lookup(sum.op().getOperation()));
  for (auto [partial, result] : llvm::zip_equal(partials, own.getResults()))
    memref::StoreOp::create(builder, loc, result, partial, at);
  builder.setInsertionPoint(own);
  for (auto [init, fold] : llvm::zip_equal(own.getInitArgsMutable(), sum.folds))
    init.set(emitIdentity(builder, loc, fold.kind, init.get().getType()));
  Value counter = values.lookup(nest.counters[loop]);
  scf::getForInductionVarOwner(counter).setUpperBound(
      index.emit(index.max(index.min(length - start, share), 0)));
  Value offset = index.emit(start);
  builder.setInsertionPointToStart(
      values.lookup(sum.folds.front().op)->getBlock());
  auto moved = arith::AddIOp::create(builder, loc, counter, offset);
  counter.replaceAllUsesExcept(moved, moved);
  tidy(first);

  builder.setInsertionPoint(sum.op());
  auto total = scf::ForOp::create(builder, loc, zero, sizes.front(), one,
                                  sum.op().getInitArgs());
  total->setAttr(sumAttr, builder.getUnitAttr());
  builder.setInsertionPointToStart(total.getBody());
  at = {total.getInductionVar()};
  llvm::append_range(at, ArrayRef(nest.counters).take_front(nest.rank));
  SmallVector<Value> next;
  for (auto [partial, carried, fold] :
       llvm::zip_equal(partials, total.getRegionIterArgs(), sum.folds)) {
    Value term = memref::LoadOp::create(builder, loc, partial, at);
    next.push_back(combine(builder, loc, fold.kind, carried, term));
    Fold::mark(next.back().getDefiningOp(), term);
  }
  scf::YieldOp::create(builder, loc, next);
  sum.op()->replaceAllUsesWith(total);
  tidy(nest.op);
  return first;
}

} // namespace lanewise
