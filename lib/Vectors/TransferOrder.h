// A transfer's vector has two orders: its own, and the order in memory, which
// has no broadcast dimensions. Masks are written in the second.

#ifndef LANEWISE_VECTORS_TRANSFERORDER_H
#define LANEWISE_VECTORS_TRANSFERORDER_H

#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/VectorInterfaces.h"

namespace lanewise {

/// The vector dimensions that `map` does not broadcast, in memory order.
llvm::SmallVector<int64_t> memoryOrder(mlir::AffineMap map);

/// The dimensions `dims` of `type`, in that order.
mlir::VectorType selectDims(mlir::VectorType type,
                            llvm::ArrayRef<int64_t> dims);

/// A `vector.transpose`, unless `permutation` moves nothing.
mlir::Value transposed(mlir::OpBuilder &builder, mlir::Value vector,
                       llvm::ArrayRef<int64_t> permutation);

/// Broadcasts and transposes `value` to `type`, whose dimensions `dims` it has.
mlir::Value spread(mlir::OpBuilder &builder, mlir::Value value,
                   llvm::ArrayRef<int64_t> dims, mlir::VectorType type);

/// Makes `mask` the transfer's mask, combined with the one that it has.
void narrowMask(mlir::OpBuilder &builder,
                mlir::VectorTransferOpInterface transfer, mlir::Value mask);

/// Replaces a `vector.mask` around `transfer` by a mask operand.
void unwrapMask(mlir::VectorTransferOpInterface transfer);

/// The transfer's mask operand, to be replaced.
mlir::MutableOperandRange maskOperand(mlir::VectorTransferOpInterface transfer);

} // namespace lanewise

#endif // LANEWISE_VECTORS_TRANSFERORDER_H
