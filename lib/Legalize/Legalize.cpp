#include "Legalize/Legalize.h"

#include "Analysis/CleanUp.h"
#include "Distribute/Distribute.h"
#include "Legalize/Memory/Memory.h"
#include "Legalize/Numbers/Numbers.h"
#include "Legalize/Threads/Collectives.h"
#include "Vectors/Lowering.h"

using namespace mlir;

namespace lanewise {

/// Vulkan states no limit on private memory, but drivers fail on much of it.
constexpr int64_t privateBytes = 8192;

LogicalResult runLegalize(ModuleOp module, const Options &options) {
  for (LaunchedKernel &kernel : findKernels(module)) {
    if (failed(lowerCollectives(kernel.function, options.target)))
      return failure();
    if (!hasOnlyNativeVectors(kernel.function)) {
      legalizeVectors(kernel.function);
      cleanUp(kernel.function);
    }
    if (failed(placeAllocations(kernel, Owner::Thread, privateBytes)))
      return failure();
  }
  if (failed(legalizeMemory(module, options.target)))
    return failure();
  for (LaunchedKernel &kernel : findKernels(module))
    if (failed(
            legalizeNumbers(kernel.function, options.target, options.fastMath)))
      return failure();
  cleanUp(module);
  return success();
}

} // namespace lanewise
