// The outline stage: one kernel for each parallel region and each run of device
// code between them. What is left of the function becomes the launch plan.

#ifndef LANEWISE_OUTLINE_OUTLINE_H
#define LANEWISE_OUTLINE_OUTLINE_H

#include "Schedule/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

mlir::LogicalResult runOutline(mlir::ModuleOp module, const Options &options);

/// Afterwards all launches of kernels with the same code name one of them.
void mergeEqualKernels(mlir::ModuleOp module);

} // namespace lanewise

#endif // LANEWISE_OUTLINE_OUTLINE_H
