// The layers of a model mostly differ in their buffers alone. The later stages,
// and the driver, then compile one kernel for all of them.

#include "Analysis/LaunchedKernel.h"
#include "Dialect/Dialect.h"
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

/// The value of `assertedAtAttr` with which `shared` can stand for `own`, or
/// null if one of its locations would have to stand for two.
ArrayAttr relocate(gpu::GPUFuncOp shared, gpu::GPUFuncOp own) {
  Builder builder(own);
  llvm::MapVector<Location, Location> places;
  for (auto [from, to] :
       llvm::zip_equal(reportedLocations(shared), reportedLocations(own)))
    if (places.insert({from, to}).first->second != to)
      return {};
  SmallVector<Attribute> pairs;
  for (auto [from, to] : places)
    if (from != to)
      pairs.push_back(
          builder.getArrayAttr({LocationAttr(from), LocationAttr(to)}));
  return builder.getArrayAttr(pairs);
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
  DenseMap<Operation *, Attribute> origins;
  for (LaunchedKernel &kernel : findKernels(module)) {
    gpu::GPUFuncOp function = kernel.function;
    function.setName("kernel");
    // What is said of a kernel does not tell it from another.
    if (Attribute origin = function->removeAttr(originAttr))
      origins[function] = origin;
    auto &alike = byHash[hashOf(function)];
    ArrayAttr places;
    auto *equal = llvm::find_if(alike, [&](gpu::GPUFuncOp other) {
      if (OperationEquivalence::isEquivalentTo(
              function, other, OperationEquivalence::IgnoreLocations))
        places = relocate(other, function);
      return places != nullptr;
    });
    if (places && !places.empty())
      for (gpu::LaunchFuncOp launch : kernel.launches)
        launch->setDiscardableAttr(assertedAtAttr, places);
    if (equal == alike.end())
      alike.push_back(function);
    else
      std::exchange(function, *equal).erase();
    launches[function].append(kernel.launches);
  }
  for (auto [number, entry] : llvm::enumerate(launches)) {
    entry.first.setName(("kernel" + Twine(number)).str());
    if (Attribute origin = origins.lookup(entry.first))
      entry.first->setAttr(originAttr, origin);
    for (gpu::LaunchFuncOp launch : entry.second)
      launch.setKernelAttr(SymbolRefAttr::get(
          launch.getKernelModuleName(),
          FlatSymbolRefAttr::get(entry.first.getNameAttr())));
  }
}

} // namespace lanewise
