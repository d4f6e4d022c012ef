// The last stage: prints legal kernels as SPIR-V and the host function as the
// launch plan. It takes no decisions.

#ifndef LANEWISE_EMIT_EMIT_H
#define LANEWISE_EMIT_EMIT_H

#include "lanewise/Program.h"
#include "lanewise/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

mlir::FailureOr<Program> emitProgram(mlir::ModuleOp module,
                                     const Target &target);

} // namespace lanewise

#endif // LANEWISE_EMIT_EMIT_H
