// When computing a nest inside its reader is right, and worth it.

#ifndef LANEWISE_TILE_FUSIONRULES_H
#define LANEWISE_TILE_FUSIONRULES_H

#include "Tile/Nest.h"

namespace lanewise {

enum class Round : uint8_t {
  /// Fills, copies, transposes, broadcasts and pads, into any readers.
  Moves,
  /// Whatever is read once for each element: chains and epilogues.
  Once,
  /// What a few passes over a row read, as in softmax and layer norm.
  Passes,
  /// A softmax, into the product that reads it.
  Attention,
  /// The product that such a softmax reads, and cheap ops into the products
  /// and windows that read each element many times.
  Repeated,
  /// What others need in memory too, into the first nest that reads all of it,
  /// which then stores it as well.
  Kept,
};

/// Whether this round should try to fuse the two.
bool allows(Round round, const Nest &producer, const Nest &reader);

/// Whether the outcome keeps the program's order, and makes a good kernel.
bool accepts(const Nest &fused);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSIONRULES_H
