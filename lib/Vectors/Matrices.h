// Vectors as grids of cooperative matrices.
//
// A factor's matrices have its own element type. Everything else is in
// accumulators of `f32` or `i32`, the carrier, since those are the only types
// that every device has and that per-element functions can mix. A float lies in
// a carrier as an `f32`, and a narrower integer as its value.

#ifndef LANEWISE_VECTORS_MATRICES_H
#define LANEWISE_VECTORS_MATRICES_H

#include "Dialect/Dialect.h"
#include "Vectors/Access.h"
#include "Vectors/Exchange.h"
#include "Vectors/Reduction.h"

namespace lanewise {

/// As `MatrixShape` spells the type of a factor before its widening.
std::string matrixElementName(mlir::Value factor);

/// The shape that the target lists for this product's types, if any divides it.
const MatrixShape *findMatrixShape(const Reduction &reduction,
                                   const Target &target);

inline bool inAccumulators(const Layout &layout) {
  return layout.fragment && layout.fragment->use == Fragment::Use::Accumulator;
}
/// Whether accumulators can carry the elements of a vector.
bool fitsCarrier(mlir::Value vector);
/// The type of the matrices that hold a vector of `element`.
MatrixType matrixType(const Fragment &fragment, mlir::Type element);
/// These take scalars or native vectors.
mlir::Value toCarrier(mlir::OpBuilder &builder, mlir::Value value,
                      mlir::Type carrier);
mlir::Value fromCarrier(mlir::OpBuilder &builder, mlir::Value carried,
                        mlir::Type element);

/// Whether one instruction makes factors of these accumulators.
bool convertsInRegisters(const Layout &from, const Layout &to,
                         mlir::Type element, const Target &target);

/// A vector's place in memory, as matrix loads and stores describe it.
struct MatrixAddress {
  mlir::Value memory;
  Indices origin;
  /// The dimension of `memory` that each vector dimension runs along.
  DimMap dims;
  Index stride;
  bool columnMajor = false;
  /// Whether the start and the stride are known to be aligned as Vulkan
  /// demands.
  bool isAligned = false;

  /// None if the access has a mask or an edge, or no matrix line is contiguous.
  static std::optional<MatrixAddress>
  of(IndexBuilder &index, const Access &access, const Fragment &fragment);

  /// `at` is the matrix's place in the grid.
  mlir::Value read(Site &site, const Fragment &fragment, MatrixType type,
                   llvm::ArrayRef<Index> at) const;
  void write(Site &site, const Fragment &fragment, mlir::Value matrix,
             llvm::ArrayRef<Index> at) const;
};

/// Whether the access has an aligned `MatrixAddress`.
bool suitsMatrices(mlir::Operation *access, const Fragment &fragment,
                   FactCache &facts);

/// Runs `body` in one of the subgroups that hold the same matrices.
void inFirstCopy(Site &site, const Layout &layout,
                 llvm::function_ref<void()> body);

/// Between matrices and lanes, either way, through the site's scratch memory.
Registers exchangeMatrices(Site &site, mlir::Value value,
                           const Distributed &from, const Layout &to);
ScratchNeed scratchToExchange(mlir::Value value, const Layout &from,
                              const Layout &to);

} // namespace lanewise

#endif // LANEWISE_VECTORS_MATRICES_H
