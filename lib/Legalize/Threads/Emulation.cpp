// An emulated subgroup is a run of consecutive threads, as a real one is. What
// its lanes do together goes through workgroup memory, between barriers, unless
// the device's own subgroups can do it.

#include "Legalize/Threads/Emulation.h"

#include "Analysis/CleanUp.h"
#include "Analysis/Effects.h"
#include "Analysis/Fold.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Legalize/Threads/Convergence.h"
#include "Legalize/Threads/Matrices.h"
#include "Legalize/Threads/Reductions.h"
#include "Vectors/Allocations.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {
namespace {

template <typename... Ops>
SmallVector<Operation *> collect(gpu::GPUFuncOp kernel) {
  SmallVector<Operation *> ops;
  kernel.walk([&](Operation *op) {
    if (isa<Ops...>(op))
      ops.push_back(op);
  });
  return ops;
}

/// Where a subgroup consists of several real ones, each of those can hold all
/// of a matrix, unless the program counts on how many elements a lane has.
bool canRepeatMatrices(gpu::GPUFuncOp kernel, const Geometry &wanted,
                       const Geometry &actual) {
  return wanted.lanes > actual.lanes && wanted.hasFullSubgroups() &&
         (collect<ExtractElementOp, InsertElementOp>(kernel).empty());
}

/// Neighbouring stores share a branch, so that they can be rolled together.
void storeMatricesOnce(gpu::GPUFuncOp kernel, const Geometry &wanted,
                       const Geometry &actual) {
  SmallVector<Operation *> run;
  for (Operation *store : collect<WriteMatrixOp>(kernel)) {
    run.push_back(store);
    Operation *next = store->getNextNode();
    while (next && isMemoryEffectFree(next))
      next = next->getNextNode();
    if (isa_and_nonnull<WriteMatrixOp>(next))
      continue;
    LaneBuilder builder(store, wanted);
    builder.when(builder.isBelow(builder.laneId(), builder.index(actual.lanes)),
                 [&] {
                   for (Operation *op : std::exchange(run, {}))
                     op->moveBefore(&*builder.getInsertionPoint());
                 });
  }
}

Value emulateBallot(LaneBuilder &builder, Value active) {
  const Geometry &geometry = builder.geometry;
  Value own = arith::ExtUIOp::create(builder, builder.getI32Type(), active);
  Value first = builder.scaleAndAdd(builder.subgroupId(), geometry.lanes,
                                    builder.index(0));
  SmallVector<Value, 4> words(4, builder.word(0));
  for (int64_t lane = 0; lane < std::min(geometry.lanes, geometry.threads);
       ++lane) {
    Value bit = builder.shuffle(own, builder.word(lane), gpu::ShuffleMode::IDX);
    bit = arith::ShLIOp::create(builder, bit, builder.word(lane % 32));
    bit = arith::SelectOp::create(
        builder, builder.isBelow(first, builder.index(geometry.threads - lane)),
        bit, builder.word(0));
    words[lane / 32] = arith::OrIOp::create(builder, words[lane / 32], bit);
  }
  return vector::FromElementsOp::create(
      builder, VectorType::get(4, builder.getI32Type()), words);
}

/// Shuffles of one block that share a pair of barriers, since drivers take long
/// to compile each. Every value that they move has a row of memory.
struct Batch {
  static constexpr size_t maxRows = 8;

  bool tryAdd(gpu::ShuffleOp op) {
    if (!shuffles.empty() &&
        (op->getBlock() != shuffles.front().first->getBlock() ||
         (rows.size() == maxRows && !rows.contains(op.getValue())) ||
         !hoist(op.getValue())))
      return false;
    auto row = rows.try_emplace(op.getValue(), rows.size()).first;
    shuffles.emplace_back(op, row->second);
    return true;
  }

  /// Tries to compute `value` before the first shuffle.
  bool hoist(Value value) {
    Operation *op = value.getDefiningOp(), *first = shuffles.front().first;
    if (!op || op->getBlock() != first->getBlock() ||
        op->isBeforeInBlock(first))
      return true;
    if (isa<gpu::ShuffleOp>(op) || op->getNumRegions() > 0 ||
        !isMemoryEffectFree(op) ||
        !llvm::all_of(op->getOperands(), [&](Value v) { return hoist(v); }))
      return false;
    op->moveBefore(first);
    return true;
  }

