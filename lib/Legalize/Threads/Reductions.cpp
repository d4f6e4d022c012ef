#include "Legalize/Threads/Reductions.h"

#include "Analysis/Effects.h"
#include "Analysis/Fold.h"
#include "Dialect/Dialect.h"
#include "Vectors/LaneReduction.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise {
namespace {

/// `size` lanes that lie `stride` apart. Both are powers of two.
struct Cluster {
  int64_t size, stride;
};

/// None for a reduction that has a body instead.
std::optional<vector::CombiningKind> kindOf(Operation *reduction) {
  auto all = dyn_cast<gpu::AllReduceOp>(reduction);
  std::optional<gpu::AllReduceOperation> kind =
      all ? all.getOp() : cast<gpu::SubgroupReduceOp>(reduction).getOp();
  return kind ? std::optional(gpu::convertReductionKind(*kind)) : std::nullopt;
}

Value combine(LaneBuilder &builder, Operation *reduction, Value a, Value b) {
  if (std::optional<vector::CombiningKind> kind = kindOf(reduction))
    return lanewise::combine(builder, builder.getLoc(), *kind, a, b);
  Block &body = reduction->getRegion(0).front();
  IRMapping mapping;
  mapping.map(body.getArguments(), ValueRange({a, b}));
  for (Operation &op : body.without_terminator())
    builder.clone(op, mapping);
  return mapping.lookup(body.getTerminator()->getOperand(0));
}

/// Needs every lane, since each passes on what others gave it.
Value reduceByButterfly(LaneBuilder &builder, Operation *op, Cluster cluster) {
  Value value = op->getOperand(0);
  if (std::optional<vector::CombiningKind> kind = kindOf(op);
      kind && builder.geometry.reducesLanes && cluster.stride == 1 &&
      canReduceLanes(value.getType(), cluster.size))
    return reduceLanes(builder, builder.getLoc(), *kind, value, cluster.size);
  for (int64_t bit = 1; bit < cluster.size; bit *= 2)
    value = combine(builder, op, value,
                    builder.shuffle(value, builder.word(bit * cluster.stride),
                                    gpu::ShuffleMode::XOR));
  return value;
}

/// Each lane reads the lanes that are present, all in the same order.
Value reduceActiveLanes(LaneBuilder &builder, Operation *op, Cluster cluster) {
  Value value = op->getOperand(0);
  Value active =
      ActiveLanesOp::create(builder, VectorType::get(4, builder.getI32Type()));
  Value lane = builder.asWord(builder.laneId());
  Value first = arith::AndIOp::create(
      builder, lane, builder.word(~((cluster.size - 1) * cluster.stride)));
  Value total = value, started = arith::ConstantIntOp::create(builder, 0, 1);
  for (int64_t i = 0; i < cluster.size; ++i) {
    Value source =
        arith::AddIOp::create(builder, first, builder.word(i * cluster.stride));
    Value next = builder.shuffle(value, source, gpu::ShuffleMode::IDX);
    next = createFolded<arith::SelectOp>(
        builder, started, combine(builder, op, total, next), next);
    Value present = builder.isActive(active, source);
    total = arith::SelectOp::create(builder, present, next, total);
    started = createFolded<arith::OrIOp>(builder, started, present);
  }
  return total;
}

bool runsInAllLanes(gpu::SubgroupReduceOp op) {
  Operation *parent = op->getParentOp();
  auto isConstant = [](Value value) {
    return matchPattern(value, m_Constant());
  };
  while (isa<scf::ForOp>(parent) &&
         llvm::all_of(parent->getOperands().take_front(3), isConstant))
    parent = parent->getParentOp();
  return op.getUniform() || isa<gpu::GPUFuncOp>(parent);
}

Value reduceSubgroup(LaneBuilder &builder, gpu::SubgroupReduceOp op) {
  const Geometry &geometry = builder.geometry;
  Cluster cluster = {op.getClusterSize().value_or(geometry.lanes),
                     op.getClusterStride()};
  bool whole = geometry.threads % (cluster.size * cluster.stride) == 0;
  if (cluster.size == 1 || (whole && runsInAllLanes(op)))
    return reduceByButterfly(builder, op, cluster);
  return reduceActiveLanes(builder, op, cluster);
}

/// The most neighbouring lanes that can always be reduced by shuffles.
int64_t widestCluster(const Geometry &geometry) {
  return std::gcd(geometry.threads, geometry.lanes);
}

/// Clusters reduce by shuffles, and their totals by a tree in `scratch`.
Value reduceWorkgroup(LaneBuilder &builder, gpu::AllReduceOp op,
                      Value &scratch) {
  int64_t cluster = widestCluster(builder.geometry);
  int64_t count = builder.geometry.threads / cluster;
  Value value = reduceByButterfly(builder, op, {cluster, 1});
  if (count == 1) // A region need not commute, so lanes may disagree.
    return op.getOp()
               ? value
               : builder.shuffle(value, builder.word(0), gpu::ShuffleMode::IDX);

  if (!scratch) {
    auto kernel = op->getParentOfType<gpu::GPUFuncOp>();
    LaneBuilder entry(&kernel.front().front(), builder.geometry);
    scratch = memref::AllocaOp::create(
        entry, inWorkgroupMemory(MemRefType::get(count, op.getType())));
  }
  Value thread = builder.threadNumber(), size = builder.index(cluster);
  Value place = createFolded<arith::RemUIOp>(builder, thread, size);
  builder.when(builder.isBelow(place, builder.index(1)), [&] {
    memref::StoreOp::create(
        builder, value, scratch,
        createFolded<arith::DivUIOp>(builder, thread, size));
  });
  gpu::BarrierOp::create(builder);
  while (count > 1) {
    int64_t kept = llvm::divideCeilSigned(count, 2);
    builder.when(builder.isBelow(thread, builder.index(count - kept)), [&] {
      Value partner =
          arith::AddIOp::create(builder, thread, builder.index(kept));
      Value mine = memref::LoadOp::create(builder, scratch, thread);
      Value theirs = memref::LoadOp::create(builder, scratch, partner);
      memref::StoreOp::create(builder, combine(builder, op, mine, theirs),
                              scratch, thread);
    });
    gpu::BarrierOp::create(builder);
    count = kept;
  }
  Value total = memref::LoadOp::create(builder, scratch, builder.index(0));
  // The next reduction writes to the same memory.
  gpu::BarrierOp::create(builder);
  return total;
}

} // namespace

void lowerReductions(gpu::GPUFuncOp kernel, const Geometry &geometry) {
  DenseMap<Type, Value> scratch;
  kernel.walk([&](Operation *op) {
    if (!isa<gpu::SubgroupReduceOp, gpu::AllReduceOp>(op))
      return;
    LaneBuilder builder(op, geometry);
    auto all = dyn_cast<gpu::AllReduceOp>(op);
    op->getResult(0).replaceAllUsesWith(
        all ? reduceWorkgroup(builder, all, scratch[all.getType()])
            : reduceSubgroup(builder, cast<gpu::SubgroupReduceOp>(op)));
    op->erase();
  });
}

} // namespace lanewise
