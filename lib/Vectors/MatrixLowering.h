// Lowers the vectors that have a matrix layout.
//
// A chain of elementwise ops becomes one per-element function for each matrix.
// That function knows its row and column, so masks, indices, and accesses that
// no matrix load or store can make (at an edge, unaligned, or gathered) run in
// it too.

#ifndef LANEWISE_VECTORS_MATRIXLOWERING_H
#define LANEWISE_VECTORS_MATRIXLOWERING_H

#include "Analysis/Effects.h"
#include "Vectors/Layouts.h"
#include "Vectors/Matrices.h"

namespace lanewise {

class MatrixLowering {
public:
  using Fetch = std::function<Registers(mlir::Value)>;

  /// `fetch` gives the registers of any vector.
  MatrixLowering(mlir::Region &region, const Team &team, Layouts &layouts,
                 FactCache &facts, Fetch fetch);

  Registers compute(Site &site, mlir::Value value);
  void store(Site &site, mlir::Operation *op);

private:
  class Function;

  void findHeldValues(mlir::Region &region);
  /// The type in which a matrix load or store can make the access, else null.
  MatrixType typeToAccess(mlir::Operation *op);

  Registers multiply(Site &site, mlir::Operation *op);
  Registers reduce(Site &site, mlir::Operation *op);
  Registers read(Site &site, mlir::Value value, MatrixType type);
  /// The matrices of `value`, converted to `type`.
  Registers fetchAs(Site &site, mlir::Value value, MatrixType type);
  Registers map(Site &site, const Layout &layout,
                llvm::function_ref<mlir::Value(Function &)> body);

  const Team &team;
  Layouts &layouts;
  FactCache &facts;
  Fetch fetch;
  Effects effects;
  /// The vectors that a function takes as matrices instead of computing them.
  llvm::DenseSet<mlir::Value> held;
};

} // namespace lanewise

#endif // LANEWISE_VECTORS_MATRIXLOWERING_H
