#include "Pipeline/Pipeline.h"

#include "Dialect/Dialect.h"
#include "Distribute/Distribute.h"
#include "Import/Import.h"
#include "Legalize/Legalize.h"
#include "Outline/Outline.h"
#include "Tile/Tile.h"
#include "Vectors/Lowering.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace lanewise {
namespace {

StringRef afterImport(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  return dialect == "affine" || dialect == "index" || isa<CallOpInterface>(op)
             ? "was not rewritten"
             : "";
}

StringRef afterTile(Operation *op) {
  if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
    return "still makes a tensor";
  return op->getName().getDialectNamespace() == "linalg" ? "was not tiled" : "";
}

StringRef afterOutline(Operation *op) {
  bool onHost = isa_and_nonnull<func::FuncOp>(op->getParentOp());
  return isa<scf::ForallOp, gpu::LaunchOp>(op) ||
                 (onHost &&
                  llvm::any_of(op->getResultTypes(), llvm::IsaPred<VectorType>))
             ? "is in no kernel"
             : "";
}

StringRef afterDistribute(Operation *op) {
  return isa<scf::ParallelOp>(op) || op->hasAttr(tileProgramAttr)
             ? "does not belong to one thread"
             : "";
}

StringRef afterLegalize(Operation *op) {
  return llvm::all_of(op->getResultTypes(), isNative)
             ? ""
             : "makes no native vector";
}

// whole arrays --tile--> tile programs --outline--> kernels and a launch plan
//   --distribute--> thread programs --legalize--> native vectors --emit-->
//   SPIR-V
constexpr Stage allStages[] = {
    {"import", runImport, afterImport},
    {"tile", runTile, afterTile},
    {"outline", runOutline, afterOutline},
    {"distribute", runDistribute, afterDistribute},
    {"legalize", runLegalize, afterLegalize},
};

} // namespace

ArrayRef<Stage> stages() { return allStages; }

LogicalResult runStage(const Stage &stage, ModuleOp module,
                       const Options &options) {
  if (&stage != allStages && !entryOf(module))
    return emitError(module.getLoc())
           << "the stage '" << stage.name
           << "' takes the output of the stage before it";
  if (failed(stage.run(module, options)))
    return failure();
  auto broken = [&](Location loc) {
    return emitInternalError(loc, stage.name);
  };
  if (failed(verify(module)))
    return broken(module.getLoc()) << "its result is not valid";
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    StringRef objection = stage.objection(op);
    if (objection.empty())
      return success();
    return LogicalResult(broken(op->getLoc())
                         << "'" << op->getName() << "' " << objection);
  });
  return failure(result.wasInterrupted());
}

} // namespace lanewise
