// Lowers what the threads of a workgroup do together to what every target of
// its kind has: 32-bit shuffles, barriers and the listed matrix shapes.

#ifndef LANEWISE_LEGALIZE_THREADS_COLLECTIVES_H
#define LANEWISE_LEGALIZE_THREADS_COLLECTIVES_H

#include "lanewise/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace lanewise {

/// `standIn` is the device that emulates `target`, if one does. May leave
/// `vector` ops of any shape.
mlir::LogicalResult lowerCollectives(mlir::gpu::GPUFuncOp kernel,
                                     const Target &target,
                                     const std::optional<Target> &standIn);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_THREADS_COLLECTIVES_H
