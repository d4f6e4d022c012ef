// Vectors as grids of cooperative matrices: which products can use them, and
// how values get into and out of them. What cannot stays on the lane path.

#ifndef LANEWISE_VECTORS_MATRICES_H
#define LANEWISE_VECTORS_MATRICES_H

#include "Vectors/Exchange.h"
#include "Vectors/Placement.h"

namespace lanewise {

/// As `MatrixShape` spells the type of a factor before its widening.
std::string matrixElementName(mlir::Value factor);

/// The shape that the target lists for this product's types, if any divides it.
const MatrixShape *findMatrixShape(const Reduction &reduction,
                                   llvm::ArrayRef<MatrixShape> listed);

/// The largest with these types that divides `(m, n, k)`.
const MatrixShape *findMatrixShape(llvm::ArrayRef<MatrixShape> listed,
                                   llvm::StringRef input,
                                   llvm::StringRef accumulator,
                                   llvm::ArrayRef<int64_t> sizes);

/// Spreads the matrices of an `(m, n, k)` product over subgroups.
Layout matrixGrid(const MatrixShape &shape, llvm::ArrayRef<int64_t> sizes,
                  int64_t lanes, int64_t threads);
/// The workgroup memory that takes one row of matrices from every subgroup.
int64_t matrixExchangeBytes(const MatrixShape &shape,
                            llvm::ArrayRef<int64_t> sizes, const Layout &grid,
                            int64_t inputBytes, int64_t accumulatorBytes);

/// The `(m, n, k)` grid of multiply-adds, spread over subgroups.
std::optional<Layout> matrixSpace(const Reduction &reduction, const Team &team);

/// The layout, of either kind, that `space` gives factor 0 or 1 or, for 2, the
/// accumulator.
Layout operandLayout(const Layout &space, const Reduction &reduction,
                     unsigned operand, const Team &team);

/// The elementwise ops behind a value that have no home, operands first.
struct MatrixExpression {
  llvm::SmallVector<mlir::Operation *> ops;
  /// The vectors that they start from, splats aside.
  llvm::SmallVector<mlir::Value> leaves;
};
MatrixExpression matrixExpression(mlir::Value value,
                                  const Placement &placement);

/// Whether `value` is a read, perhaps transposed or broadcast, that is aligned
/// and in bounds.
bool canLoadMatrices(mlir::Value value, const Fragment &fragment,
                     const Placement &placement, FactCache &facts);
/// Emits at the read.
Registers loadMatrices(mlir::Value value, const Layout &layout,
                       const Placement &placement, Team &team,
                       FactCache &facts);
bool canStoreMatrices(mlir::Operation *write, const Fragment &fragment,
                      FactCache &facts);
void storeMatrices(Site &site, mlir::Operation *write,
                   const Distributed &value);

mlir::Type matrixType(const Fragment &fragment, mlir::Type element);
Registers splatMatrices(Site &site, mlir::Value scalar, const Layout &layout);
/// `leaves` holds the matrices of each of the expression's leaves.
Registers mapMatrices(Site &site, const MatrixExpression &expression,
                      llvm::ArrayRef<Registers> leaves, mlir::Value result);
Registers multiplyMatrices(Site &site, const Layout &space,
                           const Registers &left, const Registers &right,
                           Registers sums);

/// Between matrices and lanes, either way, through workgroup memory.
Registers convertMatrices(Site &site, mlir::Value value,
                          const Distributed &from, const Layout &to);

} // namespace lanewise

#endif // LANEWISE_VECTORS_MATRICES_H
