#include "Tile/Fusion/Legality.h"

#include "Analysis/Effects.h"
#include "Analysis/Facts.h"
#include "Analysis/Levels.h"
#include "Analysis/Polynomial.h"
#include "Analysis/View.h"
#include "Schedule/Policy.h"
#include "Tile/Fusion/Inlining.h"
#include "Tile/Fusion/Scores.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Past these, a kernel takes long to compile and saves little more.
constexpr int64_t mostOps = 400;
constexpr size_t mostLoads = 24, mostSums = 4, mostBranches = 4;
/// Copying this much takes about as long as a dispatch.
constexpr double cheapPackingBytes = 1 << 20;

constexpr StringRef sumsClash = "no one tiling suits the reductions of both";

/// Whether each iteration reads, of what the nest writes, only its own element.
bool keepsOrder(const Nest &nest) {
  auto isSame = [](Value a, Value b) {
    return a == b || Polynomial::of(a) == Polynomial::of(b);
  };
  for (memref::StoreOp store : nest.stores)
    for (memref::LoadOp load : nest.loads)
      if (bufferOf(load.getMemRef()) == bufferOf(store.getMemRef()) &&
          (load.getMemRef() != store.getMemRef() || nest.loopsLeftOut(store) ||
           !llvm::all_of_zip(load.getIndices(), store.getIndices(), isSame)))
        return false;
  return true;
}

/// Whether one schedule suits all the reductions, and computes each of them
/// once.
bool sumsFit(const Nest &nest) {
  SmallVector<const ReductionLoop *, 2> main = nest.mainReductions();
  if (main.empty())
    return true;
  const ReductionLoop &first = *main.front();
  bool isWhole = nest.mostIterations(nest.parallel() & ~first.outer) <= 1;
  if (chainOf(nest))
    return true;
  if (first.isOnline())
    return isWhole && main.size() == 1 && first.endsInDotProduct() &&
           (nest.reductions.size() == 1 ||
            (nest.reductions.size() == 2 &&
             nest.reductionAround(nest.reductions[1].op()) &&
             nest.reductions[1].folds.size() == 1 &&
             nest.reductions[1].endsInDotProduct()));
  if (nest.reductions.size() == 1 && isWhole)
    return true;
  for (const ReductionLoop &reduction : nest.reductions)
    if (nest.reductionAround(reduction.op()) || reduction.folds.empty() ||
        nest.factorsOf(reduction) ||
        (reduction.isPrologue() ? !isWhole : reduction.outer != first.outer))
      return false;
  return main.size() <= mostSums;
}

bool isModest(const Nest &nest) {
  size_t branches = 0;
  nest.op->walk([&](scf::IfOp) { ++branches; });
  return !isTooLong(nest.op) && nest.loads.size() <= mostLoads &&
         branches <= mostBranches;
}

/// A size that only the run will tell counts as the largest.
double bytesOf(Value buffer, const Target &target) {
  auto type = cast<MemRefType>(buffer.getType());
  return static_cast<double>(type.hasStaticShape()
                                 ? type.getNumElements() *
                                       storageBytes(type.getElementType())
                                 : target.maxBufferBytes);
}

/// What is copied for each launch: if the device cannot bind all the buffers,
/// the smallest are packed into one.
double packedBytes(const Nest &nest, const Target &target) {
  llvm::SmallSetVector<Value, 8> buffers;
  for (memref::LoadOp load : nest.loads)
    buffers.insert(rootOf(load.getMemRef()));
  for (memref::StoreOp store : nest.stores)
    buffers.insert(rootOf(store.getMemRef()));
  // Assertions report through a buffer of their own.
  int64_t bindings = target.maxBuffers - (nest.checks.empty() ? 0 : 1);
  if (std::ssize(buffers) <= bindings)
    return 0;
  auto sizes = llvm::map_to_vector(
      buffers, [&](Value buffer) { return bytesOf(buffer, target); });
  llvm::sort(sizes);
  return llvm::sum_of(ArrayRef(sizes).drop_back(target.maxBuffers - 1));
}

Value withoutReshapes(Value memref) {
  while (isa_and_nonnull<memref::ExpandShapeOp, memref::CollapseShapeOp,
                         memref::CastOp>(memref.getDefiningOp()))
    memref = viewSource(memref);
  return memref;
}

bool isProduct(const Nest &nest) {
  return llvm::any_of(nest.reductions, [&](const ReductionLoop &reduction) {
    return nest.factorsOf(reduction).has_value();
  });
}

} // namespace

