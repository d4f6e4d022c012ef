// Turns the host function into a program's signature, buffers and launch plan.

#ifndef LANEWISE_PLAN_LAUNCHES_H
#define LANEWISE_PLAN_LAUNCHES_H

#include "Schedule/Options.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace lanewise {

/// `kernels` gives the place in `Program::kernels` for each kernel's symbol.
mlir::LogicalResult
planLaunches(mlir::func::FuncOp host,
             const llvm::DenseMap<mlir::StringAttr, int64_t> &kernels,
             const Options &options, Program &program);

} // namespace lanewise

#endif // LANEWISE_PLAN_LAUNCHES_H
