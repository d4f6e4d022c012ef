#include "Plan/Plan.h"

#include "Dialect/Dialect.h"
#include "Plan/Launches.h"
#include "Plan/Sharing.h"
#include "Program/Hazards.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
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

static double estimateTrips(Operation *op) {
  // About the steps of a tiled product over a model's hidden size.
  constexpr double unknownTrips = 64;
  auto loop = dyn_cast<scf::ForOp>(op);
  if (!loop)
    return isa<scf::WhileOp>(op) ? unknownTrips : 1;
  std::optional<int64_t> end = getConstantIntValue(loop.getUpperBound()),
                         step = getConstantIntValue(loop.getStep());
  if (!end || step.value_or(0) < 1)
    return unknownTrips;
  // A start that is no constant is usually the thread's number.
  auto first = static_cast<double>(
      getConstantIntValue(loop.getLowerBound()).value_or(0));
  return std::max(static_cast<double>(*end) - first, 0.0) /
         static_cast<double>(*step);
}

/// Of one thread. Of two arms, the longer counts.
static double estimateInstructions(Operation *op) {
  double inside = 0;
  for (Region &region : op->getRegions()) {
    double total = 0;
    for (Operation &nested : region.getOps())
      total += estimateInstructions(&nested);
    inside = std::max(inside, total);
  }
  constexpr double most = 1e15;
  return std::min(1 + estimateTrips(op) * inside, most);
}

static Kernel describeKernel(gpu::GPUFuncOp function, std::string name) {
  Kernel kernel = {.name = std::move(name),
                   .instructions =
                       std::llround(estimateInstructions(function))};
  for (BlockArgument argument : function.getArguments())
    if (isa<MemRefType>(argument.getType()))
      kernel.writes.push_back(isWritten(argument));
  return kernel;
}

FailureOr<Program> planProgram(ModuleOp module, const Options &options) {
  auto hosts = module.getOps<func::FuncOp>();
  if (!llvm::hasSingleElement(hosts) || (*hosts.begin()).isExternal())
    return module.emitError("an outlined module must hold one function");

  Program program;
  program.target = options.machine().name;
  program.safeUnderLoopLimit = module->hasAttr(safeUnderLoopLimitAttr);
  DenseMap<StringAttr, int64_t> places;
  llvm::StringSet<> names;
  for (auto kernels : module.getOps<gpu::GPUModuleOp>())
    for (auto function : kernels.getOps<gpu::GPUFuncOp>()) {
      places[function.getNameAttr()] = std::ssize(program.kernels);
      program.kernels.push_back(
          describeKernel(function, fileName(function.getName(), names)));
    }
  if (failed(planLaunches(*hosts.begin(), places, options, program)))
    return failure();
  markBarriers(program.plan, program.kernels);
  shareTemporaries(program);
  // In a loop or after a branch, a shared buffer can be a new hazard.
  markBarriers(program.plan, program.kernels);
  return program;
}

} // namespace lanewise
