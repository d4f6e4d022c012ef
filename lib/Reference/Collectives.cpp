// Shuffles and reductions across threads, as loops over the threads' slots.
// Subgroups are runs of consecutive threads.

#include "Reference/Threads.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

using Combiner = function_ref<Value(Value, Value)>;

/// Gives each thread the first operand of the lane that `pick` names, if that
/// and its own lie below the width that `pick` gives too.
void exchange(Workgroup &group, Operation *op, Value active,
              function_ref<std::pair<Value, Value>(Value, Value)> pick) {
  Speller &b = group.b;
  group.forThreads(active, [&](Value thread) {
    Value lane = b.rem(thread, group.subgroupSize);
    auto [from, width] = pick(thread, lane);
    Value valid = b.both(b.less(from, width), b.less(lane, width));
    Value source = b.add(arith::SubIOp::create(b, thread, lane), from);
    source =
        b.select(b.both(valid, b.less(source, group.threads)), source, thread);
    group.set(op->getResult(0), thread, group.get(op->getOperand(0), source));
    if (op->getNumResults() == 2)
      group.set(op->getResult(1), thread, valid);
  });
}

/// Combines the first operands of the active threads that have the same leader.
void reduce(Workgroup &group, Operation *op, Value active,
            function_ref<Value(Value thread)> leaderOf, Combiner combine) {
  Speller &b = group.b;
  Value totals = group.perThread(op->getResult(0).getType());
  Value started = group.perThread(b.getI1Type());
  group.forThreads({}, [&](Value t) { b.store(b.truth(false), started, t); });
  group.forThreads(active, [&](Value thread) {
    Value leader = leaderOf(thread);
    Value own = group.get(op->getOperand(0), thread);
    Value total = b.when(b.load(started, leader), own,
                         [&] { return combine(b.load(totals, leader), own); });
    b.store(total, totals, leader);
    b.store(b.truth(true), started, leader);
  });
  group.forThreads(active, [&](Value thread) {
    group.set(op->getResult(0), thread, b.load(totals, leaderOf(thread)));
  });
}

Value getIndex(Workgroup &group, Value value, Value thread) {
  return group.b.convert(group.get(value, thread), group.b.getIndexType());
}

Value combineBy(Speller &b, gpu::AllReduceOperation kind, Value x, Value y) {
  return vector::makeArithReduction(b, b.getLoc(),
                                    gpu::convertReductionKind(kind), x, y);
}

void emit(Workgroup &group, gpu::ShuffleOp op, Value active) {
  Speller &b = group.b;
  exchange(group, op, active, [&](Value thread, Value lane) {
    Value from = getIndex(group, op.getOffset(), thread);
    if (op.getMode() == gpu::ShuffleMode::XOR)
      from = arith::XOrIOp::create(b, lane, from);
    else if (op.getMode() == gpu::ShuffleMode::UP)
      from = arith::SubIOp::create(b, lane, from);
    else if (op.getMode() == gpu::ShuffleMode::DOWN)
      from = b.add(lane, from);
    return std::pair(from, getIndex(group, op.getWidth(), thread));
  });
}

void emit(Workgroup &group, gpu::RotateOp op, Value active) {
  Speller &b = group.b;
  exchange(group, op, active, [&](Value, Value lane) {
    Value width = b.number(op.getWidth());
    return std::pair(b.rem(b.add(lane, b.number(op.getOffset())), width),
                     width);
  });
}

/// The first thread of a cluster of `size` lanes that lie `stride` apart.
Value clusterStart(Speller &b, Value thread, Value size, Value stride) {
  return arith::SubIOp::create(
      b, thread, b.mul(b.rem(b.div(thread, stride), size), stride));
}

void emit(Workgroup &group, gpu::SubgroupBroadcastOp op, Value active) {
  Speller &b = group.b;
  if (op.getLane())
    return exchange(group, op, active, [&](Value thread, Value) {
      return std::pair(getIndex(group, op.getLane(), thread),
                       group.subgroupSize);
    });
  reduce(
      group, op, active,
      [&](Value t) {
        return clusterStart(b, t, group.subgroupSize, b.number(1));
      },
      [](Value first, Value) { return first; });
}

void emit(Workgroup &group, gpu::SubgroupReduceOp op, Value active) {
  Speller &b = group.b;
  std::optional<uint32_t> cluster = op.getClusterSize();
  Value size = cluster ? b.number(*cluster) : group.subgroupSize;
  Value stride = b.number(op.getClusterStride());
  reduce(
      group, op, active,
      [&](Value t) { return clusterStart(b, t, size, stride); },
      [&](Value x, Value y) { return combineBy(b, op.getOp(), x, y); });
}

void emit(Workgroup &group, gpu::AllReduceOp op, Value active) {
  Speller &b = group.b;
  auto combine = [&](Value x, Value y) {
    if (std::optional<gpu::AllReduceOperation> kind = op.getOp())
      return combineBy(b, *kind, x, y);
    Block &body = op.getBody().front();
    IRMapping values;
    values.map(body.getArguments(), ArrayRef({x, y}));
    for (Operation &inner : body.without_terminator())
      b.clone(inner, values);
    return values.lookup(body.getTerminator()->getOperand(0));
  };
  reduce(group, op, active, [&](Value) { return b.number(0); }, combine);
}

} // namespace

bool isCollective(Operation *op) {
  return isa<gpu::ShuffleOp, gpu::RotateOp, gpu::SubgroupBroadcastOp,
             gpu::SubgroupReduceOp, gpu::AllReduceOp>(op);
}

LogicalResult emitCollective(Workgroup &group, Operation *op, Value active) {
  if (!isCollective(op) ||
      (op->getNumRegions() == 1 && op->getRegion(0).getBlocks().size() > 1))
    return op->emitError() << "cannot run threads that meet inside '"
                           << op->getName() << "' one after another";
  llvm::TypeSwitch<Operation *>(op)
      .Case<gpu::ShuffleOp, gpu::RotateOp, gpu::SubgroupBroadcastOp,
            gpu::SubgroupReduceOp, gpu::AllReduceOp>(
          [&](auto typed) { emit(group, typed, active); });
  return success();
}

} // namespace lanewise::reference
