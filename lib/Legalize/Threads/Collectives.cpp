#include "Legalize/Threads/Collectives.h"

#include "Analysis/Index.h"
#include "Dialect/Dialect.h"
#include "Legalize/Threads/Emulation.h"
#include "Legalize/Threads/Matrices.h"
#include "Legalize/Threads/Reductions.h"
#include "Vectors/SubgroupLimits.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

using Results = SmallVector<Value, 2>;

Results lowerShuffle(LaneBuilder &builder, gpu::ShuffleOp op) {
  using enum gpu::ShuffleMode;
  Value lane = builder.asWord(builder.laneId()), offset = op.getOffset();
  Value source = offset;
  if (op.getMode() == XOR)
    source = arith::XOrIOp::create(builder, lane, offset);
  else if (op.getMode() == DOWN)
    source = arith::AddIOp::create(builder, lane, offset);
  else if (op.getMode() == UP)
    source = arith::SubIOp::create(builder, lane, offset);
  Value valid = builder.isBelow(arith::MaxUIOp::create(builder, lane, source),
                                op.getWidth());
  if (op.getMode() == XOR || op.getMode() == IDX)
    return {builder.shuffle(op.getValue(), offset, op.getMode()), valid};
  source = arith::SelectOp::create(builder, valid, source, lane);
  return {builder.shuffle(op.getValue(), source, IDX), valid};
}

Results lowerRotate(LaneBuilder &builder, gpu::RotateOp op) {
  int64_t width = op.getWidth();
  Value lane = builder.asWord(builder.laneId());
  Value moved =
      arith::AddIOp::create(builder, lane, builder.word(op.getOffset()));
  Value within = arith::AndIOp::create(builder, moved, builder.word(width - 1));
  Value start = arith::AndIOp::create(builder, lane, builder.word(-width));
  return {builder.shuffle(op.getValue(),
                          arith::OrIOp::create(builder, start, within),
                          gpu::ShuffleMode::IDX),
          builder.isBelow(lane, builder.word(width))};
}

Value firstActiveLane(LaneBuilder &builder) {
  Value first = builder.word(builder.geometry.lanes - 1);
  if (builder.geometry.lanes == 1)
    return first;
  Value active =
      ActiveLanesOp::create(builder, VectorType::get(4, builder.getI32Type()));
  for (int64_t i = (builder.geometry.lanes - 1) / 32; i >= 0; --i) {
    Value bits = vector::ExtractOp::create(builder, active, i);
    Value lowest = math::CountTrailingZerosOp::create(builder, bits);
    Value lane = arith::AddIOp::create(builder, lowest, builder.word(32 * i));
    first = arith::SelectOp::create(
        builder, builder.isBelow(lowest, builder.word(32)), lane, first);
  }
  return first;
}

/// Nothing for an op that stays.
Results lower(LaneBuilder &builder, Operation *op) {
  const Geometry &geometry = builder.geometry;
  auto extent = [&](auto op) {
    return geometry.block[llvm::to_underlying(op.getDimension())];
  };
  return TypeSwitch<Operation *, Results>(op)
      .Case([&](gpu::BlockDimOp op) {
        return Results{builder.index(extent(op))};
      })
      .Case([&](gpu::SubgroupSizeOp) {
        return Results{builder.index(geometry.lanes)};
      })
      .Case([&](gpu::NumSubgroupsOp) {
        return Results{builder.index(geometry.subgroups())};
      })
      .Case([&](gpu::LaneIdOp) { return Results{builder.laneId()}; })
      .Case([&](gpu::SubgroupIdOp) { return Results{builder.subgroupId()}; })
      .Case([&](gpu::GlobalIdOp op) {
        Value block = gpu::BlockIdOp::create(builder, op.getDimension());
        Value thread = gpu::ThreadIdOp::create(builder, op.getDimension());
        return Results{builder.scaleAndAdd(block, extent(op), thread)};
      })
      .Case([&](gpu::ShuffleOp op) { return lowerShuffle(builder, op); })
      .Case([&](gpu::RotateOp op) { return lowerRotate(builder, op); })
      .Case([&](gpu::SubgroupBroadcastOp op) {
        Value lane =
            op.getLane() ? Value(op.getLane()) : firstActiveLane(builder);
        return Results{
            builder.shuffle(op.getSrc(), lane, gpu::ShuffleMode::IDX)};
      })
      .Default(Results());
}

bool usesSubgroups(gpu::GPUFuncOp kernel) {
  return kernel
      .walk([](Operation *op) {
        bool uses = isa<gpu::LaneIdOp, gpu::SubgroupIdOp, gpu::ShuffleOp,
                        SubgroupBarrierOp, ReduceLanesOp, WriteMatrixOp,
                        ExtractElementOp>(op);
        return uses && !isOpTriviallyDead(op) ? WalkResult::interrupt()
                                              : WalkResult::advance();
      })
      .wasInterrupted();
}

/// MLIR programs expect consecutive threads to be consecutive lanes. Vulkan
/// does not promise that, and makes subgroups full only along x. So the
/// workgroup becomes one row, and thread ids come from lane ids.
void numberThreadsByLane(gpu::GPUFuncOp kernel, const Geometry &geometry) {
  SmallVector<gpu::ThreadIdOp> ids;
  kernel.walk([&](gpu::ThreadIdOp id) { ids.push_back(id); });
  kernel.setKnownBlockSize(
      ArrayRef<int32_t>{static_cast<int32_t>(geometry.threads), 1, 1});
  if (ids.empty())
    return;

  LaneBuilder builder(&kernel.front().front(), geometry);
  Value number;
  if (geometry.hasFullSubgroups()) {
    Value subgroup = builder.subgroupId();
    number = builder.scaleAndAdd(subgroup, geometry.lanes, builder.laneId());
  } else {
    number = gpu::ThreadIdOp::create(builder, gpu::Dimension::x);
  }
  FactCache facts;
  IndexBuilder index(builder, kernel.getLoc(), facts);
  const auto &[x, y, z] = geometry.block;
  SmallVector<Value> zyx = index.emitAll(
      index.delinearize(index.of(OpFoldResult(number)), {z, y, x}));
  for (gpu::ThreadIdOp id : ids) {
    id.replaceAllUsesWith(zyx[2 - llvm::to_underlying(id.getDimension())]);
    id.erase();
  }
}

} // namespace

LogicalResult lowerCollectives(gpu::GPUFuncOp kernel, const Target &target,
                               const std::optional<Target> &standIn) {
  if (failed(checkCollectives(kernel, target)) ||
      failed(adoptGpuMatrices(kernel)))
    return failure();
  Geometry geometry(kernel, target);
  kernel.walk([&](Operation *op) {
    LaneBuilder builder(op, geometry);
    if (Results results = lower(builder, op); !results.empty()) {
      op->replaceAllUsesWith(results);
      op->erase();
    }
  });
  lowerReductions(kernel, geometry);
  const Target &machine = standIn ? *standIn : target;
  Geometry actual(kernel, machine);
  if (actual.lanes != geometry.lanes)
    emulateSubgroups(kernel, geometry, actual);
  lowerMatrices(kernel, actual, machine, standIn.has_value());
  widenSubgroupBarriers(kernel, geometry, actual);
  if (actual.lanes > 1 && actual.threads <= machine.maxWorkgroupSize[0] &&
      usesSubgroups(kernel))
    numberThreadsByLane(kernel, actual);
  return success();
}

} // namespace lanewise
