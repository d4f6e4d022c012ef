#include "Legalize/Memory/Memory.h"

#include "Analysis/CleanUp.h"
#include "Dialect/Dialect.h"
#include "Legalize/Memory/Arena.h"
#include "Legalize/Memory/Arrays.h"
#include "Legalize/Memory/Checks.h"
#include "Legalize/Memory/DivergentLoops.h"
#include "Legalize/Memory/WordRewriter.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace lanewise {

/// A launch may pass a global already, and roots must stay distinct buffers.
static Value argumentFor(LaunchedKernel &kernel, memref::GetGlobalOp global) {
  for (BlockArgument argument : kernel.body().getArguments()) {
    auto passesGlobal = [&](gpu::LaunchFuncOp launch) {
      auto passed = launch.getKernelOperand(argument.getArgNumber())
                        .getDefiningOp<memref::GetGlobalOp>();
      return passed && passed.getName() == global.getName();
    };
    if (!kernel.launches.empty() && llvm::all_of(kernel.launches, passesGlobal))
      return argument;
  }
  return kernel.addArgument(global.getType(), [&](gpu::LaunchFuncOp launch) {
    return OpBuilder(launch).clone(*global)->getResult(0);
  });
}

/// Leaves accesses as the only ops that need a view.
static void prepare(LaunchedKernel &kernel) {
  kernel.function.walk([&](memref::GetGlobalOp global) {
    global.replaceAllUsesWith(argumentFor(kernel, global));
    global.erase();
  });
  expandPrivateAtomics(kernel.body());
}

static LogicalResult flatten(Block &body, const Target &target) {
  FactCache facts;
  Accesses accesses;
  if (failed(collectAccesses(body, facts, accesses)))
    return failure();
  combineAccesses(accesses);
  if (failed(declareArrays(body, accesses, target)) ||
      failed(WordRewriter(body, facts, target).rewrite(accesses)))
    return failure();
  eraseDeadOps(body.getParentOp());
  if (failed(confineToArrays(body)))
    return failure();

  // Backwards, to name the op that keeps a view alive and not the view.
  WalkResult leftover =
      body.getParentOp()->walk<WalkOrder::PostOrder, ReverseIterator>(
          [](Operation *op) {
            if (!llvm::any_of(op->getOperandTypes(),
                              llvm::IsaPred<BaseMemRefType>) ||
                isa<LanewiseDialect>(op->getDialect()))
              return WalkResult::advance();
            op->emitError() << "a kernel cannot apply '" << op->getName()
                            << "' to a memref; use loads and stores";
            return WalkResult::interrupt();
          });
  return failure(leftover.wasInterrupted());
}

LogicalResult legalizeMemory(ModuleOp module, const Target &target) {
  SmallVector<LaunchedKernel> kernels = findKernels(module);
  for (LaunchedKernel &kernel : kernels) {
    prepare(kernel);
    if (failed(flatten(kernel.body(), target)))
      return failure();
    if (target.has(Quirk::LoopLimit))
      hardenDivergentLoops(kernel.function);
  }
  if (lowerChecks(kernels, target))
    module->setAttr(safeUnderLoopLimitAttr, UnitAttr::get(module.getContext()));
  for (LaunchedKernel &kernel : kernels)
    fitArguments(kernel, target);
  return success();
}

} // namespace lanewise
