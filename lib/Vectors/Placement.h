// Decides which vectors have a layout of their own, and which one.
//
// Most have none. A read, a generator, a broadcast, a transpose, or an
// elementwise op on those is computed afresh in whatever layout a user asks
// for, which costs less than moving it between threads. Reductions, scans,
// other rearrangements and values that control flow carries have a home, and
// elementwise ops stay where their operands are.

#ifndef LANEWISE_VECTORS_PLACEMENT_H
#define LANEWISE_VECTORS_PLACEMENT_H

#include "Vectors/Reduction.h"
#include "Vectors/Team.h"

namespace lanewise {

/// Whether the op computes each element from the same element of its operands.
bool isElementwise(mlir::Operation *op);

class Placement {
public:
  Placement(mlir::Region &region, const Team &team, FactCache &facts);

  /// Null for a vector that is computed on demand.
  const Layout *home(mlir::Value value) const;
  /// The lane layout in which `value` is cheapest to have.
  Layout preferred(mlir::Value value) const;
  /// The layout of a reduction's iteration space.
  Layout space(const Reduction &reduction) const;
  /// The cooperative matrices that `value` is in, or can be computed in without
  /// passing through lanes.
  std::optional<Layout> matrices(mlir::Value value) const;

private:
  void place(mlir::Region &region);
  void place(mlir::Operation *op);
  void placeOpaque(mlir::Region &region);
  void placeEdges(mlir::Operation *op);
  std::optional<Layout> homeOfResult(mlir::Value result);
  Layout natural(mlir::Value value) const;
  void noteContiguous(mlir::Value result);

  const Team &team;
  FactCache &facts;
  llvm::DenseMap<mlir::Value, Layout> homes;
  /// How many ops on demand lie behind a value.
  llvm::DenseMap<mlir::Value, unsigned> depths;
  /// A bit for each dimension along which a read behind a value is contiguous.
  llvm::DenseMap<mlir::Value, uint64_t> contiguous;
};

/// Whether the op is left as it is, with whole vectors at its boundary.
bool isOpaque(mlir::Operation *op);

} // namespace lanewise

#endif // LANEWISE_VECTORS_PLACEMENT_H
