// The legal ways for a nest to go into others, and the time that each saves.

#ifndef LANEWISE_TILE_FUSION_CANDIDATES_H
#define LANEWISE_TILE_FUSION_CANDIDATES_H

#include "Tile/Fusion/Graph.h"

namespace lanewise {

/// What a fusion gives up. One is tried only when none that gives up less is
/// left, since those often make it needless.
enum class Price : uint8_t {
  /// Fills, masks, copies, pads and widenings become part of a load.
  Nothing,
  /// A nest joins its one reader, and so no other: chains, epilogues, and the
  /// passes of a norm.
  Freedom,
  /// Something is computed several times.
  Repeats,
  /// The results stay in memory, and only a read of them is spared.
  Memory,
};
constexpr size_t priceCount = 4;

enum class Way : uint8_t {
  /// Into all its readers.
  Inline,
  /// The same for scores, as a sum in each reader's sum (`Scores.h`).
  Chain,
  /// The same for the norm of a few rows, which each workgroup then repeats.
  Prologue,
  /// With the rest of its softmax into a product (`Attention.h`).
  Softmax,
  /// Into its first reader, which then stores it for the others.
  Keep,
  /// An earlier reduction over the same array joins it (`SharedLoads.h`).
  Share,
};

struct Candidate {
  size_t nest;
  Way way;
  double nanoseconds;
  /// Its readers, or the nest that joins it.
  Nodes others;
};

struct Candidates {
  llvm::SmallVector<Candidate, 2> all;
  /// Why it does not go into its readers, if it was looked at and does not.
  llvm::StringRef objection;
};

/// Those that save time.
Candidates candidatesFor(NestGraph &graph, size_t nest, Price price,
                         const Target &target);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_CANDIDATES_H
