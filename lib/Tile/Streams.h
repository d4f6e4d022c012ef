// Reductions that take several passes over a row, or steps in a fixed order, as
// one reduction with pivots (`Nest.h`).

#ifndef LANEWISE_TILE_STREAMS_H
#define LANEWISE_TILE_STREAMS_H

#include "Tile/Nest.h"
#include "lanewise/Target.h"

namespace lanewise {

/// Where rows do not fit registers, merges the passes of a softmax, of a
/// variance, or of an extreme and its place. Returns the nest that results.
mlir::scf::ParallelOp streamLongRows(const Nest &nest, const Target &target);

/// Rewrites a long argmax or argmin, whose steps depend on their order, as
/// folds. Leaves any other nest alone.
void foldSearch(const Nest &nest);

} // namespace lanewise

#endif // LANEWISE_TILE_STREAMS_H
