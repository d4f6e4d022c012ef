// What the steps from scalarize to vectorize take for granted.

#include "Tile/Nest.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Follows what each value of a step is made from. A fold's result is a pivot,
/// and no longer counts as the state or as an element.
class StepTracer {
public:
  explicit StepTracer(Block &step) : step(step) {
    sources[step.getArgument(0)] = Elements;
    for (Value carried : step.getArguments().drop_front())
      sources[carried] = State;
  }

  LogicalResult run() {
    for (Operation &op : step.without_terminator()) {
      if (std::optional<Fold> fold = Fold::of(&op)) {
        if (sources.lookup(fold->term) & State)
          return op.emitOpError("folds a term that depends on the state");
        if (sources.lookup(fold->partial) != State)
          return op.emitOpError("folds into a value that does not follow from "
                                "the state and the pivots alone");
        if (!llvm::is_contained(step.getTerminator()->getOperands(),
                                op.getResult(0)))
          return op.emitOpError("is a fold whose result is not carried");
        continue;
      }
      unsigned found = 0;
      op.walk([&](Operation *inner) {
        for (Value operand : inner->getOperands())
          found |= sources.lookup(operand);
      });
      for (Value result : op.getResults())
        sources[result] = found;
    }
    return success();
  }

private:
  enum Source : uint8_t { Elements = 1, State = 2 };

  Block &step;
  DenseMap<Value, unsigned> sources;
};

LogicalResult countsSteps(Operation *op) {
  auto loop = cast<LoopLikeOpInterface>(op);
  if (areAllConstantIntValue(*loop.getLoopLowerBounds(), 0) &&
      areAllConstantIntValue(*loop.getLoopSteps(), 1))
    return success();
  return op->emitOpError("is a loop of a nest, and so must count from 0 by 1");
}

} // namespace

LogicalResult verifyNests(Operation *root) {
  WalkResult result = root->walk([](Operation *op) -> WalkResult {
    if (isa<scf::ParallelOp>(op) && aboutNest(op))
      return countsSteps(op);
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop || !op->hasAttr(reductionAttr))
      return success();
    return success(succeeded(countsSteps(op)) &&
                   succeeded(StepTracer(*loop.getBody()).run()));
  });
  return failure(result.wasInterrupted());
}

} // namespace lanewise
