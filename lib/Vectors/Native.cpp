#include "Vectors/Decompose.h"
#include "Vectors/Lowering.h"
#include "Vectors/Spill.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {

bool isNative(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return !vector || (vector.getRank() == 1 && vector.getDimSize(0) >= 2 &&
                     vector.getDimSize(0) <= static_cast<int64_t>(nativeWidth));
}

bool hasOnlyNativeVectors(Operation *root) {
  auto isNativeOp = [](Operation *op) {
    if (!isa<vector::VectorDialect>(op->getDialect()))
      return true;
    if (auto broadcast = dyn_cast<vector::BroadcastOp>(op))
      return !isVector(broadcast.getSource());
    if (auto extract = dyn_cast<vector::ExtractOp>(op))
      return !extract.hasDynamicPosition() && !isVector(extract);
    if (auto shuffle = dyn_cast<vector::ShuffleOp>(op))
      return !llvm::is_contained(shuffle.getMask(),
                                 vector::ShuffleOp::kPoisonIndex);
    return isa<vector::FromElementsOp, vector::FMAOp, vector::LoadOp,
               vector::StoreOp, vector::MaskedLoadOp, vector::MaskedStoreOp>(
        op);
  };
  return !root->walk([&](Operation *op) {
                return isNativeOp(op) &&
                               llvm::all_of(op->getResultTypes(), isNative)
                           ? WalkResult::advance()
                           : WalkResult::interrupt();
              })
              .wasInterrupted();
}

void legalizeVectors(Operation *function) {
  decomposeVectors(function);
  spillLargeVectors(function, /*threads=*/1, maxElementsInRegisters(1));
  lowerVectors(function->getRegion(0), Team());
}

} // namespace lanewise
