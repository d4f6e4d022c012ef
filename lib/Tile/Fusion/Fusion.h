// Decides which nests are computed inside those that read their results.

#ifndef LANEWISE_TILE_FUSION_FUSION_H
#define LANEWISE_TILE_FUSION_FUSION_H

#include "Schedule/Options.h"
#include "Tile/Nest.h"

namespace lanewise {

void fuseNests(mlir::Block &block, const Options &options);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_FUSION_H
