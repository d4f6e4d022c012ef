// Decides which vectors have a layout of their own, their home, and which one.
//
// Most have none. A read, a generator, a broadcast, a transpose, or an
// elementwise op on those can be computed afresh in whatever layout a user asks
// for, which costs less than moving it between threads. Reductions, scans,
// other rearrangements and values that control flow carries have a home, and
// elementwise ops stay where their operands are.

#ifndef LANEWISE_DISTRIBUTE_PLACEMENT_H
#define LANEWISE_DISTRIBUTE_PLACEMENT_H

#include "Analysis/Effects.h"
#include "Distribute/LaneLayouts.h"

namespace lanewise {

class Placement {
public:
  Placement(mlir::Region &region, const Team &team);

  /// Null for a vector that is computed on demand.
  const Layout *home(mlir::Value value) const;
  /// The lane layout in which `value` is cheapest to have.
  Layout preferred(mlir::Value value) const;
  /// The layout of a reduction's iteration space.
  Layout space(mlir::Operation *reduction) const;
  /// The layout in which a store's elements are best written.
  Layout spaceOfStore(mlir::Operation *store) const;
  /// Whether accumulators can hold the value or, if it has no home, compute it.
  bool fitsMatrices(mlir::Value value) const;

private:
  void place(mlir::Region &region);
  void place(mlir::Operation *op);
  void placePhis(mlir::Operation *op);
  std::optional<Layout> homeOfResult(mlir::Value result);
  std::optional<Layout> homeOfElementwise(mlir::Value result);
  /// The home of a value that no user has yet taken out of matrices, else null.
  const Layout *matricesOf(mlir::Value value) const;
  bool canRunInMatrices(mlir::Operation *op) const;
  bool reducesInMatrices(const Reduction &reduction) const;

  const Team &team;
  Effects effects;
  LaneLayouts lanes;
  llvm::DenseMap<mlir::Value, Layout> homes;
  /// How many ops on demand lie behind a value.
  llvm::DenseMap<mlir::Value, unsigned> depths;
  /// Values on demand that only lanes can compute, and values in matrices that
  /// are needed in lanes anyway.
  llvm::DenseSet<mlir::Value> onlyInLanes, alsoInLanes;
};

/// The layout that an op, given its own, needs of a vector operand. None if any
/// lane layout will do.
std::optional<Layout> layoutNeeded(mlir::OpOperand &use, Layouts &layouts,
                                   const Target &target);

} // namespace lanewise

#endif // LANEWISE_DISTRIBUTE_PLACEMENT_H
