// Vectors too large for registers live in scratch memory, and their ops become
// loops over elements, so code size and compile time stay bounded.

#ifndef LANEWISE_VECTORS_SPILL_H
#define LANEWISE_VECTORS_SPILL_H

#include "mlir/IR/Operation.h"

namespace lanewise {

/// The most elements that a vector may have in the registers of `threads`.
int64_t maxElementsInRegisters(int64_t threads);

/// Takes decomposed vectors. For several threads the loops are `scf.parallel`,
/// and the scratch memory is left for `placeAllocations` to find room for.
/// Vectors of up to `mostElements` stay.
void spillLargeVectors(mlir::Operation *function, int64_t threads,
                       int64_t mostElements);

} // namespace lanewise

#endif // LANEWISE_VECTORS_SPILL_H
