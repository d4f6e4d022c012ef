// The layers of a model mostly differ in their buffers alone. The later stages,
// and the driver, then compile one kernel for all of them.

#include "Analysis/LaunchedKernel.h"
#include "Outline/Outline.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

#include <unordered_map>

using namespace mlir;

namespace lanewise {
namespace {

/// Those that a message at run time can name.
SmallVector<Location> reportedLocations(gpu::GPUFuncOp kernel) {
  SmallVector<Location> locations;
  kernel.walk([&](Operation *op) {
    if (isa<cf::AssertOp>(op))
      locations.push_back(op->getLoc());
  });
  return locations;
}

llvm::hash_code hashOf(gpu::GPUFuncOp kernel) {
  llvm::hash_code hash(0);
  kernel.walk([&](Operation *op) {
    hash =
        llvm::hash_combine(hash, OperationEquivalence::computeHash(
                                     op, OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::IgnoreLocations));
  });
  return hash;
}

} // namespace

void mergeEqualKernels(ModuleOp module) {
  std::unordered_map<size_t, SmallVector<gpu::GPUFuncOp, 1>> byHash;
  llvm::MapVector<gpu::GPUFuncOp, SmallVector<gpu::LaunchFuncOp>> launches;
  for (LaunchedKernel &kernel : findKernels(module)) {
    gpu::GPUFuncOp function = kernel.function;
    function.setName("kernel");
    SmallVector<Location> reported = reportedLocations(function);
    auto &alike = byHash[llvm::hash_combine(
        hashOf(function), llvm::hash_combine_range(reported))];
    auto *equal = llvm::find_if(alike, [&](gpu::GPUFuncOp other) {
      return OperationEquivalence::isEquivalentTo(
                 function, other, OperationEquivalence::IgnoreLocations) &&
             reported == reportedLocations(other);
    });
    if (equal == alike.end())
      alike.push_back(function);
    else
      std::exchange(function, *equal).erase();
    launches[function].append(kernel.launches);
  }
  for (auto [number, entry] : llvm::enumerate(launches)) {
    entry.first.setName(("kernel" + Twine(number)).str());
    for (gpu::LaunchFuncOp launch : entry.second)
      launch.setKernelAttr(SymbolRefAttr::get(
          launch.getKernelModuleName(),
          FlatSymbolRefAttr::get(entry.first.getNameAttr())));
  }
}

} // namespace lanewise
