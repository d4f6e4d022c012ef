// MLIR defines the Winograd transforms only by how it decomposes them, so these
// are the one kind of op that its own code rewrites.

#include "Import/Import.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::linalg;

void lanewise::lowerWinograd(RewriterBase &rewriter, Operation *op) {
  auto isDynamic = [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return shaped && !shaped.hasStaticShape();
  };
  if (llvm::any_of(op->getOperandTypes(), isDynamic))
    return;
  // A transform that stays is refused later.
  TypeSwitch<Operation *>(op)
      .Case([&](WinogradFilterTransformOp transform) {
        (void)decomposeWinogradFilterTransformOp(rewriter, transform);
      })
      .Case([&](WinogradInputTransformOp transform) {
        (void)decomposeWinogradInputTransformOp(rewriter, transform);
      })
      .Case([&](WinogradOutputTransformOp transform) {
        (void)decomposeWinogradOutputTransformOp(rewriter, transform);
      });
}
