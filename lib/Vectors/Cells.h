// Moves registers to and from memory, a native vector at a time where cells are
// neighbours.

#ifndef LANEWISE_VECTORS_CELLS_H
#define LANEWISE_VECTORS_CELLS_H

#include "Vectors/Access.h"
#include "Vectors/Team.h"

namespace lanewise {

/// An inactive cell gives its entry of `fill`.
Registers loadCells(Site &site, mlir::Value memory, llvm::ArrayRef<Cell> cells,
                    llvm::ArrayRef<Element> fill);

/// Returns `memory`, or the new tensor.
mlir::Value storeCells(Site &site, mlir::Value memory,
                       llvm::ArrayRef<Cell> cells,
                       llvm::ArrayRef<Element> values);

} // namespace lanewise

#endif // LANEWISE_VECTORS_CELLS_H
