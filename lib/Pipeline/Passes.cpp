// The stages and the standalone transformations, as other compilers call them.

#include "lanewise/Passes.h"

#include "Analysis/CleanUp.h"
#include "Import/Import.h"
#include "Import/Types/ExpandVectorMemrefs.h"
#include "Import/Types/FixVscale.h"
#include "Pipeline/Pipeline.h"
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
#define GEN_PASS_DEF_OUTLINEPASS
#define GEN_PASS_DEF_DISTRIBUTEPASS
#define GEN_PASS_DEF_LEGALIZEPASS
#define GEN_PASS_DEF_EMITPASS
#define GEN_PASS_DEF_TOSPIRVPASS
#define GEN_PASS_DEF_FOLDVIEWSPASS
#define GEN_PASS_DEF_LOWERTRANSFERSPASS
#define GEN_PASS_DEF_LEGALIZEVECTORSPASS
#include "lanewise/Passes.h.inc"

namespace {

/// Runs the stage that it is named after, or all of them.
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
    auto wants = [&](StringRef stage) {
      return this->getArgument().ends_with(stage) ||
             this->getArgument().ends_with("to-spirv");
    };
    for (const Stage &stage : stages())
      if (wants(stage.name) && failed(runStage(stage, module, *options)))
        return failure();
    return wants("emit") ? emitBinaries(module, *options) : success();
  }
};

struct ImportPass : StagePass<ImportPass, impl::ImportPassBase> {
  using StagePass::StagePass;
};
struct TilePass : StagePass<TilePass, impl::TilePassBase> {
  using StagePass::StagePass;
};
struct OutlinePass : StagePass<OutlinePass, impl::OutlinePassBase> {
  using StagePass::StagePass;
};
struct DistributePass : StagePass<DistributePass, impl::DistributePassBase> {
  using StagePass::StagePass;
};
struct LegalizePass : StagePass<LegalizePass, impl::LegalizePassBase> {
  using StagePass::StagePass;
};
struct EmitPass : StagePass<EmitPass, impl::EmitPassBase> {
  using StagePass::StagePass;
};
struct ToSpirvPass : StagePass<ToSpirvPass, impl::ToSpirvPassBase> {
  using StagePass::StagePass;
};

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
