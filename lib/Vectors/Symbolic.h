// The offsets and the mask of a gather, in index arithmetic that folds. Where
// they come from `vector.step`, neighbours and alignment then show as they do
// in a transfer, and so does an address or a condition that neighbours share.

#ifndef LANEWISE_VECTORS_SYMBOLIC_H
#define LANEWISE_VECTORS_SYMBOLIC_H

#include "Vectors/Layouts.h"
#include "Vectors/Team.h"

namespace lanewise {

class Symbolic {
public:
  using Fetch = llvm::function_ref<Registers(mlir::Value)>;

  /// `fetch` gives the registers of what is not index arithmetic.
  Symbolic(Site &site, Layouts &layouts, Fetch fetch)
      : site(site), layouts(layouts), fetch(fetch) {}

  /// One for each register.
  Indices indices(mlir::Value vector);
  llvm::SmallVector<Predicate> predicates(mlir::Value mask);

private:
  /// Null for a vector that has to be taken as it is.
  mlir::Operation *sourceOf(mlir::Value vector) const;
  std::optional<Indices> deriveIndices(mlir::Value vector);
  std::optional<llvm::SmallVector<Predicate>>
  derivePredicates(mlir::Value mask);
  /// Applies an elementwise op once for all registers that have equal operands.
  llvm::SmallVector<mlir::Value> scalars(mlir::Value vector);

  Site &site;
  Layouts &layouts;
  Fetch fetch;
  llvm::DenseMap<mlir::Value, Indices> knownIndices;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Predicate>> knownPredicates;
  unsigned depth = 0;
};

/// Whether the vector follows from coordinates and scalars alone.
bool isIndexArithmetic(mlir::Value vector);

} // namespace lanewise

#endif // LANEWISE_VECTORS_SYMBOLIC_H
