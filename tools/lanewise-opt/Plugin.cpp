// The same passes, for `mlir-opt --load-pass-plugin`.

#include "lanewise/Passes.h"

#include "mlir/Tools/Plugins/PassPlugin.h"

extern "C" LLVM_ATTRIBUTE_WEAK mlir::PassPluginLibraryInfo
mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Lanewise", LANEWISE_VERSION,
          lanewise::registerPasses};
}
