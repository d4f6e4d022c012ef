// The last stage: prints legal kernels as SPIR-V. It takes no decisions.

#ifndef LANEWISE_EMIT_EMIT_H
#define LANEWISE_EMIT_EMIT_H

#include "lanewise/Program.h"
#include "lanewise/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Gives the kernels of the module's `planned` program their code.
mlir::LogicalResult emitKernels(mlir::ModuleOp module, const Target &target,
                                Program &planned);

} // namespace lanewise

#endif // LANEWISE_EMIT_EMIT_H
