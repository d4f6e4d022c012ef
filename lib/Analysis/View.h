// Where a memref's elements lie in the buffer behind its chain of views.

#ifndef LANEWISE_ANALYSIS_VIEW_H
#define LANEWISE_ANALYSIS_VIEW_H

#include "Analysis/Index.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/SmallBitVector.h"

namespace lanewise {

struct View {
  /// An allocation, a global or an argument.
  mlir::Value root;
  /// Bytes from the start of the root, which only `memref.view` adds.
  Index byteShift;
  /// These count elements.
  Index offset;
  Indices sizes, strides;

  /// The position of an element, in elements after `byteShift`.
  Index position(IndexBuilder &index, llvm::ArrayRef<Index> coords) const;
};

/// The memref that `memref` is a view of, or null if it is a root.
mlir::Value viewSource(mlir::Value memref);
mlir::Value rootOf(mlir::Value memref);
/// As `rootOf`, but stops where the element type or the memory space changes.
mlir::Value baseOf(mlir::Value memref);

/// Emits what it needs at the builder's insertion point.
View resolveView(IndexBuilder &index, mlir::Value memref);

/// Lays the offset, sizes and strides of `view` over `buffer`, as a `type`.
mlir::Value viewAs(IndexBuilder &index, mlir::MemRefType type,
                   mlir::Value buffer, const View &view);

Indices rowMajorStrides(IndexBuilder &index, llvm::ArrayRef<Index> sizes,
                        const Index &innermost = 1);

/// The size of one dimension of a memref or tensor.
Index sizeOf(IndexBuilder &index, mlir::Value shaped, unsigned dim);

Indices sizesOf(IndexBuilder &index, mlir::Value shaped);

/// Of `sizes`, those that `type` leaves dynamic.
llvm::SmallVector<mlir::Value> dynamicSizes(IndexBuilder &index,
                                            mlir::ShapedType type,
                                            llvm::ArrayRef<Index> sizes);

/// A new, contiguous buffer of the same sizes, and one of the same contents.
mlir::Value allocateLike(mlir::OpBuilder &builder, mlir::Value memref);
mlir::Value copyOf(mlir::OpBuilder &builder, mlir::Value memref);

/// Whether a memref of type `given` can be cast to `wanted` in every run.
bool hasLayout(mlir::MemRefType given, mlir::MemRefType wanted);

/// A buffer with the layout of `type` and the sizes of `memref`. Strides that
/// the type leaves open are the tightest that do not overlap.
mlir::Value allocateAs(mlir::OpBuilder &builder, mlir::MemRefType type,
                       mlir::Value memref);

/// A tensor or memref before any casts.
mlir::Value withoutCasts(mlir::Value array);

/// The source dimensions that a subview drops. MLIR's own answer can name a
/// dimension that the result still has when strides are dynamic.
llvm::SmallBitVector droppedDims(mlir::memref::SubViewOp subview);
llvm::SmallBitVector droppedDims(llvm::ArrayRef<int64_t> sizes,
                                 llvm::ArrayRef<int64_t> kept);

/// The bytes that a scalar takes in memory: 1, 2, 4 or 8.
int64_t storageBytes(mlir::Type scalar);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_VIEW_H
