#include "Emit/Emit.h"

#include "Emit/KernelEmitter.h"

using namespace mlir;

LogicalResult lanewise::emitKernels(ModuleOp module, const Target &target,
                                    Program &planned) {
  auto next = planned.kernels.begin();
  for (auto kernels : module.getOps<gpu::GPUModuleOp>())
    for (auto function : kernels.getOps<gpu::GPUFuncOp>()) {
      FailureOr<Kernel> kernel =
          KernelEmitter(function, target, planned).emit();
      if (failed(kernel))
        return failure();
      kernel->name = std::move(next->name);
      kernel->instructions = next->instructions;
      *next++ = std::move(*kernel);
    }
  return success();
}
