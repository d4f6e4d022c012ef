// A causal or sliding-window mask makes whole tiles of scores minus infinity.
// Their weights are zero, so attention can pass over them, but for one thing:
// zero times a value that is not finite is NaN, and so is an infinite score
// plus the mask. A workgroup therefore first reads what it would skip, which is
// far cheaper than multiplying it, and skips only if all of it is harmless.
//
// A mask that is finite, such as the lowest float, gives weights of zero only
// in a row that has a key that it does not hide. The workgroup looks for one
// too.

#ifndef LANEWISE_TILE_SKIPPEDKEYS_H
#define LANEWISE_TILE_SKIPPEDKEYS_H

#include "Tile/KeyMasks.h"
#include "Tile/TileBuilder.h"

namespace lanewise {

/// What it takes to emit the tiles of a nest's values.
struct TileEmitter {
  const Nest &nest;
  const Tiling &tiling;
  IndexBuilder &index;
  TileBuilder &tiles;
  llvm::function_ref<TileValue(mlir::Value)> get;
  /// Carries a tile through all the steps of some loops of reductions. What
  /// `get` computes in a step is forgotten after it.
  llvm::function_ref<TileValue(
      Counters, const TileValue &,
      llvm::function_ref<TileValue(const TileValue &)>)>
      sweep;
};

/// The first tile along the keys' `axis` that this workgroup has to visit, and
/// the end of them. None if it is all of them.
std::optional<std::pair<Index, Index>>
stepsWithKeys(const TileEmitter &emitter, const ReductionLoop &reduction,
              int axis);

} // namespace lanewise

#endif // LANEWISE_TILE_SKIPPEDKEYS_H
