// A shallow product of two long arrays, such as attention's scores, is far
// larger than its factors. A reduction over it can compute each element when it
// needs it, as a sum within its own sum:
//
//     for %key { total += f(for %d { q[%row, %d] * k[%key, %d] }) * v[%key, %e]
//     }
//
// Flash attention, each of its three gradients and a logsumexp of the scores
// are such chains.

#ifndef LANEWISE_TILE_FUSION_SCORES_H
#define LANEWISE_TILE_FUSION_SCORES_H

#include "Tile/Nest.h"

namespace lanewise {

/// All results of a row stay in registers.
constexpr int64_t widestResult = 256;

/// The roles of the parallel loops in a nest whose one reduction holds sums of
/// products.
struct Chain {
  /// Those along which scores share their keys, and those along which results
  /// share their scores.
  Counters rows = 0, values = 0;
};

/// None unless each score is computed once, by a product of matrices.
std::optional<Chain> chainOf(const Nest &nest);

/// Of an online softmax that ends in a product, the loops along the values that
/// it weighs. None for any other reduction.
Counters valueLoopsOf(const Nest &nest, const ReductionLoop &reduction);

/// Whether the nest is a product that is shallow enough to be part of a chain.
bool makesScores(const Nest &nest);

/// Whether `reader` reads each of the producer's results once, in a reduction
/// that could be a chain or become one. It is `loads` that read them.
bool takesScores(const Nest &reader,
                 llvm::ArrayRef<mlir::memref::LoadOp> loads);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_SCORES_H
