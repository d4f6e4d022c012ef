// An emulated float type is rounded by many instructions after each op. The
// terms of a contraction may be summed in any way, so it sums in f32 and rounds
// once.

#include "Distribute/Distribute.h"
#include "Vectors/Decompose.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

void lanewise::widenEmulatedSums(Block &kernel, const Target &target) {
  kernel.walk([&](vector::ContractionOp op) {
    Type narrow = getElementTypeOrSelf(op.getAcc());
    if (!narrow.isBF16() && (!narrow.isF16() || target.has(Feature::Float16)))
      return;
    OpBuilder builder(op);
    for (OpOperand &operand : op->getOpOperands())
      operand.set(widen(builder, operand.get(), builder.getF32Type()));
    Value sum = op.getResult();
    sum.setType(op.getAcc().getType());
    builder.setInsertionPointAfter(op);
    Value rounded = widen(builder, sum, narrow);
    sum.replaceAllUsesExcept(rounded, rounded.getDefiningOp());
  });
}
