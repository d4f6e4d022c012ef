// Short ways to write ops on tensors, for the lowerings of other such ops.

#ifndef LANEWISE_IMPORT_TENSORS_H
#define LANEWISE_IMPORT_TENSORS_H

#include "Analysis/Index.h"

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

using ElementAt = llvm::function_ref<mlir::Value(IndexBuilder &, Indices)>;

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

} // namespace lanewise

#endif // LANEWISE_IMPORT_TENSORS_H
