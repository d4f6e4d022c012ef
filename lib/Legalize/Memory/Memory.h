// Makes every kernel's memory fit Vulkan: flat buffers of 32-bit words, within
// the target's limits on bindings, push constants and workgroup memory.

#ifndef LANEWISE_LEGALIZE_MEMORY_MEMORY_H
#define LANEWISE_LEGALIZE_MEMORY_MEMORY_H

#include "lanewise/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Changes the kernels of an outlined module, and their launches.
mlir::LogicalResult legalizeMemory(mlir::ModuleOp module, const Target &target);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_MEMORY_MEMORY_H
