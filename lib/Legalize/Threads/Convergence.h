// Brings all threads of a workgroup to ops that only some of them would reach,
// so that barriers can stand there. Branches around such an op become masks,
// and loops go on until every thread is done.

#ifndef LANEWISE_LEGALIZE_THREADS_CONVERGENCE_H
#define LANEWISE_LEGALIZE_THREADS_CONVERGENCE_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace lanewise {

/// For an op, an `i1` that is true in the threads that were meant to run it.
using ThreadMasks = llvm::DenseMap<mlir::Operation *, mlir::Value>;

/// Returns the mask of each of `ops`. May leave `gpu.all_reduce` ops.
ThreadMasks convergeAt(mlir::gpu::GPUFuncOp kernel,
                       llvm::ArrayRef<mlir::Operation *> ops);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_THREADS_CONVERGENCE_H
