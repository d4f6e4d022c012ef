#include "Vectors/SubgroupLimits.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

/// How many lanes an op names outright.
int64_t lanesNeeded(Operation *op) {
  return TypeSwitch<Operation *, int64_t>(op)
      .Case([](gpu::ShuffleOp op) {
        return getConstantIntValue(op.getWidth()).value_or(1);
      })
      .Case([](gpu::RotateOp op) { return op.getWidth(); })
      .Case([](gpu::SubgroupReduceOp op) {
        return int64_t{op.getClusterSize().value_or(1)} * op.getClusterStride();
      })
      .Case([](gpu::SubgroupBroadcastOp op) {
        return op.getLane() ? getConstantIntValue(op.getLane()).value_or(0) + 1
                            : 1;
      })
      .Default(int64_t{1});
}

LogicalResult checkOp(Operation *op, const Target &target) {
  if (int64_t needed = lanesNeeded(op); needed > target.subgroupSize)
    return op->emitError()
           << "this '" << op->getName() << "' needs a subgroup of " << needed
           << " lanes, but those of target '" << target.name << "' have "
           << target.subgroupSize
           << "; take the width from 'gpu.subgroup_size', or use "
              "'gpu.all_reduce' or workgroup memory";
  if (isa<gpu::SubgroupBroadcastOp>(op) &&
      (isa<TensorType>(op->getResultTypes()[0]) ||
       isa<BaseMemRefType>(op->getResultTypes()[0]) ||
       !getElementTypeOrSelf(op->getResult(0)).isIntOrIndexOrFloat()))
    return op->emitError("only a scalar or a vector can be broadcast across "
                         "lanes; broadcast its elements");
  if (auto all = dyn_cast<gpu::AllReduceOp>(op);
      all && all.getBody().getBlocks().size() > 1)
    return op->emitError("this reduction's body has several blocks; write its "
                         "branches with 'scf.if'");
  return success();
}

} // namespace

LogicalResult checkCollectives(Operation *root, const Target &target) {
  return failure(
      root->walk([&](Operation *op) { return WalkResult(checkOp(op, target)); })
          .wasInterrupted());
}

} // namespace lanewise
