#include "Import/TMTensor/TMTensor.h"

#include "Analysis/View.h"
#include "Import/Checks.h"
#include "Import/TMTensor/KernelWriter.h"
#include "Import/Tensors.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {

static void checkSizes(KernelWriter &writer) {
  Operation *op = writer.op;
  for (auto [a, b] : tm_tensor::equalSizes(op)) {
    Index first = sizeOf(writer.index, op->getOperand(a.operand), a.dim),
          second = sizeOf(writer.index, op->getOperand(b.operand), b.dim);
    requireEqual(writer.index, op, first, describeSize(a.operand, a.dim),
                 second, describeSize(b.operand, b.dim));
  }
}

template <typename Op>
static void replace(Op op, const Options &options) {
  KernelWriter writer(op, options);
  if (options.checks)
    checkSizes(writer);
  for (auto [i, output, tensor] :
       llvm::enumerate(op.getOutputs(), lower(writer, op))) {
    if (!tensor)
      continue;
    Value given = castTo(
        writer.index,
        RankedTensorType::get(cast<ShapedType>(output.getType()).getShape(),
                              getElementTypeOrSelf(output)),
        tensor);
    if (isa<TensorType>(output.getType()))
      op.getTiedOpResult(&op.getOutputsMutable()[i]).replaceAllUsesWith(given);
    else
      bufferization::MaterializeInDestinationOp::create(
          writer.builder, Type(), given, output, /*restrict=*/false,
          /*writable=*/true);
  }
  op.erase();
}

void lowerTMTensorOps(func::FuncOp entry, const Options &options) {
  using namespace tm_tensor;
  entry.walk([&](Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<AttentionOp, ScanOp, ScatterOp, SortOp, TopkOp>(
            [&](auto typed) { replace(typed, options); });
  });
}

} // namespace lanewise
