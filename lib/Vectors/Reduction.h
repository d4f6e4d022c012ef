// Contractions and reductions alike: over an iteration space, multiply the
// operands and combine the products into an accumulator.

#ifndef LANEWISE_VECTORS_REDUCTION_H
#define LANEWISE_VECTORS_REDUCTION_H

#include "Layout/Layout.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace lanewise {

struct Reduction {
  struct Operand {
    mlir::Value value;
    /// The iteration dimension that each of its dimensions follows.
    DimMap dims;
  };

  Shape space;
  /// One, or two to multiply. All have the accumulator's element type.
  llvm::SmallVector<Operand, 2> factors;
  Operand accumulator;
  mlir::vector::CombiningKind kind;

  DimMap reducedDims() const;
  /// Whether it is `(m, k) x (k, n) -> (m, n)`, summed, over `(m, n, k)`.
  bool isMatrixProduct() const;

  /// Combines the product of `values` into `partial`, which may be null.
  mlir::Value accumulate(mlir::OpBuilder &builder, mlir::Location loc,
                         mlir::ValueRange values, mlir::Value partial) const;

  static std::optional<Reduction> of(mlir::Operation *op);
};

mlir::Value combine(mlir::OpBuilder &builder, mlir::Location loc,
                    mlir::vector::CombiningKind kind, mlir::Value a,
                    mlir::Value b);
mlir::Value multiply(mlir::OpBuilder &builder, mlir::Location loc,
                     mlir::Value a, mlir::Value b);

/// The scalar or splat that `kind` leaves any value unchanged with.
mlir::Value emitIdentity(mlir::OpBuilder &builder, mlir::Location loc,
                         mlir::vector::CombiningKind kind, mlir::Type type);

/// The value before `arith.extf`, `extsi` or `extui`, if there is one.
mlir::Value beforeWidening(mlir::Value value);
/// Applies such an op to a vector of another shape.
mlir::Value widenLike(mlir::OpBuilder &builder, mlir::Operation *op,
                      mlir::Value vector);

} // namespace lanewise

#endif // LANEWISE_VECTORS_REDUCTION_H