  void emit(Value memory, const Geometry &geometry) {
    LaneBuilder writer(shuffles.front().first, geometry);
    Value thread = writer.threadNumber();
    gpu::BarrierOp::create(writer);
    for (int64_t written = 0; auto [op, row] : shuffles)
      if (row == written)
        memref::StoreOp::create(writer, op.getValue(), memory,
                                ValueRange{writer.index(written++), thread});
    gpu::BarrierOp::create(writer);
    for (auto [op, row] : shuffles) {
      LaneBuilder builder(op, geometry);
      Value own = builder.laneId();
      Value source = arith::IndexCastUIOp::create(
          builder, builder.getIndexType(),
          arith::AndIOp::create(builder, op.getOffset(),
                                builder.word(geometry.lanes - 1)));
      if (op.getMode() == gpu::ShuffleMode::XOR)
        source = arith::XOrIOp::create(builder, own, source);
      source =
          builder.scaleAndAdd(builder.subgroupId(), geometry.lanes, source);
      op.getShuffleResult().replaceAllUsesWith(memref::LoadOp::create(
          builder, memory, ValueRange{builder.index(row), source}));
      op.erase();
    }
  }

  SmallVector<std::pair<gpu::ShuffleOp, int64_t>> shuffles;
  DenseMap<Value, int64_t> rows;
};

void shuffleThroughMemory(gpu::GPUFuncOp kernel, ArrayRef<Operation *> shuffles,
                          const Geometry &geometry) {
  SmallVector<Batch, 0> batches(1);
  int64_t rows = 0;
  for (Operation *op : shuffles) {
    while (!batches.back().tryAdd(cast<gpu::ShuffleOp>(op)))
      batches.emplace_back();
    rows = std::max<int64_t>(rows, batches.back().rows.size());
  }
  if (rows == 0)
    return;
  LaneBuilder entry(&kernel.front().front(), geometry);
  Value memory = memref::AllocaOp::create(
      entry,
      inWorkgroupMemory(MemRefType::get(
          {rows, geometry.subgroups() * geometry.lanes}, entry.getI32Type())));
  for (Batch &batch : batches)
    batch.emit(memory, geometry);
}

void deriveIdsFromThreads(gpu::GPUFuncOp kernel, const Geometry &geometry) {
  for (Operation *id : collect<gpu::LaneIdOp, gpu::SubgroupIdOp>(kernel)) {
    LaneBuilder builder(id, geometry);
    Value thread = builder.threadNumber();
    Value lanes = builder.index(geometry.lanes);
    id->getResult(0).replaceAllUsesWith(
        isa<gpu::LaneIdOp>(id)
            ? createFolded<arith::RemUIOp>(builder, thread, lanes)
            : createFolded<arith::DivUIOp>(builder, thread, lanes));
    id->erase();
  }
}

} // namespace

Target fitToDevice(Target &profile, const Target &device) {
  auto lacks = [&](Feature feature) { return !device.has(feature); };
  std::erase_if(profile.features, [&](Feature feature) {
    return lacks(feature) &&
           !llvm::is_contained({Feature::Subgroups, Feature::CooperativeMatrix,
                                Feature::BFloat16Matrices,
                                Feature::CooperativeMatrix2},
                               feature);
  });
  if (profile.subgroupSize != device.subgroupSize)
    profile.features.erase(Feature::SubgroupArithmetic);
  // Precision has no bearing on the layouts and barriers under test.
  for (Feature feature : {Feature::Float64, Feature::PreserveFloat64})
    if (device.has(feature))
      profile.features.insert(feature);
  for (int64_t Target::*limit :
       {&Target::maxWorkgroupsPerAxis, &Target::maxBuffers,
        &Target::maxBufferBytes, &Target::pushConstantBytes,
        &Target::maxAllocationBytes})
    profile.*limit = std::min(profile.*limit, device.*limit);
  profile.adoptFaultsOf(device);

  Target standIn = profile;
  std::erase_if(standIn.features, lacks);
  standIn.maxWorkgroupSize = device.maxWorkgroupSize;
  standIn.hardware.exp2TakesInfinity = device.hardware.exp2TakesInfinity;
  standIn.workgroupBytes = device.workgroupBytes;
  standIn.subgroupSize =
      standIn.has(Feature::Subgroups) ? device.subgroupSize : 1;
  standIn.matrices = device.matrices;
  if (!standIn.has(Feature::CooperativeMatrix) ||
      !standIn.has(Feature::Float16))
    standIn.matrices.clear();
  std::erase_if(standIn.matrices, [&](const MatrixShape &shape) {
    return shape.input == "bf16" && !standIn.has(Feature::BFloat16Matrices);
  });
  return standIn;
}

