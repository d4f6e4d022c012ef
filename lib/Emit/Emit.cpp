#include "Emit/Emit.h"

#include "Emit/ConstantData.h"
#include "Emit/KernelEmitter.h"
#include "Emit/Plan.h"
#include "Emit/Sharing.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace lanewise {

/// A name that is safe for a file on any system, whatever the symbol holds.
static std::string fileName(StringRef symbol, llvm::StringSet<> &taken) {
  constexpr size_t maxLength = 96;
  std::string stem = symbol.take_front(maxLength).str();
  for (char &letter : stem)
    if (!llvm::isAlnum(letter))
      letter = '_';
  std::string name = stem;
  for (int copy = 1;
       name.empty() || !taken.insert(StringRef(name).lower()).second; ++copy)
    name = stem + "_" + std::to_string(copy);
  return name;
}

FailureOr<Program> emitProgram(ModuleOp module, const Target &target) {
  auto hosts = module.getOps<func::FuncOp>();
  if (!llvm::hasSingleElement(hosts) || (*hosts.begin()).isExternal())
    return module.emitError("an outlined module must hold one function");

  Program program;
  program.target = target.name;
  program.safeUnderLoopLimit = module->hasAttr(safeUnderLoopLimitAttr);
  DenseMap<StringAttr, int64_t> places;
  llvm::StringSet<> names;
  for (auto kernels : module.getOps<gpu::GPUModuleOp>()) {
    for (auto function : kernels.getOps<gpu::GPUFuncOp>()) {
      FailureOr<Kernel> kernel =
          KernelEmitter(function, target, program).emit();
      if (failed(kernel))
        return failure();
      kernel->name = fileName(function.getName(), names);
      places[function.getNameAttr()] = std::ssize(program.kernels);
      program.kernels.push_back(std::move(*kernel));
    }
  }
  reserveConstants(module, target, program.data);
  if (failed(emitPlan(*hosts.begin(), places, target, program)))
    return failure();
  shareTemporaries(program);
  return program;
}

} // namespace lanewise
