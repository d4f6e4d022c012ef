// Short ways to write ops on tensors, for the lowerings of other such ops.

#ifndef LANEWISE_IMPORT_TENSORS_H
#define LANEWISE_IMPORT_TENSORS_H

#include "Analysis/Index.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace lanewise {

mlir::RankedTensorType resultType(mlir::Operation *op);

mlir::Value empty(IndexBuilder &index, mlir::RankedTensorType type,
                  llvm::ArrayRef<Index> sizes);
mlir::Value castTo(IndexBuilder &index, mlir::Type type, mlir::Value tensor);
mlir::Value fill(IndexBuilder &index, mlir::Value scalar, mlir::Value tensor);

using ScalarBody =
    llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::ValueRange)>;

/// A `linalg.generic` over `rank` loops. An operand of a lower rank is a scalar
/// or lacks the loop `along`, which is a reduction if the outputs lack it.
mlir::ValueRange generic(IndexBuilder &index, mlir::ValueRange inputs,
                         mlir::ValueRange outputs, int64_t rank,
                         ScalarBody body, int64_t along = 0);

/// A `linalg.generic` with the loops of `op`, these operands and no body yet.
mlir::linalg::GenericOp genericLike(mlir::OpBuilder &builder,
                                    mlir::linalg::LinalgOp op,
                                    mlir::ValueRange inputs,
                                    mlir::ValueRange outputs,
                                    llvm::ArrayRef<mlir::AffineMap> maps);

using ElementAt = llvm::function_ref<mlir::Value(IndexBuilder &, Indices)>;

mlir::Value generate(IndexBuilder &index, mlir::RankedTensorType type,
                     llvm::ArrayRef<Index> sizes, ElementAt element);
/// A tensor of the type of the result of `op`, whose elements `element` gives.
mlir::Value generate(IndexBuilder &index, mlir::Operation *op,
                     llvm::ArrayRef<Index> sizes, ElementAt element);

mlir::Value extract(IndexBuilder &index, mlir::Value tensor,
                    llvm::ArrayRef<Index> coords);

/// The element of `tensor` at `coords` where that is inside, else `padding`.
mlir::Value extractOr(IndexBuilder &index, mlir::Value tensor,
                      llvm::ArrayRef<Index> coords, Predicate inside,
                      llvm::function_ref<mlir::Value()> padding);

/// Static where the type is, as the ops on slices and shapes want it.
llvm::SmallVector<mlir::OpFoldResult> mixedSizes(IndexBuilder &index,
                                                 mlir::ShapedType type,
                                                 llvm::ArrayRef<Index> sizes);

/// Whether `op` exists and has these two operands, in either order.
bool takesPair(mlir::Operation *op, mlir::Value a, mlir::Value b);

} // namespace lanewise

#endif // LANEWISE_IMPORT_TENSORS_H
