// The sizes of loops: what facts prove of them, and what the front end's
// example suggests (`usualShapeAttr`).

#ifndef LANEWISE_TILE_EXTENTS_H
#define LANEWISE_TILE_EXTENTS_H

#include "Schedule/Extent.h"

#include "mlir/IR/ValueRange.h"

namespace lanewise {

llvm::SmallVector<Extent, 0> extentsOf(mlir::ValueRange sizes);

} // namespace lanewise

#endif // LANEWISE_TILE_EXTENTS_H
