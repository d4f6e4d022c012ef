// Reductions that need nothing from each other can share a loop, and so their
// loads, as the gradients of a norm's weight and bias do.

#ifndef LANEWISE_TILE_FUSION_SHAREDLOADS_H
#define LANEWISE_TILE_FUSION_SHAREDLOADS_H

#include "Tile/Nest.h"

namespace lanewise {

/// Whether the nest has one reduction for each result, which is no product.
bool isLoneReduction(const Nest &nest);

/// Whether two such nests have the same loops, and load the same element in
/// each step of them all.
bool sharesLoads(const Nest &a, const Nest &b);

/// Makes `nest` also do what `other` does where its counters are `at`.
void addBody(mlir::scf::ParallelOp nest, const Nest &other,
             mlir::ValueRange at);

/// The same for a map of the values that `rows` stores, if `nest` loads each of
/// them too. A softmax's logsumexp so comes out of its attention.
bool addRowMap(mlir::scf::ParallelOp nest, const Nest &map, const Nest &rows);

/// Gives two products one loop, if they share a factor, as a gated layer's do.
void pairProducts(mlir::scf::ParallelOp nest);

/// Gives the nest's reductions one loop, if they are alike and independent.
void mergeSiblingReductions(const Nest &nest);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_SHAREDLOADS_H
