// A kernel with its launches, whose arguments must change together.

#ifndef LANEWISE_ANALYSIS_LAUNCHEDKERNEL_H
#define LANEWISE_ANALYSIS_LAUNCHEDKERNEL_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace lanewise {

struct LaunchedKernel {
  mlir::gpu::GPUFuncOp function;
  llvm::SmallVector<mlir::gpu::LaunchFuncOp, 1> launches;

  mlir::Block &body() { return function.getBody().front(); }

  /// `operandFor` gives what each launch passes.
  mlir::Value addArgument(
      mlir::Type type,
      llvm::function_ref<mlir::Value(mlir::gpu::LaunchFuncOp)> operandFor);
  void dropUnusedArguments();
};

/// The only function that the import stage leaves.
mlir::func::FuncOp entryOf(mlir::ModuleOp module);

llvm::SmallVector<LaunchedKernel> findKernels(mlir::ModuleOp module);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_LAUNCHEDKERNEL_H
