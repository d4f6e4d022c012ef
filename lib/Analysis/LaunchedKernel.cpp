#include "Analysis/LaunchedKernel.h"

#include "mlir/IR/BuiltinOps.h"

using namespace mlir;

namespace lanewise {

static void updateSignature(gpu::GPUFuncOp function) {
  function.setFunctionType(FunctionType::get(
      function.getContext(), function.getBody().getArgumentTypes(), {}));
  function.removeArgAttrsAttr();
}

Value LaunchedKernel::addArgument(
    Type type, function_ref<Value(gpu::LaunchFuncOp)> operandFor) {
  for (gpu::LaunchFuncOp launch : launches)
    launch.getKernelOperandsMutable().append(operandFor(launch));
  Value argument = body().addArgument(type, function.getLoc());
  updateSignature(function);
  return argument;
}

void LaunchedKernel::dropUnusedArguments() {
  for (gpu::LaunchFuncOp launch : launches) {
    SmallVector<Value> kept;
    for (auto [argument, operand] :
         llvm::zip_equal(body().getArguments(), launch.getKernelOperands()))
      if (!argument.use_empty())
        kept.push_back(operand);
    launch.getKernelOperandsMutable().assign(kept);
  }
  body().eraseArguments(
      [](BlockArgument argument) { return argument.use_empty(); });
  updateSignature(function);
}

func::FuncOp entryOf(ModuleOp module) {
  auto functions = module.getOps<func::FuncOp>();
  return functions.empty() ? nullptr : *functions.begin();
}

SmallVector<LaunchedKernel> findKernels(ModuleOp module) {
  SmallVector<LaunchedKernel> kernels;
  DenseMap<StringAttr, size_t> places;
  for (auto holder : module.getOps<gpu::GPUModuleOp>()) {
    for (auto function : holder.getOps<gpu::GPUFuncOp>()) {
      places[function.getNameAttr()] = kernels.size();
      kernels.push_back({function});
    }
  }
  for (auto host : module.getOps<FunctionOpInterface>())
    host.walk([&](gpu::LaunchFuncOp launch) {
      kernels[places.lookup(launch.getKernelName())].launches.push_back(launch);
    });
  return kernels;
}

} // namespace lanewise
