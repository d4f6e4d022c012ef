// Decides which nests are computed inside those that read their results.

#ifndef LANEWISE_TILE_FUSION_H
#define LANEWISE_TILE_FUSION_H

#include "Tile/Nest.h"

namespace lanewise {

void fuseNests(mlir::Block &block);

/// Rewrites a product that has a softmax inlined in one factor, so that one
/// loop finds the maximum, the total and the product. Fails on any other nest.
mlir::LogicalResult makeSoftmaxOnline(const Nest &nest);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_H
