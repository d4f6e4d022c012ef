// The stages and the standalone transformations, as other compilers call them.

#include "lanewise/Passes.h"

#include "Analysis/CleanUp.h"
#include "Dialect/Dialect.h"
#include "Distribute/Distribute.h"
#include "Import/Import.h"
#include "Import/Types/ExpandVectorMemrefs.h"
#include "Import/Types/FixVscale.h"
#include "Pipeline/Pipeline.h"
#include "Tile/Tile.h"
#include "Vectors/Lowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_IMPORTPASS
#define GEN_PASS_DEF_TILEPASS
#define GEN_PASS_DEF_BUFFERIZEPASS
#define GEN_PASS_DEF_SCALARIZEPASS
#define GEN_PASS_DEF_FUSEPASS
#define GEN_PASS_DEF_LAYOUTARRAYSPASS
#define GEN_PASS_DEF_VECTORIZEPASS
#define GEN_PASS_DEF_MERGEGRIDSPASS
#define GEN_PASS_DEF_ASSIGNLOOPSPASS
#define GEN_PASS_DEF_OUTLINEPASS
#define GEN_PASS_DEF_DISTRIBUTEPASS
#define GEN_PASS_DEF_PREPARETILESPASS
#define GEN_PASS_DEF_STAGEFACTORSPASS
#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#define GEN_PASS_DEF_REMOVECONVERSIONSPASS
#define GEN_PASS_DEF_PREFETCHPASS
#define GEN_PASS_DEF_ALLOCATEPASS
#define GEN_PASS_DEF_PLACEBARRIERSPASS
#define GEN_PASS_DEF_LOWERTILESPASS
#define GEN_PASS_DEF_LEGALIZEPASS
#define GEN_PASS_DEF_EMITPASS
#define GEN_PASS_DEF_TOSPIRVPASS
#define GEN_PASS_DEF_FOLDVIEWSPASS
#define GEN_PASS_DEF_LOWERTRANSFERSPASS
#define GEN_PASS_DEF_LEGALIZEVECTORSPASS
#include "lanewise/Passes.h.inc"

namespace {

/// Runs the stage or the step that it is named after, or all of them.
template <typename Pass, template <typename> class Base>
struct StagePass : Base<Pass> {
  using Base<Pass>::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
    registry.insert<spirv::SPIRVDialect>();
  }

  void runOnOperation() override {
    if (failed(runOn(this->getOperation())))
      this->signalPassFailure();
  }

  LogicalResult runOn(ModuleOp module) {
    CompileOptions given{.entry = this->entry,
                         .schedule = this->schedule,
                         .vscale = this->vscale,
                         .fastMath = this->fastMath};
    if (std::string error = tryLoadTarget(this->target, given.target);
        !error.empty())
      return emitError(module.getLoc()) << error;
    FailureOr<lanewise::Options> options =
        resolveOptions(given, module.getLoc());
    if (failed(options))
      return failure();
    StringRef name = this->getArgument().split('-').second;
    for (const TileStep &step : tileSteps())
      if (step.name == name)
        return entryOf(module) ? runStep(step, entryOf(module), *options)
                               : emitError(module.getLoc())
                                     << "the step '" << name
                                     << "' needs --lanewise-import first";
    for (const DistributeStep &step : distributeSteps())
      if (step.name == name)
        return runStep(step, module, *options);
    auto wants = [&](StringRef stage) {
      return name == stage || name == "to-spirv";
    };
    for (const Stage &stage : stages())
      if (wants(stage.name) && failed(runStage(stage, module, *options)))
        return failure();
    return wants("emit") ? emitBinaries(module, *options) : success();
  }
};

#define LANEWISE_STAGE_PASS(Name)                                              \
  struct Name##Pass : StagePass<Name##Pass, impl::Name##PassBase> {            \
    using StagePass::StagePass;                                                \
  }
LANEWISE_STAGE_PASS(Import);
LANEWISE_STAGE_PASS(Tile);
LANEWISE_STAGE_PASS(Bufferize);
LANEWISE_STAGE_PASS(Scalarize);
LANEWISE_STAGE_PASS(Fuse);
LANEWISE_STAGE_PASS(LayOutArrays);
LANEWISE_STAGE_PASS(Vectorize);
LANEWISE_STAGE_PASS(MergeGrids);
LANEWISE_STAGE_PASS(AssignLoops);
LANEWISE_STAGE_PASS(Outline);
LANEWISE_STAGE_PASS(Distribute);
LANEWISE_STAGE_PASS(PrepareTiles);
LANEWISE_STAGE_PASS(StageFactors);
LANEWISE_STAGE_PASS(AssignLayouts);
LANEWISE_STAGE_PASS(RemoveConversions);
LANEWISE_STAGE_PASS(Prefetch);
LANEWISE_STAGE_PASS(Allocate);
LANEWISE_STAGE_PASS(PlaceBarriers);
LANEWISE_STAGE_PASS(LowerTiles);
LANEWISE_STAGE_PASS(Legalize);
LANEWISE_STAGE_PASS(Emit);
LANEWISE_STAGE_PASS(ToSpirv);

/// Takes a module or a function, and emits upstream dialects only.
template <typename Pass, template <typename> class Base>
struct StandalonePass : Base<Pass> {
  using Base<Pass>::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry
        .insert<arith::ArithDialect, math::MathDialect, memref::MemRefDialect,
                scf::SCFDialect, tensor::TensorDialect, ub::UBDialect,
                vector::VectorDialect>();
  }

  void runOnOperation() override {
    if (failed(static_cast<Pass *>(this)->transform(this->getOperation())))
      this->signalPassFailure();
  }
};

struct FoldViewsPass : StandalonePass<FoldViewsPass, impl::FoldViewsPassBase> {
  static LogicalResult transform(Operation *root) { return foldViews(root); }
};

struct LowerTransfersPass
    : StandalonePass<LowerTransfersPass, impl::LowerTransfersPassBase> {
  using StandalonePass::StandalonePass;
  LogicalResult transform(Operation *root) {
    return lowerTransfers(root, strategy, targetRank);
  }
};

struct LegalizeVectorsPass
    : StandalonePass<LegalizeVectorsPass, impl::LegalizeVectorsPassBase> {
  using StandalonePass::StandalonePass;
  LogicalResult transform(Operation *root) {
    return lowerToNativeVectors(root, vscale);
  }
};

#define GEN_PASS_REGISTRATION
#include "lanewise/Passes.h.inc"

} // namespace

void registerPasses() { registerLanewisePasses(); }

LogicalResult lowerToNativeVectors(Operation *root, int64_t vscale) {
  // Only `scf` loops can carry a vector in pieces.
  lowerAffine(root);
  fixVscale(root, vscale);
  if (failed(expandVectorMemrefs(root, /*changeSignatures=*/false)) ||
      failed(foldViews(root)))
    return failure();
  root->walk([](FunctionOpInterface function) {
    if (!function.isExternal())
      legalizeVectors(function);
  });
  cleanUp(root);
  return success();
}

FailureOr<Program> compileModule(ModuleOp module, const CompileOptions &given) {
  FailureOr<Options> options = resolveOptions(given, module.getLoc());
  if (failed(options))
    return failure();
  for (const Stage &stage : stages())
    if (failed(runStage(stage, module, *options)))
      return failure();
  return buildProgram(module, *options);
}

} // namespace lanewise
