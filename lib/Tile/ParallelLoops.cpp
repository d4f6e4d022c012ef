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

/// Folds an `scf.reduce` into the values that `loop` carries.
void yieldReductions(OpBuilder &builder, scf::ReduceOp reduce,
                     scf::ForOp loop) {
  builder.setInsertionPoint(reduce);
  SmallVector<Value> sums;
  for (auto [region, term, sum] :
       llvm::zip_equal(reduce.getReductions(), reduce.getOperands(),
                       loop.getRegionIterArgs())) {
    IRMapping values;
    values.map(region.getArguments(), ValueRange{sum, term});
    for (Operation &op : region.front().without_terminator())
      builder.clone(op, values);
    sums.push_back(
        values.lookupOrDefault(region.front().getTerminator()->getOperand(0)));
  }
  builder.setInsertionPointToEnd(loop.getBody());
  builder.setInsertionPoint(scf::YieldOp::create(builder, loop.getLoc(), sums));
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
                      sequence);
      loop->replaceAllUsesWith(sequence);
    }
    iterations.inlineAs(index, Index(sequence.getInductionVar()));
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
  if (level == Level::Thread || loop->getNumResults() > 0 || launches)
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

} // namespace

void assignParallelLoops(func::FuncOp entry, const Target &target) {
  // Loops that have to be sequential go first, since they change the others'
  // level.
  for (bool first : {true, false}) {
    SmallVector<Operation *> loops;
    entry.walk([&](Operation *op) {
      if (isParallel(op) && (!first || op->getNumResults() > 0))
        loops.push_back(op);
    });
    for (Operation *loop : loops)
      assign(cast<LoopLikeOpInterface>(loop), target);
  }
}

} // namespace lanewise
