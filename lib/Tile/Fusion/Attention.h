// Flash attention: all of a softmax goes into the product that reads it.

#ifndef LANEWISE_TILE_FUSION_ATTENTION_H
#define LANEWISE_TILE_FUSION_ATTENTION_H

#include "Tile/Fusion/Graph.h"

namespace lanewise {

using NestGroup = llvm::SmallVector<size_t, 8>;

/// The ways to take the nests from `first`, which finds a maximum, to a
/// product. The one that takes more comes first.
llvm::SmallVector<NestGroup, 2> softmaxesFrom(NestGraph &graph, size_t first);

/// Puts all of `group` into its last nest. Returns why not, if it cannot.
llvm::StringRef fuseSoftmax(NestGraph &graph, llvm::ArrayRef<size_t> group,
                            const Target &target);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_ATTENTION_H
