// From tensors, and memrefs that control flow chooses, to plain buffers.

#ifndef LANEWISE_TILE_BUFFERS_BUFFERS_H
#define LANEWISE_TILE_BUFFERS_BUFFERS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace lanewise {

/// Leaves no tensor, in one pass over the function. A tensor lies in a view of
/// a buffer. An op writes there only if nothing reads what that buffer holds
/// afterwards, and else writes to a copy.
void bufferize(mlir::func::FuncOp entry);

/// A copy of `memref`, marked with `byValueAttr`.
mlir::Value passedByValue(mlir::OpBuilder &builder, mlir::Value memref);

/// For an array that a loop in a kernel carries.
void assertSameSizes(mlir::OpBuilder &builder, mlir::Value a, mlir::Value b);

/// Afterwards all memrefs that an `scf` op passes on are passed by value.
mlir::LogicalResult resolveBufferChoices(mlir::func::FuncOp entry);

/// Gives each dynamic size of an argument one value, and one value to sizes
/// that the function asserts to be equal.
void nameSizes(mlir::func::FuncOp entry);

} // namespace lanewise

#endif // LANEWISE_TILE_BUFFERS_BUFFERS_H