int64_t lengthOf(scf::ParallelOp nest) {
  int64_t ops = 0;
  nest.walk([&](Operation *) { ++ops; });
  return ops;
}

bool isTooLong(scf::ParallelOp nest) { return lengthOf(nest) > mostOps; }

Loads loadsFrom(const Nest &producer, const Nest &reader) {
  return llvm::filter_to_vector<4>(reader.loads, [&](memref::LoadOp load) {
    return llvm::any_of(producer.stores, [&](memref::StoreOp store) {
      return bufferOf(store.getMemRef()) == bufferOf(load.getMemRef());
    });
  });
}

bool isRepeated(const Nest &nest, memref::LoadOp load) {
  const ReductionLoop *reduction = nest.reductionAround(load);
  if (!reduction)
    return false;
  return (reduction->outer & ~nest.countersOf(load.getResult())) ||
         llvm::any_of(load.getIndices(), [&](Value at) {
           Counters loops = nest.countersOf(at);
           return (loops & reduction->own) && (loops & ~reduction->own);
         });
}

bool isBroadcast(const Nest &nest, memref::LoadOp load) {
  return nest.mostIterations(nest.parallel() &
                             ~nest.countersOf(load.getResult())) > 1;
}

bool isScore(const Nest &nest, memref::LoadOp load) {
  const ReductionLoop *reduction = nest.reductionAround(load);
  return reduction && reduction->isOnline() &&
         nest.countersOf(load.getResult()) ==
             nest.countersOf(reduction->folds.front().term);
}

bool isFactor(const Nest &nest, memref::LoadOp load) {
  const ReductionLoop *reduction = nest.reductionAround(load);
  return reduction && reduction->endsInDotProduct();
}

StringRef objectionToInlining(const Nest &producer, const Nest &reader,
                              const Loads &loads, const Target &target) {
  for (memref::LoadOp load : loads) {
    if (isRepeated(reader, load) && !producer.loads.empty() &&
        levelOf(producer.op) != Level::Host)
      return "a copy in a tile program is how its author stages an operand";
    if (!producer.reductions.empty() && reader.reductionAround(load) &&
        !(loads.size() == 1 && isScore(reader, load)))
      return "its reduction would lie inside another";
  }
  if (producer.reductions.empty() || reader.reductions.empty() ||
      reader.reductions.front().isOnline() ||
      (!isProduct(producer) && !isProduct(reader)))
    return "";
  return policyOf(target).pairsProducts && isProduct(producer) &&
                 isProduct(reader)
             ? StringRef()
             : sumsClash;
}

StringRef objectionTo(scf::ParallelOp op, const Nest &reader,
                      const Target &target) {
  std::optional<Nest> fused = Nest::of(op);
  if (!fused || !sumsFit(*fused))
    return sumsClash;
  if (!keepsOrder(*fused))
    return "the kernel would overwrite what it still has to read";
  if (!isModest(*fused))
    return "the kernel would be too large";
  if (packedBytes(*fused, target) >
      packedBytes(reader, target) + cheapPackingBytes)
    return "the kernel would have more buffers than the device binds";
  return "";
}

bool canStoreAgain(const Nest &reader, Value memref) {
  auto loads = llvm::filter_to_vector(reader.loads, [&](memref::LoadOp load) {
    return bufferOf(load.getMemRef()) == bufferOf(memref);
  });
  if (loads.size() != 1 || reader.stores.empty() ||
      withoutReshapes(loads[0].getMemRef()) != withoutReshapes(memref) ||
      loads[0]->getParentOp() != reader.op || !readsAll(reader, loads[0]))
    return false;
  // If one of the other loops had no step, nothing would be stored.
  FactCache facts;
  return llvm::all_of(
      loopsIn(reader.parallel() & ~reader.countersOf(loads[0].getIndices())),
      [&](unsigned loop) { return facts.of(reader.sizes[loop]).min > 0; });
}

void storeAgain(scf::ParallelOp reader, Value memref) {
  auto builder = OpBuilder::atBlockTerminator(reader.getBody());
  for (memref::LoadOp load : reader.getOps<memref::LoadOp>())
    if (bufferOf(load.getMemRef()) == bufferOf(memref))
      memref::StoreOp::create(builder, load.getLoc(), load, load.getMemRef(),
                              load.getIndices());
}

} // namespace lanewise
