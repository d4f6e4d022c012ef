// Turns the host function into a program's signature, buffers and launch plan.

#ifndef LANEWISE_EMIT_PLAN_H
#define LANEWISE_EMIT_PLAN_H

#include "lanewise/Program.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace lanewise {

/// `kernels` gives the place in `Program::kernels` for each kernel's symbol.
mlir::LogicalResult
emitPlan(mlir::func::FuncOp host,
         const llvm::DenseMap<mlir::StringAttr, int64_t> &kernels,
         const Target &target, Program &program);

} // namespace lanewise

#endif // LANEWISE_EMIT_PLAN_H
