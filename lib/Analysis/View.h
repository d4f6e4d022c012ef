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

/// Emits what it needs at the builder's insertion point.
View resolveView(IndexBuilder &index, mlir::Value memref);

/// Lays the offset, sizes and strides of `view` over `buffer`, as a `type`.
mlir::Value viewAs(IndexBuilder &index, mlir::MemRefType type,
                   mlir::Value buffer, const View &view);

Indices rowMajorStrides(IndexBuilder &index, llvm::ArrayRef<Index> sizes,
                        const Index &innermost = 1);

/// The size of one dimension of a memref or tensor.
Index sizeOf(IndexBuilder &index, mlir::Value shaped, unsigned dim);

/// The source dimensions that a subview drops. MLIR's own answer can name a
/// dimension that the result still has when strides are dynamic.
llvm::SmallBitVector droppedDims(mlir::memref::SubViewOp subview);

/// The bytes that a scalar takes in memory: 1, 2, 4 or 8.
int64_t storageBytes(mlir::Type scalar);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_VIEW_H
