// Reductions across the lanes of a subgroup and the threads of a workgroup.

#ifndef LANEWISE_LEGALIZE_THREADS_REDUCTIONS_H
#define LANEWISE_LEGALIZE_THREADS_REDUCTIONS_H

#include "Legalize/Threads/Lanes.h"

namespace lanewise {

/// Leaves shuffles of `i32`, barriers and workgroup memory.
void lowerReductions(mlir::gpu::GPUFuncOp kernel, const Geometry &geometry);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_THREADS_REDUCTIONS_H
