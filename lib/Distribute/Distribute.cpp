#include "Distribute/Distribute.h"

#include "Analysis/CleanUp.h"
#include "Dialect/Dialect.h"
#include "Distribute/Steps.h"
#include "Schedule/Policy.h"
#include "Vectors/Decompose.h"
#include "Vectors/Lowering.h"
#include "Vectors/Matrices.h"
#include "Vectors/Spill.h"
#include "Vectors/WideSums.h"

using namespace mlir;

namespace lanewise {
namespace {

void setThreads(LaunchedKernel &kernel, int64_t threads) {
  kernel.function.setKnownBlockSize(
      ArrayRef<int32_t>{static_cast<int32_t>(threads), 1, 1});
  for (gpu::LaunchFuncOp launch : kernel.launches) {
    OpBuilder builder(launch);
    launch.getBlockSizeXMutable().assign(
        arith::ConstantIndexOp::create(builder, launch.getLoc(), threads));
  }
}

/// The number of the thread that runs the kernel's entry block.
Index threadNumber(TileProgram &program) {
  const Team &team = program.team;
  auto builder = OpBuilder::atBlockBegin(&program.body());
  Location loc = program.kernel.function.getLoc();
  if (team.threads == 1)
    return 0;
  if (!team.target.has(Feature::Subgroups))
    return Index(gpu::ThreadIdOp::create(builder, loc, gpu::Dimension::x));
  // Lanes need not follow local invocation ids, so threads are named by lane.
  Index thread(
      gpu::LaneIdOp::create(builder, loc, builder.getIndexAttr(team.lanes)));
  if (team.threads > team.lanes)
    thread +=
        Index(gpu::SubgroupIdOp::create(
            builder, loc, builder.getIndexAttr(team.threads / team.lanes))) *
        team.lanes;
  return thread;
}

LogicalResult prepare(TileProgram &program) {
  gpu::GPUFuncOp function = program.kernel.function;
  decomposeVectors(function);
  widenSums(function);
  eraseDeadOps(function);
  allowApproximations(program.body(), program.target());
  return success();
}

LogicalResult stage(TileProgram &program) {
  setThreads(program.kernel, program.team.threads);
  program.schedule.record(program.kernel.function);
  stageFactors(program);
  if (!program.schedule.bounded)
    spillLargeVectors(program.kernel.function, program.team.threads,
                      program.mostInRegisters());
  if (program.team.threads > 1) {
    shareAssertions(program.body());
    isolateScalarEffects(program.body());
  }
  eraseDeadOps(program.kernel.function);
  splitEdges(program);
  eraseDeadOps(program.kernel.function);
  return success();
}

LogicalResult lower(TileProgram &program) {
  gpu::GPUFuncOp function = program.kernel.function;
  program.team.thread = threadNumber(program);
  lowerVectors(function.getBody(), program.team);
  lowerThreadLoops(program.body(), program.team);
  eraseDeadOps(function);
  if (policyOf(program.target()).sinksLoads)
    sinkLoads(function);
  function->removeAttr(tileProgramAttr);
  return success();
}

/// A single thread holds every vector whole, and waits for nobody.
template <void (*...Parts)(TileProgram &)>
LogicalResult forTeams(TileProgram &program) {
  if (program.team.threads > 1)
    (Parts(program), ...);
  return success();
}

void orderAccesses(TileProgram &program) { placeBarriers(program.body()); }

constexpr DistributeStep allSteps[] = {
    {"prepare-tiles", prepare},
    {"stage-factors", stage},
    {"assign-layouts", forTeams<assignLayouts>},
    {"remove-conversions", forTeams<removeConversions, skipFullMasks>},
    {"prefetch", forTeams<prefetch, splitStagedReads>},
    {"allocate", allocateWorkgroupMemory},
    {"place-barriers", forTeams<orderAccesses>},
    {"lower-tiles", lower},
};

TileProgram describe(LaunchedKernel &kernel, const Options &options) {
  const Target &target = options.target;
  KernelSchedule schedule =
      KernelSchedule::of(kernel.function)
          .value_or(KernelSchedule::defaults(target, options.schedule));
  if (schedule.threads == 0)
    schedule.threads =
        chooseThreads(kernel.function, target, schedule.matrices);
  Team team{.threads = schedule.threads, .target = target};
  if (team.threads > 1 && target.has(Feature::Subgroups))
    team.lanes = target.subgroupSize;
  if (!schedule.matrices || team.lanes == 1 || team.threads < team.lanes)
    team.target.matrices.clear();
  return {kernel, schedule, team};
}

} // namespace

int64_t TileProgram::mostInRegisters() const {
  // Matrices hold their results without the addresses and factors of lanes.
  bool hasMatrices = body()
                         .walk([&](vector::ContractionOp op) {
                           return WalkResult(failure(
                               findMatrixShape(*Reduction::of(op), target())));
                         })
                         .wasInterrupted();
  bool holdsMore = hasMatrices || policyOf(target()).spillsCheaply;
  return maxElementsInRegisters(team.threads) * (holdsMore ? 2 : 1);
}

ArrayRef<DistributeStep> distributeSteps() { return allSteps; }

LogicalResult runStep(const DistributeStep &step, ModuleOp module,
                      const Options &options) {
  for (LaunchedKernel &kernel : findKernels(module)) {
    if (!kernel.function->hasAttr(tileProgramAttr))
      continue;
    TileProgram program = describe(kernel, options);
    if (failed(step.run(program)))
      return failure();
    if (failed(verifyAttributes(kernel.function)))
      return emitInternalError(kernel.function.getLoc(), step.name)
             << "its result is not valid";
  }
  return success();
}

LogicalResult runDistribute(ModuleOp module, const Options &options) {
  for (const DistributeStep &step : allSteps) {
    if (failed(runStep(step, module, options)))
      return failure();
    options.observe(step.name, module);
  }
  cleanUp(module);
  return success();
}

} // namespace lanewise
