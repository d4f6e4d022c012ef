// The one mechanism of fusion: a load becomes the code that computed what it
// would have read.

#ifndef LANEWISE_TILE_FUSION_INLINING_H
#define LANEWISE_TILE_FUSION_INLINING_H

#include "Tile/Nest.h"

namespace lanewise {

struct Inlining {
  const Nest &producer;
  /// Whether its buffers held nothing before it ran.
  bool isFresh = false;
  /// Whether its reductions become prologues.
  bool asPrologue = false;
  /// Set once some reader makes all the producer's assertions.
  bool movedChecks = false;

  /// Replaces each load in `reader` of a buffer that the producer stores to.
  /// Fails, leaving `reader` half done, if it cannot tell which iteration
  /// stored an element.
  mlir::LogicalResult into(mlir::scf::ParallelOp reader);
};

/// Whether the store writes every element of its memref.
bool coversMemref(const Nest &nest, mlir::memref::StoreOp store);

/// Whether the loops that the load varies with take it to each element of the
/// memref once.
bool readsAll(const Nest &nest, mlir::memref::LoadOp load);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_INLINING_H
