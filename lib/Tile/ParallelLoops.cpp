// Decides who runs the iterations of each parallel loop.

#include "Analysis/Iterations.h"
#include "Tile/Tile.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise {
namespace {

bool isParallel(Operation *op) {
  return isa<scf::ForallOp, scf::ParallelOp>(op);
}

/// The most elements in a vector of the body, if it could be one thread's code:
/// no whole-array op, memory, barrier or parallel loop, and no vector from
/// outside.
std::optional<int64_t> largestVectorAsThread(Operation *loop) {
  int64_t largest = 0;
  WalkResult result = loop->getRegion(0).walk([&](Operation *op) {
    if (isParallel(op) || isa<linalg::LinalgOp, memref::AllocOp,
                              memref::AllocaOp, gpu::BarrierOp>(op))
      return WalkResult::interrupt();
    for (Value operand : op->getOperands()) {
      auto type = dyn_cast<VectorType>(operand.getType());
      if (type && !loop->isAncestor(operand.getParentBlock()->getParentOp()))
        return WalkResult::interrupt();
      largest = std::max(largest, type ? type.getNumElements() : 0);
    }
    return WalkResult::advance();
  });
  return result.wasInterrupted() ? std::nullopt : std::optional(largest);
}

/// Folds an `scf.reduce` into the values that `loop` carries. Where `isFirst`
/// is given and holds, its operands replace them.
void yieldReductions(OpBuilder &builder, scf::ReduceOp reduce, scf::ForOp loop,
                     Value isFirst) {
  builder.setInsertionPoint(reduce);
  SmallVector<Value> reductions;
  for (auto [region, term, reduction] :
       llvm::zip_equal(reduce.getReductions(), reduce.getOperands(),
                       loop.getRegionIterArgs())) {
    IRMapping values;
    values.map(region.getArguments(), ValueRange{reduction, term});
    for (Operation &op : region.front().without_terminator())
      builder.clone(op, values);
    Value next =
        values.lookupOrDefault(region.front().getTerminator()->getOperand(0));
    reductions.push_back(isFirst
                             ? arith::SelectOp::create(builder, loop.getLoc(),
                                                       isFirst, term, next)
                             : next);
  }
  builder.setInsertionPointToEnd(loop.getBody());
  builder.setInsertionPoint(
      scf::YieldOp::create(builder, loop.getLoc(), reductions));
}

class Assignment {
public:
  explicit Assignment(LoopLikeOpInterface loop)
      : loop(loop), builder(loop), loc(loop.getLoc()),
        index(builder, loc, facts), iterations(index, loop) {}

  void toSequence() {
    SmallVector<Value> bounds = index.emitAll({0, iterations.count(), 1});
    auto parallel = dyn_cast<scf::ParallelOp>(*loop);
    auto sequence =
        scf::ForOp::create(builder, loc, bounds[0], bounds[1], bounds[2],
                           parallel ? parallel.getInitVals() : ValueRange());
    builder.setInsertionPointToStart(sequence.getBody());
    if (sequence.getNumResults() > 0) {
      yieldReductions(builder,
                      cast<scf::ReduceOp>(parallel.getBody()->getTerminator()),
                      sequence, Value());
      loop->replaceAllUsesWith(sequence);
    }
    iterations.inlineAs(index, Index(sequence.getInductionVar()));
  }

  /// Splits a reduction into at most `parts` that run in parallel, and returns
  /// the loop that combines their results. No identity is known, so each part
  /// starts from its first iteration.
  scf::ParallelOp toParts(int64_t parts) {
    auto whole = cast<scf::ParallelOp>(*loop);
    auto reduce = cast<scf::ReduceOp>(whole.getBody()->getTerminator());
    SmallVector<Value> bounds =
        index.emitAll({0, index.min(iterations.count(), parts), 1});
    SmallVector<Value> range = index.emitAll({iterations.count(), parts});
    auto buffers = llvm::map_to_vector(whole.getResultTypes(), [&](Type type) {
      return Value(
          memref::AllocOp::create(builder, loc, MemRefType::get(parts, type)));
    });
    auto each =
        scf::ParallelOp::create(builder, loc, bounds[0], bounds[1], bounds[2]);
    auto rest = scf::ParallelOp::create(builder, loc, bounds[0], bounds[1],
                                        bounds[2], whole.getInitVals());
    builder.setInsertionPointToStart(rest.getBody());
    auto reductions = llvm::map_to_vector(buffers, [&](Value buffer) -> Value {
      return memref::LoadOp::create(builder, loc, buffer,
                                    rest.getInductionVars());
    });
    builder.clone(*reduce)->setOperands(reductions);
    whole.replaceAllUsesWith(rest.getResults());

    builder.setInsertionPointToStart(each.getBody());
    Value part = each.getInductionVars().front();
    auto sequence = scf::ForOp::create(builder, loc, part, range[0], range[1],
                                       whole.getInitVals());
    for (auto [reduction, buffer] :
         llvm::zip_equal(sequence.getResults(), buffers))
      memref::StoreOp::create(builder, loc, reduction, buffer, part);
    builder.setInsertionPointToStart(sequence.getBody());
    Index number(sequence.getInductionVar());
    yieldReductions(builder, reduce, sequence,
                    index.emit(index.less(number, parts)));
    iterations.inlineAs(index, number);
    return rest;
  }

