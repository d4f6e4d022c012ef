// Relates `!gpu.mma_matrix` types to the shapes that a target lists.

#ifndef LANEWISE_LEGALIZE_THREADS_MATRIXSHAPES_H
#define LANEWISE_LEGALIZE_THREADS_MATRIXSHAPES_H

#include "lanewise/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace lanewise {

/// An element type as `MatrixShape` spells it.
inline std::string elementName(mlir::gpu::MMAMatrixType type) {
  mlir::Type element = type.getElementType();
  const char *prefix = element.isUnsignedInteger() ? "ui"
                       : element.isInteger()       ? "i"
                                                   : "f";
  return prefix + std::to_string(element.getIntOrFloatBitWidth());
}

/// None if the two inputs differ in type, which no target lists.
inline std::optional<MatrixShape> shapeOf(mlir::gpu::SubgroupMmaComputeOp op) {
  auto a = llvm::cast<mlir::gpu::MMAMatrixType>(op.getOpA().getType());
  auto b = llvm::cast<mlir::gpu::MMAMatrixType>(op.getOpB().getType());
  auto c = llvm::cast<mlir::gpu::MMAMatrixType>(op.getOpC().getType());
  if (a.getElementType() != b.getElementType())
    return std::nullopt;
  return MatrixShape{c.getShape()[0], c.getShape()[1], a.getShape()[1],
                     elementName(a), elementName(c)};
}

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_THREADS_MATRIXSHAPES_H
