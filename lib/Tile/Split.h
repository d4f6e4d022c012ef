// A long reduction with few results would leave most cores idle, so several
// workgroups each take a part (split-K), and a second nest merges their
// states.

#ifndef LANEWISE_TILE_SPLIT_H
#define LANEWISE_TILE_SPLIT_H

#include "Tile/Nest.h"

namespace lanewise {

bool canSplit(const Nest &nest);

/// Leaves the nest to combine partial results. Returns the new nests before
/// it, which compute about `parts` of them for each of its passes.
llvm::SmallVector<mlir::scf::ParallelOp, 2>
splitReductions(mlir::scf::ParallelOp nest, int64_t parts);

} // namespace lanewise

#endif // LANEWISE_TILE_SPLIT_H