  void toThreads() {
    iterations.inlineAs(index, enterThreads(iterations.count()));
  }

  void toWorkgroups() {
    iterations.inlineAs(index, enterGrid(iterations.count()));
  }

  void toGridOfThreads(int64_t threads) {
    Index first =
        enterGrid(index.ceilDiv(iterations.count(), threads)) * threads;
    Index thread = enterThreads(index.min(iterations.count() - first, threads));
    iterations.inlineAs(index, first + thread);
  }

  int64_t mostIterations() { return index.facts(iterations.count()).max; }

private:
  Index enterGrid(const Index &count) {
    auto grid = scf::ForallOp::create(builder, loc, index.fold(count),
                                      ValueRange(), std::nullopt);
    builder.setInsertionPointToStart(grid.getBody());
    return Index(grid.getInductionVar(0));
  }

  Index enterThreads(const Index &count) {
    SmallVector<Value> bounds = index.emitAll({0, count, 1});
    auto threads =
        scf::ParallelOp::create(builder, loc, bounds[0], bounds[1], bounds[2]);

    builder.setInsertionPointToStart(threads.getBody());
    return Index(threads.getInductionVars().front());
  }

  LoopLikeOpInterface loop;
  OpBuilder builder;
  Location loc;
  FactCache facts;
  IndexBuilder index;
  Iterations iterations;
};

void assign(LoopLikeOpInterface loop, const Target &target) {
  bool launches =
      loop->walk([](gpu::LaunchOp) { return WalkResult::interrupt(); })
          .wasInterrupted();
  Level level = levelOf(loop);
  if (level == Level::Thread || launches)
    return Assignment(loop).toSequence();
  std::optional<int64_t> largest = largestVectorAsThread(loop);
  if (level == Level::Host) {
    // Scalar iterations would leave all but one lane of a workgroup idle.
    if (largest == 0)
      Assignment(loop).toGridOfThreads(usualThreads(target));
    else if (isa<scf::ParallelOp>(loop))
      Assignment(loop).toWorkgroups();
    return;
  }
  // The lanes go to whichever is wider: the loop, or the vectors in it.
  Assignment assignment(loop);
  if (largest &&
      *largest <= std::min<int64_t>(assignment.mostIterations(), 256))
    assignment.toThreads();
  else
    assignment.toSequence();
}

/// Into how many parts to split a reduction; 0 to run it in order.
int64_t partsFor(scf::ParallelOp loop) {
  constexpr int64_t fewest = 32, overThreads = 128, overGrid = 16384;
  Level level = levelOf(loop);
  int64_t most = Assignment(loop).mostIterations();
  if (level == Level::Thread || most <= fewest ||
      !llvm::all_of(loop.getResultTypes(),
                    [](Type type) { return type.isIntOrIndexOrFloat(); }))
    return 0;
  // The lanes go to the longest of nested loops.
  for (Operation *outer = loop->getParentOp(); outer;
       outer = outer->getParentOp())
    if (isParallel(outer) &&
        Assignment(cast<LoopLikeOpInterface>(outer)).mostIterations() >= most)
      return 0;
  return std::min(most, level == Level::Host ? overGrid : overThreads);
}

void lowerReduction(scf::ParallelOp loop) {
  constexpr int64_t lastParts = 128;
  int64_t parts = partsFor(loop);
  if (parts > 0)
    loop = Assignment(loop).toParts(parts);
  if (parts > lastParts)
    loop = Assignment(loop).toParts(lastParts);
  Assignment(loop).toSequence();
}

} // namespace

void lowerParallelReductions(func::FuncOp entry) {
  SmallVector<scf::ParallelOp> reductions;
  entry.walk<WalkOrder::PreOrder>([&](scf::ParallelOp loop) {
    if (loop.getNumResults() > 0)
      reductions.push_back(loop);
  });
  llvm::for_each(reductions, lowerReduction);
}

void assignParallelLoops(func::FuncOp entry, const Target &target) {
  SmallVector<Operation *> loops;
  entry.walk([&](Operation *op) {
    if (isParallel(op))
      loops.push_back(op);
  });
  for (Operation *loop : loops)
    assign(cast<LoopLikeOpInterface>(loop), target);
}

} // namespace lanewise
