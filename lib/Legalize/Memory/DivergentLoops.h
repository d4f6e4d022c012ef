// The driver with `Quirk::LoopLimit` has more faults in loops whose lanes
// leave at different times, and this works around them:
// - A lane that has left can still receive a carried value that moves from one
//   variable to another. An opaque select keeps it from being a plain move.
// - A result of an `scf.while` that is not carried takes what the last pass
//   gave, in lanes that had left too.
// - The unused lanes of a partial subgroup keep an `scf.while` running.

#ifndef LANEWISE_LEGALIZE_MEMORY_DIVERGENTLOOPS_H
#define LANEWISE_LEGALIZE_MEMORY_DIVERGENTLOOPS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace lanewise {

void hardenDivergentLoops(mlir::gpu::GPUFuncOp kernel);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_MEMORY_DIVERGENTLOOPS_H
