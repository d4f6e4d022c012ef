// The views of a buffer that match the slices and reshapes of a tensor.

#ifndef LANEWISE_ANALYSIS_TENSORVIEWS_H
#define LANEWISE_ANALYSIS_TENSORVIEWS_H

#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

namespace lanewise {

/// If `buffer` holds the operand of `op`, the view that holds its result. Null
/// for any other op, and for dimensions to merge that do not lie together.
mlir::Value viewOfBuffer(mlir::OpBuilder &builder, mlir::Operation *op,
                         mlir::Value buffer);

/// The part of `buffer` that `slice` names, in the shape `kept`.
mlir::Value sliceOfBuffer(mlir::OpBuilder &builder,
                          mlir::OffsetSizeAndStrideOpInterface slice,
                          llvm::ArrayRef<int64_t> kept, mlir::Value buffer);

/// Whether two ops name the same offsets, sizes and strides.
bool isSameSlice(mlir::Operation *a, mlir::Operation *b);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_TENSORVIEWS_H
