// The tidying that stages share. It folds nothing, so it is fast and safe.

#ifndef LANEWISE_ANALYSIS_CLEANUP_H
#define LANEWISE_ANALYSIS_CLEANUP_H

#include "mlir/IR/Operation.h"

namespace lanewise {

/// Erases ops that have neither users nor effects.
void eraseDeadOps(mlir::Operation *root);

/// Also merges equal ops.
void cleanUp(mlir::Operation *root);

/// Moves what computes `value` before `op`, if it comes later in the same block
/// or lies inside `op`. False if that would move an op that is not `movable`.
bool hoistBefore(mlir::Value value, mlir::Operation *op,
                 llvm::function_ref<bool(mlir::Operation *)> movable);

bool isPureOrAllocates(mlir::Operation *op);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_CLEANUP_H
