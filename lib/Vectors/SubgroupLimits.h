// What a thread program may ask of a subgroup.

#ifndef LANEWISE_VECTORS_SUBGROUPLIMITS_H
#define LANEWISE_VECTORS_SUBGROUPLIMITS_H

#include "lanewise/Target.h"

#include "mlir/IR/Operation.h"

namespace lanewise {

/// Refuses every op under `root` that needs a wider subgroup than the target's.
mlir::LogicalResult checkCollectives(mlir::Operation *root,
                                     const Target &target);

} // namespace lanewise

#endif // LANEWISE_VECTORS_SUBGROUPLIMITS_H
