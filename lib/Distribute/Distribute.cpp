#include "Distribute/Distribute.h"

#include "Analysis/CleanUp.h"
#include "Dialect/Dialect.h"
#include "Explain/Explainer.h"
#include "Vectors/Decompose.h"
#include "Vectors/Lowering.h"
#include "Vectors/Spill.h"
#include "Vectors/WideSums.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Enough for each to have a native vector of the largest tile, or an iteration
/// of the longest thread loop.
int64_t chooseThreads(gpu::GPUFuncOp kernel, const Target &target) {
  int64_t wanted = 1;
  bool hasVectors = false;
  FactCache facts;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ParallelOp>(op)) {
      wanted = std::max(wanted, facts.of(loop.getUpperBound().front()).max);
      return WalkResult::skip();
    }
    for (Type type : op->getResultTypes())
      if (auto vector = dyn_cast<VectorType>(type)) {
        hasVectors |= vector.getNumElements() > 1;
        wanted = std::max(wanted, vector.getNumElements() / 4);
      }
    return WalkResult::advance();
  });
  if (wanted == 1 && !hasVectors)
    return 1;
  int64_t most = std::max(usualThreads(target), target.subgroupSize);
  return std::clamp<int64_t>(llvm::PowerOf2Ceil(std::min(wanted, most)),
                             std::max<int64_t>(target.subgroupSize, 2), most);
}

void setThreads(LaunchedKernel &kernel, int64_t threads) {
  kernel.function.setKnownBlockSize(
      ArrayRef<int32_t>{static_cast<int32_t>(threads), 1, 1});
  for (gpu::LaunchFuncOp launch : kernel.launches) {
    OpBuilder builder(launch);
    launch.getBlockSizeXMutable().assign(
        arith::ConstantIndexOp::create(builder, launch.getLoc(), threads));
  }
}

Team formTeam(LaunchedKernel &kernel, const KernelSchedule &schedule,
              const Target &target) {
  Team team{.threads = schedule.threads,
            .cheapUniformLoads = target.hardware.loadsLaneByLane()};
  auto builder = OpBuilder::atBlockBegin(&kernel.body());
  Location loc = kernel.function.getLoc();
  if (team.threads == 1)
    return team;
  if (!target.has(Feature::Subgroups)) {
    team.thread =
        Index(gpu::ThreadIdOp::create(builder, loc, gpu::Dimension::x));
    return team;
  }
  // Lanes need not follow local invocation ids, so threads are named by lane.
  team.lanes = target.subgroupSize;
  team.thread = Index(
      gpu::LaneIdOp::create(builder, loc, builder.getIndexAttr(team.lanes)));
  if (team.threads > team.lanes)
    team.thread +=
        Index(gpu::SubgroupIdOp::create(
            builder, loc, builder.getIndexAttr(team.threads / team.lanes))) *
        team.lanes;
  if (schedule.matrices)
    team.matrices = target.matrices;
  return team;
}

LogicalResult distribute(LaunchedKernel &kernel, const Options &options) {
  const Target &target = options.target;
  Block &body = kernel.body();
  KernelSchedule schedule =
      KernelSchedule::of(kernel.function)
          .value_or(KernelSchedule::defaults(target, options.schedule));
  if (schedule.threads == 0)
    schedule.threads = chooseThreads(kernel.function, target);
  setThreads(kernel, schedule.threads);
  int64_t reserve = exchangeReserve(schedule.threads);

  decomposeVectors(kernel.function);
  widenSums(kernel.function);
  stageFactors(body, schedule, target, target.workgroupBytes - reserve);
  if (!schedule.bounded)
    spillLargeVectors(kernel.function, schedule.threads);
  if (schedule.threads > 1)
    isolateScalarEffects(body);
  FailureOr<int64_t> spare = placeAllocations(kernel, Owner::Workgroup,
                                              target.workgroupBytes - reserve);
  if (failed(spare))
    return failure();
  schedule.masksEveryTile ? dropNeedlessChecks(body) : splitEdges(body);
  eraseDeadOps(kernel.function);
  if (schedule.threads > 1)
    placeBarriers(body);

  Team team = formTeam(kernel, schedule, target);
  team.exchangeBytes = *spare + reserve;
  lowerVectors(kernel.function.getBody(), team,
               options.explainer
                   ? options.explainer->watch(kernel.function, schedule, team)
                   : nullptr);
  // lavapipe is faster with all loads ahead of the arithmetic.
  if (!team.cheapUniformLoads)
    sinkLoads(kernel.function);
  lowerThreadLoops(body, team);
  kernel.function->removeAttr(tileProgramAttr);
  return success();
}

} // namespace

LogicalResult runDistribute(ModuleOp module, const Options &options) {
  for (LaunchedKernel &kernel : findKernels(module))
    if (kernel.function->hasAttr(tileProgramAttr) &&
        failed(distribute(kernel, options)))
      return failure();
  cleanUp(module);
  return success();
}

} // namespace lanewise
