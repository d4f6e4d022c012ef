// The one mechanism of fusion: a load becomes the code that computed what it
// would have read.

#ifndef LANEWISE_TILE_INLINING_H
#define LANEWISE_TILE_INLINING_H

#include "Tile/Nest.h"

namespace lanewise {

/// A copy of a nest to try changes on, which goes unless it is kept.
class Draft {
public:
  explicit Draft(mlir::scf::ParallelOp original);
  Draft(const Draft &) = delete;
  ~Draft() { copy.erase(); }

  /// Gives the original the copy's body.
  void keep();

  mlir::scf::ParallelOp original, copy;
};

/// Replaces each load in `reader` of a buffer that `producer` stores to. Fails,
/// leaving `reader` half done, if it cannot tell which iteration stored an
/// element. `isFresh` says that a buffer held nothing before the producer ran.
mlir::LogicalResult inlineInto(mlir::scf::ParallelOp reader,
                               const Nest &producer, bool isFresh);

/// Whether the store writes every element of its memref.
bool coversMemref(const Nest &nest, mlir::memref::StoreOp store);

} // namespace lanewise

#endif // LANEWISE_TILE_INLINING_H
