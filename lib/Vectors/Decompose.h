// Rewrites the `vector` dialect into a few core kinds, so that everything later
// has only these to handle: elementwise ops, generators, rearrangements,
// accesses, reductions and scans.

#ifndef LANEWISE_VECTORS_DECOMPOSE_H
#define LANEWISE_VECTORS_DECOMPOSE_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::vector {
class MaskOp;
} // namespace mlir::vector

namespace lanewise {

/// Afterwards there is no `vector.mask`, `bitcast`, `outerproduct`,
/// `reduction`, `expandload`, `compressstore` or `scf.index_switch`; transfers
/// neither permute nor broadcast; contractions have one element type, and a
/// matrix product has its usual maps; and only a scan's first result is used.
void decomposeVectors(mlir::Operation *root);

/// Replaces the op by its body, with the mask applied.
void applyMask(mlir::RewriterBase &rewriter, mlir::vector::MaskOp op);

mlir::Value expandBitcast(mlir::OpBuilder &builder, mlir::Value value,
                          mlir::VectorType type);

/// The type of `value`, a scalar or a vector, with another element type.
mlir::Type withElement(mlir::Value value, mlir::Type element);
mlir::Value reshape(mlir::OpBuilder &builder, mlir::Value value,
                    llvm::ArrayRef<int64_t> shape);

/// Gives `value` the given shape, its dimensions following those in `dims`.
mlir::Value spread(mlir::OpBuilder &builder, mlir::Value value,
                   llvm::ArrayRef<int> dims, llvm::ArrayRef<int64_t> shape);

/// Converts a contraction's operand to its accumulator's element type.
mlir::Value widen(mlir::OpBuilder &builder, mlir::Value value,
                  mlir::Type element);

} // namespace lanewise

#endif // LANEWISE_VECTORS_DECOMPOSE_H