void emulateSubgroups(gpu::GPUFuncOp kernel, const Geometry &wanted,
                      const Geometry &actual) {
  if (canRepeatMatrices(kernel, wanted, actual))
    storeMatricesOnce(kernel, wanted, actual);
  else
    lowerMatrices(kernel, wanted, Target(), /*rolled=*/true);
  eraseDeadOps(kernel);

  auto isNative = [&](Operation *op) {
    auto shuffle = dyn_cast<gpu::ShuffleOp>(op);
    return shuffle && shuffle.getMode() == gpu::ShuffleMode::XOR &&
           static_cast<uint64_t>(
               getConstantIntValue(shuffle.getOffset()).value_or(-1)) <
               static_cast<uint64_t>(std::min(wanted.lanes, actual.lanes));
  };
  SmallVector<Operation *> joint =
      collect<gpu::ShuffleOp, ActiveLanesOp>(kernel);
  llvm::erase_if(joint, isNative);
  ThreadMasks masks = convergeAt(kernel, joint);
  for (Operation *op : collect<ActiveLanesOp>(kernel)) {
    LaneBuilder builder(op, wanted);
    op->getResult(0).replaceAllUsesWith(emulateBallot(builder, masks[op]));
    op->erase();
  }
  SmallVector<Operation *> shuffles = collect<gpu::ShuffleOp>(kernel);
  llvm::erase_if(shuffles, isNative);
  shuffleThroughMemory(kernel, shuffles, wanted);
  deriveIdsFromThreads(kernel, wanted);
}

void widenSubgroupBarriers(gpu::GPUFuncOp kernel, const Geometry &wanted,
                           const Geometry &actual) {
  if (wanted.lanes == actual.lanes && collect<gpu::BarrierOp>(kernel).empty())
    return;
  SmallVector<Operation *> barriers = collect<SubgroupBarrierOp>(kernel);
  convergeAt(kernel, barriers);
  for (Operation *op : barriers) {
    LaneBuilder builder(op, actual);
    gpu::BarrierOp::create(builder);
    op->erase();
  }
  lowerReductions(kernel, actual);
}

LogicalResult emulateWorkgroupMemory(LaunchedKernel &kernel, int64_t budget) {
  SmallVector<Operation *> moved;
  for (Operation *op :
       collect<memref::AllocOp, memref::AllocaOp>(kernel.function)) {
    Value memory = op->getResult(0);
    auto type = cast<MemRefType>(memory.getType());
    if (!inWorkgroupMemory(memory) || !type.hasStaticShape())
      continue;
    int64_t bytes = llvm::alignToPowerOf2(
        type.getNumElements() * storageBytes(type.getElementType()), 16);
    if (bytes <= budget) {
      budget -= bytes;
      continue;
    }
    OpBuilder builder(op->getNextNode());
    memory.setType(MemRefType(MemRefType::Builder(type).setMemorySpace({})));
    auto view =
        memref::MemorySpaceCastOp::create(builder, op->getLoc(), type, memory);
    memory.replaceAllUsesExcept(view, view);
    moved.push_back(op);
  }
  if (!moved.empty())
    kernel.function.walk(
        [](gpu::BarrierOp op) { op->removeAttr(workgroupOnlyAttr); });
  return placeAllocations(kernel, moved, Owner::Workgroup, 0);
}

} // namespace lanewise
