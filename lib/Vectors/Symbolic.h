// The offsets and the mask of a gather, in index arithmetic that folds. Where
// they come from `vector.step`, neighbours and alignment then show as they do
// in a transfer, and so does an address that all lanes share.

#ifndef LANEWISE_VECTORS_SYMBOLIC_H
#define LANEWISE_VECTORS_SYMBOLIC_H

#include "Vectors/Placement.h"

namespace lanewise {

class Symbolic {
public:
  using Fetch = llvm::function_ref<Registers(mlir::Value, const Layout &)>;

  /// `fetch` gives the registers of what is not index arithmetic.
  Symbolic(Site &site, const Placement &placement, Fetch fetch)
      : site(site), placement(placement), fetch(fetch) {}

  /// One for each register.
  Indices indices(mlir::Value vector, const Layout &layout);
  llvm::SmallVector<Predicate> predicates(mlir::Value mask,
                                          const Layout &layout);

private:
  /// Null for a vector that has to be taken as it is.
  mlir::Operation *sourceOf(mlir::Value vector) const;
  Indices compute(mlir::Value vector, const Layout &layout);

  Site &site;
  const Placement &placement;
  Fetch fetch;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<std::pair<Layout, Indices>, 0>>
      known;
};

} // namespace lanewise

#endif // LANEWISE_VECTORS_SYMBOLIC_H
