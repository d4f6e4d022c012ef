// The plan stage: decides which buffers a call needs, which of them share
// memory, and which dispatches wait for each other.

#ifndef LANEWISE_PLAN_PLAN_H
#define LANEWISE_PLAN_PLAN_H

#include "Schedule/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// The program of a legal module, but for its kernels' code. Those are listed
/// in the module's order.
mlir::FailureOr<Program> planProgram(mlir::ModuleOp module,
                                     const Options &options);

} // namespace lanewise

#endif // LANEWISE_PLAN_PLAN_H
