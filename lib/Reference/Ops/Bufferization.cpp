// Between tensors and buffers. docs/checking.md says what these ops are taken
// to mean where MLIR leaves that to its bufferizer.

#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::bufferization;

namespace lanewise::reference {
namespace {

bool isUnwrittenAllocation(Value memref, const View &view) {
  if (!memref.getDefiningOp<memref::AllocOp>())
    return false;
  for (int64_t cell = 0; cell < view.storage->size(); ++cell)
    if (view.get(cell).defined)
      return false;
  return true;
}

void run(Frame &frame, ToTensorOp op) {
  View buffer = frame.view(op.getBuffer()), tensor = buffer;
  if (!frame.checkInsideStorage(buffer))
    return;
  if (isUnwrittenAllocation(op.getBuffer(), buffer))
    tensor.namesBuffer = true;
  else
    tensor = buffer.copy();
  if (op.getWritable())
    tensor.home = std::make_shared<View>(std::move(buffer));
  frame.set(op, std::move(tensor));
}

/// The result is a new array with the elements of the first operand.
void copyOperand(Frame &frame, Operation *op) {
  View from = frame.view(op->getOperand(0));
  View to = frame.allocate(op->getResult(0).getType(), from.sizes);
  copyChecked(frame, from, to);
  frame.set(op->getResult(0), std::move(to));
}

void run(Frame &frame, AllocTensorOp op) {
  if (op.getCopy())
    return copyOperand(frame, op);
  frame.set(op,
            frame.allocate(op.getType(), frame.integers(op.getType().getShape(),
                                                        op.getDynamicSizes())));
}

void run(Frame &frame, MaterializeInDestinationOp op) {
  View source = frame.view(op.getSource()).copy(),
       target = frame.take(op.getDest());
  copyChecked(frame, source, target);
  if (target.home)
    copyChecked(frame, source, *target.home);
  if (op.getResult())
    frame.set(op.getResult(), std::move(target));
}

/// A retained memref takes over the ownership of those that it aliases.
void run(Frame &frame, DeallocOp op) {
  for (auto [retained, result] :
       llvm::zip_equal(op.getRetained(), op.getUpdatedConditions())) {
    bool owns = false;
    for (auto [memref, condition] :
         llvm::zip_equal(op.getMemrefs(), op.getConditions()))
      owns |= frame.view(memref).storage == frame.view(retained).storage &&
              frame.integer(condition);
    frame.scalar(result) = Scalar::ofTruth(owns);
  }
}

} // namespace

void addBufferizationOps(OpTable &table) {
  table.addSteps<ToTensorOp, AllocTensorOp, MaterializeInDestinationOp,
                 DeallocOp>([](Frame &frame, auto op) { run(frame, op); });
  table.addSteps<ToBufferOp, CloneOp>(copyOperand);
  table.addIgnored<DeallocTensorOp>();
}

} // namespace lanewise::reference
