// When computing a nest inside its reader is right, and worth it.

#ifndef LANEWISE_TILE_FUSION_RULES_H
#define LANEWISE_TILE_FUSION_RULES_H

#include "Tile/Nest.h"
#include "lanewise/Target.h"

namespace lanewise {

/// In the order in which they run.
enum class Round : uint8_t {
  /// Fills, iotas and masks that need no memory, into any readers.
  Expressions,
  /// Copies, transposes, broadcasts, pads and widenings, into any readers.
  Moves,
  /// A widened value times a scalar, into the products that read it. As the
  /// epilogue of what comes before, it would be stored wide.
  Factors,
  /// Whatever is read once for each element: chains and epilogues.
  Once,
  /// What a few passes over a row read, as in softmax and layer norm.
  Passes,
  /// A shallow product, and the maps that follow it, into each reduction over
  /// it (`Scores.h`).
  Scores,
  /// The scores of an attention, and cheap ops into the products and windows
  /// that read each element many times.
  Repeated,
  /// The norm of a row or two, into each matrix-vector product that reads it.
  Norms,
  /// What others need in memory too, into the first nest that reads all of it,
  /// which then stores it as well. That may be a statistic of each of its rows.
  Kept,
};

/// Whether this round has any use for the producer.
bool considers(Round round, const Nest &producer);
bool takesSeveralReaders(Round round);
/// Whether this round should try to fuse the two.
bool allows(Round round, const Nest &producer, const Nest &reader,
            const Target &target);

/// Whether `reader` can also store what it loads from the memref, and so write
/// all of it.
bool canStoreAgain(const Nest &reader, mlir::Value memref);

/// Whether the outcome keeps the program's order, and makes a good kernel.
bool accepts(const Nest &fused);
/// Whether it has more large buffers than the device binds at once.
bool packsMore(const Nest &fused, const Nest &reader, const Target &target);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_RULES_H
