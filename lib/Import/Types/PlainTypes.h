// Takes from types what later stages have no use for. Only a thread program's
// workgroup memory keeps its memory space.

#ifndef LANEWISE_IMPORT_TYPES_PLAINTYPES_H
#define LANEWISE_IMPORT_TYPES_PLAINTYPES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"

namespace lanewise {

/// Turns each way to ask for a thread program's memory into a `memref.alloca`,
/// marked if the workgroup shares it.
void exposeThreadMemory(mlir::gpu::LaunchOp launch);

/// Arithmetic has no signed or unsigned types, and where a tile program's
/// memory lies is the compiler's choice. No op can tell a layout that is not
/// strided from the plain one, nor read a tensor's encoding.
void simplifyTypes(mlir::ModuleOp module);

/// Gives a marked allocation its memory space back.
void restoreWorkgroupMemory(mlir::RewriterBase &rewriter, mlir::Operation *op);

} // namespace lanewise

#endif // LANEWISE_IMPORT_TYPES_PLAINTYPES_H
