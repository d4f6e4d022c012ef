// Lowers what the threads of a workgroup do together to what every target of
// its kind has: 32-bit shuffles, barriers and the listed matrix shapes.

#ifndef LANEWISE_LEGALIZE_THREADS_COLLECTIVES_H
#define LANEWISE_LEGALIZE_THREADS_COLLECTIVES_H

#include "lanewise/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace lanewise {

/// Refuses every op under `root` that needs a wider subgroup than the target's.
mlir::LogicalResult checkCollectives(mlir::Operation *root,
                                     const Target &target);

/// `machine` differs from `target` when it emulates it. May leave `vector` ops
/// of any shape.
mlir::LogicalResult lowerCollectives(mlir::gpu::GPUFuncOp kernel,
                                     const Target &target,
                                     const Target &machine);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_THREADS_COLLECTIVES_H
