// What a fusion would spare, counted from the loops of the nests as they are.

#ifndef LANEWISE_TILE_FUSION_SAVINGS_H
#define LANEWISE_TILE_FUSION_SAVINGS_H

#include "Analysis/Effects.h"
#include "Schedule/CostModel.h"
#include "Tile/Fusion/Legality.h"

namespace lanewise {

/// What a nest does, at its likely sizes.
struct NestWork {
  explicit NestWork(const Nest &nest);

  /// All that goes away with the nest.
  Effort whole() const;
  /// The bytes of its inputs that `other` does not read anyway.
  double bytesBeyond(const NestWork &other) const;

  double results = 0;
  /// For each result.
  double instructions = 0, loadedBytes = 0, storedBytes = 0;
  /// The bytes that it reads of each buffer.
  llvm::SmallVector<std::pair<BufferId, double>, 4> inputs;
};

/// The likely iterations of these loops together.
double countOf(const Nest &nest, Counters loops);

/// A workgroup that computes a statistic also writes the whole row that shares
/// it. If that leaves cores idle, they could have moved this many bytes.
double bytesOfIdling(const Nest &producer, const Nest &reader,
                     const NestWork &readerWork, mlir::memref::LoadOp load,
                     const Target &target);

/// What `reader` is spared by computing the elements that `loads` read. That is
/// mostly less than nothing, and is set against `NestWork::whole`.
Effort sparedInReader(const Nest &producer, const NestWork &work,
                      const Nest &reader, const NestWork &readerWork,
                      const Loads &loads, const Target &target);

/// What is spared if each of their readers computes these scores, so that none
/// are stored. None if they had better be.
std::optional<Effort> sparedByChains(const Nest &scores, int64_t readers,
                                     const Target &target);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_SAVINGS_H
