#include "Legalize/Legalize.h"

#include "Analysis/CleanUp.h"
#include "Legalize/Memory/Memory.h"
#include "Legalize/Numbers/Numbers.h"
#include "Legalize/Threads/Collectives.h"
#include "Legalize/Threads/Emulation.h"
#include "Vectors/Allocations.h"
#include "Vectors/Decompose.h"
#include "Vectors/Lowering.h"
#include "Vectors/WideSums.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace lanewise {

/// Vulkan states no limit on private memory, but drivers fail on much of it.
constexpr int64_t privateBytes = 8192;
/// Emulation keeps all of a subgroup's matrices there.
constexpr int64_t emulatingPrivateBytes = 1 << 16;

/// The constant tables that lowering made become the host's, like any global.
static void exportTables(ModuleOp module) {
  SymbolTable host(module);
  for (auto kernels : module.getOps<gpu::GPUModuleOp>()) {
    DenseMap<Attribute, StringAttr> names;
    for (auto table :
         llvm::make_early_inc_range(kernels.getOps<memref::GlobalOp>())) {
      StringAttr name = table.getSymNameAttr();
      table->remove();
      names[name] = host.insert(table, module.getBody()->begin());
    }
    kernels.walk([&](memref::GetGlobalOp use) {
      use.setName(names.lookup(use.getNameAttr().getAttr()));
    });
  }
}

LogicalResult runLegalize(ModuleOp module, const Options &options) {
  for (LaunchedKernel &kernel : findKernels(module)) {
    decomposeVectors(kernel.function);
    widenSums(kernel.function);
    if (failed(lowerCollectives(kernel.function, options.target,
                                options.standIn)) ||
        (options.standIn && failed(emulateWorkgroupMemory(
                                kernel, options.standIn->workgroupBytes))))
      return failure();
    if (!hasOnlyNativeVectors(kernel.function)) {
      legalizeVectors(kernel.function);
      cleanUp(kernel.function);
    }
    if (failed(placeAllocations(kernel, Owner::Thread,
                                options.standIn ? emulatingPrivateBytes
                                                : privateBytes)))
      return failure();
  }
  exportTables(module);
  if (failed(legalizeMemory(module, options.machine())))
    return failure();
  for (LaunchedKernel &kernel : findKernels(module))
    if (failed(legalizeNumbers(kernel.function, options.machine(),
                               options.fastMath)))
      return failure();
  cleanUp(module);
  return success();
}

} // namespace lanewise
