// A compiler on MLIR that calls one of Lanewise's lowerings, one of its passes
// and its whole pipeline, then runs the result: own_compiler product.mlir

#include <lanewise/Passes.h>
#include <lanewise/Runtime.h>
#include <lanewise/Values.h>

#include <mlir/Parser/Parser.h>
#include <mlir/Pass/PassManager.h>

static mlir::FailureOr<lanewise::Program>
compile(const char *file, const lanewise::Target &target) {
  mlir::DialectRegistry registry;
  lanewise::registerDialects(registry);
  mlir::MLIRContext context(registry);
  context.loadAllAvailableDialects();
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(file, &context);
  if (!module || failed(lanewise::foldViews(*module)))
    return mlir::failure();

  mlir::PassManager passes(&context);
  passes.addPass(lanewise::createLowerTransfersPass(
      {.strategy = lanewise::TransferStrategy::Unroll}));
  if (failed(passes.run(*module)))
    return mlir::failure();
  return lanewise::compileModule(*module, {.target = target});
}

int main(int argc, char **argv) try {
  lanewise::Device device;
  auto program = compile(argc > 1 ? argv[1] : "-", device.info().target);
  if (failed(program))
    return 1;
  std::vector<std::string> inputs = {"2x3xf32=1 2 3 4 5 6",
                                     "3x2xf32=7 8 9 10 11 12"};
  lanewise::Outputs outputs = lanewise::Executable(device, *program)
                                  .run(parseArguments(*program, inputs));
  llvm::outs() << summarize(outputs.results.at(0)) << "\n";
} catch (const std::exception &error) {
  llvm::errs() << error.what() << "\n";
  return 1;
}
