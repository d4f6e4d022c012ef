#include "Dialect/Dialect.h"

#include "mlir/IR/TypeUtilities.h"

#include "Dialect/LanewiseDialect.cpp.inc"
#define GET_OP_CLASSES
#include "Dialect/LanewiseOps.cpp.inc"

using namespace mlir;

namespace lanewise {

void LanewiseDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "Dialect/LanewiseOps.cpp.inc"
      >();
}

Type wordType(Operation *access) {
  return access->getAttrOfType<TypeAttr>("word").getValue();
}

int64_t wordBytes(Type word) {
  auto vector = dyn_cast<VectorType>(word);
  return getElementTypeOrSelf(word).getIntOrFloatBitWidth() / 8 *
         (vector ? vector.getNumElements() : 1);
}

bool isRead(Value root) {
  return !llvm::all_of(root.getUsers(),
                       llvm::IsaPred<StoreWordOp, StoreMatrixOp>);
}

bool isWritten(Value root) {
  return !llvm::all_of(root.getUsers(),
                       llvm::IsaPred<LoadWordOp, LoadMatrixOp>);
}

} // namespace lanewise
