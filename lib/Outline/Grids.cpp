// Every grid is numbered in one line and folded to fit the device's axes.

#include "Analysis/Iterations.h"
#include "Outline/Partition.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Leaves the builder inside the guard, and returns this workgroup's number.
Index enterGrid(IndexBuilder &index, Index count, const Target &target,
                Dispatch &dispatch) {
  OpBuilder &builder = index.builder;
  constexpr int64_t mostWorkgroups = int64_t{1} << 30;
  if (Predicate fits = index.inRange(count, mostWorkgroups + 1);
      !fits.isTrue()) {
    cf::AssertOp::create(
        builder, index.loc, index.emit(fits),
        "a kernel has more than 2^30 workgroups; use larger tiles");
    count = index.max(index.min(count, mostWorkgroups), 0);
  }
  int64_t limit = target.maxWorkgroupsPerAxis;
  bool oneRow = index.facts(count).max <= limit;
  Index rows = oneRow ? 1 : index.max(index.ceilDiv(count, limit), 1);
  Index columns = oneRow ? count : index.min(index.ceilDiv(count, rows), limit);
  dispatch.groupsX = index.emit(columns);
  dispatch.groupsY = index.emit(rows);
  auto id = [&](gpu::Dimension axis, const Index &size) {
    int64_t bound = std::max<int64_t>(index.facts(size).max, 1);
    return index.of(OpFoldResult(gpu::BlockIdOp::create(
        builder, index.loc, axis, builder.getIndexAttr(bound))));
  };
  Index number = id(gpu::Dimension::x, columns);
  if (!oneRow)
    number += index.mul(id(gpu::Dimension::y, rows), columns);
  auto guard =
      scf::IfOp::create(builder, index.loc,
                        index.emit(oneRow ? true : index.less(number, count)));
  dispatch.ops = {guard};
  builder.setInsertionPointToStart(guard.thenBlock());
  return number;
}

void expandLaunch(IndexBuilder &index, gpu::LaunchOp launch,
                  const Target &target, Dispatch &dispatch) {
  OpBuilder &builder = index.builder;
  auto axes = [](gpu::KernelDim3 dims) {
    return std::array{dims.x, dims.y, dims.z};
  };
  Indices groups, threads = index.of(axes(launch.getBlockSizeOperandValues()));
  for (const Index &size : index.of(axes(launch.getGridSizeOperandValues())))
    groups.push_back(index.max(size, 0));
  Index number =
      enterGrid(index, index.mul(index.mul(groups[0], groups[1]), groups[2]),
                target, dispatch);
  Indices group =
      boundedCoordinates(index, number, {groups[2], groups[1], groups[0]});
  std::reverse(group.begin(), group.end());
  Indices thread;
  dispatch.threads.emplace();
  for (unsigned axis = 0; axis < 3; ++axis) {
    (*dispatch.threads)[axis] = static_cast<int32_t>(threads[axis].constant());
    thread.emplace_back(gpu::ThreadIdOp::create(
        builder, index.loc, static_cast<gpu::Dimension>(axis)));
  }
  auto replace = [&](Value query, const Index &answer) {
    if (!query.use_empty())
      query.replaceAllUsesWith(index.emit(answer));
  };
  for (unsigned axis = 0; axis < 3; ++axis) {
    replace(axes(launch.getBlockIds())[axis], group[axis]);
    replace(axes(launch.getThreadIds())[axis], thread[axis]);
    replace(axes(launch.getGridSize())[axis], groups[axis]);
    replace(axes(launch.getBlockSize())[axis], threads[axis]);
  }
  launch.walk([&](Operation *op) {
    auto axis = [](auto query) {
      return static_cast<unsigned>(query.getDimension());
    };
    TypeSwitch<Operation *>(op)
        .Case([&](gpu::BlockIdOp id) { replace(id, group[axis(id)]); })
        .Case([&](gpu::GridDimOp size) { replace(size, groups[axis(size)]); })
        .Case([&](gpu::BlockDimOp size) { replace(size, threads[axis(size)]); })
        .Case([&](gpu::GlobalIdOp id) {
          replace(id, index.mul(group[axis(id)], threads[axis(id)]) +
                          thread[axis(id)]);
        });
  });
  Block &body = launch.getBody().front();
  body.getTerminator()->erase();
  builder.getInsertionBlock()->getOperations().splice(
      builder.getInsertionPoint(), body.getOperations());
  launch.erase();
}

} // namespace

Dispatch expandGrid(Operation *op, const Target &target) {
  OpBuilder builder(op);
  FactCache facts;
  IndexBuilder index(builder, op->getLoc(), facts);
  Dispatch dispatch{.schedule = KernelSchedule::of(op)};
  if (auto launch = dyn_cast<gpu::LaunchOp>(op)) {
    expandLaunch(index, launch, target, dispatch);
    return dispatch;
  }
  Iterations iterations(index, cast<LoopLikeOpInterface>(op));
  iterations.inlineAs(index,
                      enterGrid(index, iterations.count(), target, dispatch));
  return dispatch;
}

} // namespace lanewise
