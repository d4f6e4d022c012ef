// From `cf` branches to `scf`, for any reducible control-flow graph.

#ifndef LANEWISE_IMPORT_BRANCHES_H
#define LANEWISE_IMPORT_BRANCHES_H

#include "mlir/IR/Operation.h"

namespace lanewise {

/// Leaves one block in each region of `root` and of the ops in it. No op is
/// copied, and paths meet again where they did, as barriers need.
mlir::LogicalResult structureBranches(mlir::Operation *root);

} // namespace lanewise

#endif // LANEWISE_IMPORT_BRANCHES_H
