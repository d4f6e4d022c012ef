// Finds the entry function and pulls everything that it calls into it.

#include "Import/Branches.h"
#include "Import/Globals.h"
#include "Import/Import.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The functions of each depth of nested modules, from the outside in.
SmallVector<SmallVector<func::FuncOp>> functionsByDepth(ModuleOp top) {
  SmallVector<SmallVector<func::FuncOp>> levels;
  for (SmallVector<ModuleOp> modules = {top}; !modules.empty();) {
    levels.emplace_back();
    for (ModuleOp module : std::exchange(modules, {})) {
      llvm::append_range(levels.back(), module.getOps<func::FuncOp>());
      llvm::append_range(modules, module.getOps<ModuleOp>());
    }
  }
  return levels;
}

/// An outer function hides an inner one of its name. A private function of a
/// nested module is the entry only if the user names it.
FailureOr<func::FuncOp> findEntry(ModuleOp module, StringRef name) {
  StringRef wanted = name.empty() ? "main" : name;
  SmallVector<func::FuncOp> candidates;
  for (ArrayRef<func::FuncOp> level : functionsByDepth(module)) {
    auto named = llvm::filter_to_vector(level, [&](func::FuncOp function) {
      return function.getName() == wanted &&
             (!name.empty() || function.isPublic() ||
              function->getParentOp() == module);
    });
    if (named.size() == 1)
      return named.front();
    if (!named.empty())
      return emitError(named.back().getLoc())
             << "several modules have a function named '" << wanted
             << "'; rename the one to run, and give that name to --entry";
    for (func::FuncOp function : level)
      if (function.isPublic() && !function.isExternal())
        candidates.push_back(function);
  }
  if (name.empty() && candidates.size() == 1)
    return candidates.front();
  InFlightDiagnostic error = emitError(module.getLoc())
                             << "there is no function named '" << wanted
                             << "'; ";
  if (candidates.empty())
    return error << "write a 'func.func @main'";
  error << "choose one with --entry: ";
  llvm::interleaveComma(candidates, error,
                        [&](func::FuncOp each) { error << each.getName(); });
  return error;
}

class Inliner {
public:
  /// Callees first, so each is flat by the time it is copied.
  LogicalResult flatten(FunctionOpInterface function, Location use) {
    if (done.contains(function))
      return success();
    if (function.isExternal())
      return emitError(use) << "'" << function.getName()
                            << "' has no body, and a device cannot call out; "
                               "define the function in this file";
    if (!active.insert(function).second)
      return emitError(use)
             << "this call to '" << function.getName()
             << "' is recursive, and a device has no call stack; "
                "write it as an 'scf' loop";
    if (failed(structureBranches(function)))
      return failure();
    WalkResult result = function->walk([&](Operation *op) -> WalkResult {
      if (auto call = dyn_cast<func::CallOp>(op))
        return expand(call);
      if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op))
        return expand(launch);
      return success();
    });
    done.insert(function);
    return failure(result.wasInterrupted());
  }

private:
  /// Copies the callee's body, and returns what it returns.
  FailureOr<SmallVector<Value>> copy(OpBuilder &builder,
                                     FunctionOpInterface callee,
                                     ValueRange arguments, Location use) {
    if (failed(flatten(callee, use)))
      return failure();
    Block &body = callee.getFunctionBody().front();
    IRMapping mapping;
    mapping.map(body.getArguments(), arguments);
    for (Operation &op : body.without_terminator())
      builder.clone(op, mapping);
    return llvm::map_to_vector(
        body.getTerminator()->getOperands(),
        [&](Value value) { return mapping.lookup(value); });
  }

  LogicalResult expand(func::CallOp call) {
    OpBuilder builder(call);
    auto results = copy(builder,
                        symbols.lookupNearestSymbolFrom<FunctionOpInterface>(
                            call, call.getCalleeAttr()),
                        call.getOperands(), call.getLoc());
    if (failed(results))
      return failure();
    call.replaceAllUsesWith(*results);
    call.erase();
    return success();
  }

  LogicalResult expand(gpu::LaunchFuncOp call) {
    auto kernel =
        symbols.lookupNearestSymbolFrom<gpu::GPUFuncOp>(call, call.getKernel());
    if (!kernel || call.hasClusterSize())
      return emitError(call.getLoc())
             << "'gpu.launch_func' must name a 'gpu.func' of this file, and "
                "Vulkan has no clusters";
    OpBuilder builder(call);
    auto asIndex = [&](Value size) -> Value {
      if (size.getType().isIndex())
        return size;
      // A workgroup's size must stay a constant.
      if (std::optional<int64_t> known = getConstantIntValue(size))
        return arith::ConstantIndexOp::create(builder, call.getLoc(), *known);
      return arith::IndexCastOp::create(builder, call.getLoc(),
                                        builder.getIndexType(), size);
    };
    auto sizes = llvm::map_to_vector(
        ValueRange{call.getGridSizeX(), call.getGridSizeY(),
                   call.getGridSizeZ(), call.getBlockSizeX(),
                   call.getBlockSizeY(), call.getBlockSizeZ()},
        asIndex);
    auto launch = gpu::LaunchOp::create(
        builder, call.getLoc(), sizes[0], sizes[1], sizes[2], sizes[3],
        sizes[4], sizes[5], call.getDynamicSharedMemorySize(),
        call.getAsyncToken() ? call.getAsyncToken().getType() : Type(),
        call.getAsyncDependencies());
    SmallVector<Value> arguments(call.getKernelOperands());
    for (BlockArgument memory : kernel.getWorkgroupAttributions())
      arguments.push_back(
          launch.addWorkgroupAttribution(memory.getType(), memory.getLoc()));
    for (BlockArgument memory : kernel.getPrivateAttributions())
      arguments.push_back(
          launch.addPrivateAttribution(memory.getType(), memory.getLoc()));
    builder.setInsertionPointToEnd(&launch.getBody().front());
    if (failed(copy(builder, kernel, arguments, call.getLoc())))
      return failure();
    gpu::TerminatorOp::create(builder, call.getLoc());
    call->replaceAllUsesWith(launch);
    call.erase();
    return success();
  }

  SymbolTableCollection symbols;
  DenseSet<Operation *> active, done;
};

} // namespace

FailureOr<func::FuncOp> inlineIntoEntry(ModuleOp module, StringRef name) {
  FailureOr<func::FuncOp> entry = findEntry(module, name);
  if (failed(entry))
    return failure();
  gatherGlobals(module, entry->getName());
  if (failed(Inliner().flatten(*entry, entry->getLoc())))
    return failure();
  (*entry)->moveBefore(module.getBody(), module.getBody()->end());
  entry->setPublic();
  DenseSet<Attribute> used;
  entry->walk([&](Operation *op) {
    if (SymbolRefAttr global = globalUsedBy(op))
      used.insert(global.getLeafReference());
  });
  for (Operation &op : llvm::make_early_inc_range(*module.getBody())) {
    if (&op != *entry &&
        !used.contains(op.getAttr(SymbolTable::getSymbolAttrName()))) {
      op.dropAllUses();
      op.erase();
    }
  }
  return entry;
}

} // namespace lanewise
