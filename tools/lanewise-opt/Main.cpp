// `mlir-opt` with Lanewise's passes and the dialects that it accepts.

#include "lanewise/Passes.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  lanewise::registerDialects(registry);
  if (argc == 2 && llvm::StringRef(argv[1]) == "--list-ops") {
    mlir::MLIRContext context(registry);
    context.loadAllAvailableDialects();
    for (mlir::RegisteredOperationName name : context.getRegisteredOperations())
      llvm::outs() << name << "\n";
    return 0;
  }
  registry.insert<mlir::spirv::SPIRVDialect>();
  lanewise::registerPasses();
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  mlir::registerSymbolDCEPass();
  return mlir::asMainReturnCode(mlir::MlirOptMain(
      argc, argv, "Lanewise's stages and passes\n", registry));
}
