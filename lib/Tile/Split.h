// A long reduction with few results would leave most cores idle, so several
// workgroups each take a part (split-K), and a second nest combines the parts.

#ifndef LANEWISE_TILE_SPLIT_H
#define LANEWISE_TILE_SPLIT_H

#include "Tile/Nest.h"
#include "lanewise/Target.h"

namespace lanewise {

bool canSplit(const Nest &nest);

/// Leaves the nest to combine partial results. Returns a new nest before it for
/// each of its passes, which computes about `parts` of them.
llvm::SmallVector<mlir::scf::ParallelOp, 2>
splitReductions(mlir::scf::ParallelOp nest, int64_t parts);

/// A new nest before `nest` that runs parts of its reduction, and stores
/// nothing yet.
struct Parts {
  Parts(const Nest &nest, const ReductionLoop &whole, int64_t wanted);

  /// A new array, to which each part stores these values side by side.
  mlir::Value keep(mlir::ValueRange values);
  /// An element of such an array, for the whole nest. `number` counts values.
  mlir::Value load(mlir::OpBuilder &builder, mlir::Value array,
                   mlir::Value number);

  mlir::scf::ParallelOp op;
  /// Starts from the values that the whole reduction starts from.
  mlir::scf::ForOp reduction;
  int64_t count;
  /// The whole nest's loops that the reduction varies with.
  llvm::SmallVector<mlir::Value> counters;
};

/// Rewrites a long argmax or argmin as folds, and splits one that is very long.
/// Leaves any other nest alone.
void foldSearch(const Nest &nest, const Target &target, bool maySplit);

} // namespace lanewise

#endif // LANEWISE_TILE_SPLIT_H
