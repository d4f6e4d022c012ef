// Scans, sorts and scatters are grids of their own, and no nests. A map that
// keeps each element in its place still fuses with them, since it needs no
// loops to be followed: whatever view reaches an element of its result reaches
// the same element of its inputs.

#ifndef LANEWISE_TILE_FUSION_GRIDS_H
#define LANEWISE_TILE_FUSION_GRIDS_H

#include "Tile/Fusion/Graph.h"

namespace lanewise {

/// Such maps become part of the loads after them, or of the stores before them.
void fuseIntoGrids(NestGraph &graph, const Target &target);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_GRIDS_H
