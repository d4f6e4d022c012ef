// Vectors whose elements follow from their coordinates alone: constants, steps
// and masks. Any thread can make any part of one.

#ifndef LANEWISE_VECTORS_GENERATORS_H
#define LANEWISE_VECTORS_GENERATORS_H

#include "Analysis/Index.h"

#include "mlir/IR/BuiltinTypes.h"

namespace lanewise {

bool isGenerator(mlir::Operation *op);

/// The element that all of a constant, poison or broadcast vector equals, else
/// null.
mlir::Value emitSplat(mlir::OpBuilder &builder, mlir::Value vector);
bool isSplat(mlir::Value vector);

/// Coordinates outside the vector give some element or other.
mlir::Value generate(IndexBuilder &index, mlir::Operation *op,
                     llvm::ArrayRef<Index> coords);

/// A 1-D memref that holds the elements of `table`.
mlir::Value constantTable(mlir::OpBuilder &builder, mlir::Location loc,
                          mlir::DenseElementsAttr table);

/// `table[position]`, for a table of non-negative integers.
Index lookUpIndex(IndexBuilder &index, mlir::DenseElementsAttr table,
                  const Index &position);

/// Memory of one thread, made once outside any sequential loop.
mlir::Value allocatePrivate(mlir::OpBuilder &builder, mlir::Location loc,
                            mlir::MemRefType type);

} // namespace lanewise

#endif // LANEWISE_VECTORS_GENERATORS_H
