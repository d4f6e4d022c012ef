// The tidying that stages share. It folds nothing, so it is fast and safe.

#ifndef LANEWISE_ANALYSIS_CLEANUP_H
#define LANEWISE_ANALYSIS_CLEANUP_H

#include "mlir/IR/Operation.h"

namespace lanewise {

/// Erases ops that have neither users nor effects.
void eraseDeadOps(mlir::Operation *root);

/// Also merges equal ops.
void cleanUp(mlir::Operation *root);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_CLEANUP_H
