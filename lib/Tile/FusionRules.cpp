#include "Tile/FusionRules.h"

#include "Analysis/Effects.h"
#include "Tile/Tile.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Past these, a kernel takes long to compile and saves little more.
constexpr int64_t mostOps = 400;
constexpr size_t mostLoads = 24, mostSums = 4, mostPasses = 3, mostBranches = 4;
/// About what a trip through memory costs, in arithmetic ops.
constexpr int64_t cheapCost = 12;
/// Below this many steps, a dispatch costs more than any arithmetic.
constexpr int64_t fewSteps = 1 << 18;

int64_t costOf(const Nest &nest) {
  int64_t cost = 0;
  nest.op->getRegion(0).walk([&](Operation *op) {
    if (op->getNumResults() == 0 || op->getResultTypes()[0].isIndex())
      return;
    cost += isa<math::MathDialect>(op->getDialect()) ? 16
            : isa<memref::LoadOp, arith::DivFOp>(op) ? 4
                                                     : 1;
  });
  return cost;
}

bool onlyMoves(const Nest &nest) {
  return nest.sums.empty() && nest.stores.size() == 1 &&
         nest.loads.size() <= 1 &&
         (nest.loads.empty() ? costOf(nest) == 0
                             : memref::StoreOp(nest.stores[0]).getValue() ==
                                   memref::LoadOp(nest.loads[0]).getResult());
}

/// Whether a sum reads the same element for several of its results.
bool isRepeated(const Nest &nest, memref::LoadOp load) {
  const Sum *sum = nest.sumAround(load);
  if (!sum)
    return false;
  return (sum->outer & ~nest.countersOf(load.getResult())) ||
         llvm::any_of(load.getIndices(), [&](Value at) {
           Counters loops = nest.countersOf(at);
           return (loops & sum->own) && (loops & ~sum->own);
         });
}

/// Whether an online softmax reads it once for each of its scores.
bool isScore(const Nest &nest, memref::LoadOp load) {
  const Sum *sum = nest.sumAround(load);
  return sum && sum->isOnline() &&
         nest.countersOf(load.getResult()) ==
             nest.countersOf(sum->folds.front().term);
}

/// Whether each iteration reads, of what the nest writes, only its own element.
bool keepsOrder(const Nest &nest) {
  for (memref::StoreOp store : nest.stores)
    for (memref::LoadOp load : nest.loads)
      if (bufferOf(load.getMemRef()) == bufferOf(store.getMemRef()) &&
          (load.getMemRef() != store.getMemRef() ||
           !llvm::equal(getAsOpFoldResult(load.getIndices()),
                        getAsOpFoldResult(store.getIndices()))))
        return false;
  return true;
}

/// Whether one schedule suits all the sums, and computes each of them once.
bool sumsFit(const Nest &nest) {
  if (nest.sums.empty())
    return true;
  const Sum &first = nest.sums.front();
  if (first.isOnline())
    return first.outer == nest.parallel() &&
           (nest.sums.size() == 1 ||
            (nest.sums.size() == 2 && nest.sumAround(nest.sums[1].op()) &&
             nest.factorsOf(nest.sums[1])));
  Counters along = nest.parallel() & ~first.outer;
  if (nest.sums.size() == 1 && nest.mostIterations(along) <= 1)
    return true;
  for (const Sum &sum : nest.sums)
    if (nest.sumAround(sum.op()) || sum.outer != first.outer ||
        sum.folds.empty() || nest.factorsOf(sum))
      return false;
  // A workgroup takes whole rows, so long ones need to be many.
  return nest.sums.size() <= mostSums &&
         (nest.mostIterations(first.outer) >= 4 ||
          nest.mostIterations(along) <= 1 << 16);
}

bool isModest(const Nest &nest) {
  int64_t ops = 0;
  size_t branches = 0;
  nest.op->walk([&](Operation *op) {
    ++ops;
    branches += isa<scf::IfOp>(op);
  });
  return ops <= mostOps && nest.loads.size() <= mostLoads &&
         branches <= mostBranches;
}

/// Whether each iteration of `reader` loads what one of `producer` stored, and
/// together they load it all.
bool readsAllOnce(const Nest &reader, memref::LoadOp load,
                  const Nest &producer) {
  memref::StoreOp store = producer.stores.front();
  if (load.getMemRef() != store.getMemRef() ||
      load->getParentOp() != reader.op || reader.rank != producer.rank ||
      reader.countersOf(load.getIndices()) != reader.parallel())
    return false;
  auto sizeAlong = [](const Nest &nest, Value at) -> OpFoldResult {
    const auto *counter = llvm::find(nest.counters, at);
    return getAsOpFoldResult(counter == nest.counters.end()
                                 ? at
                                 : nest.sizes[counter - nest.counters.begin()]);
  };
  return llvm::all_of_zip(
      load.getIndices(), store.getIndices(), [&](Value read, Value written) {
        return sizeAlong(reader, read) == sizeAlong(producer, written);
      });
}

} // namespace

bool allows(Round round, const Nest &producer, const Nest &reader) {
  auto loads = llvm::filter_to_vector(reader.loads, [&](memref::LoadOp load) {
    return llvm::any_of(producer.stores, [&](memref::StoreOp store) {
      return bufferOf(store.getMemRef()) == bufferOf(load.getMemRef());
    });
  });
  bool repeated = llvm::any_of(
      loads, [&](memref::LoadOp load) { return isRepeated(reader, load); });
  // A copy in a tile program is how its author stages an operand.
  if (repeated && !producer.loads.empty() &&
      levelOf(producer.op) != Level::Host)
    return false;
  llvm::SmallDenseSet<std::pair<const Sum *, BufferId>> passes;
  for (memref::LoadOp load : loads)
    passes.insert({reader.sumAround(load), bufferOf(load.getMemRef())});
  switch (round) {
  case Round::Moves:
    return onlyMoves(producer);
  case Round::Once:
    return !repeated && loads.size() <= producer.stores.size();
  case Round::Kept:
    return loads.size() == 1 && producer.stores.size() == 1 &&
           readsAllOnce(reader, loads.front(), producer);
  case Round::Passes:
    return !repeated && passes.size() == loads.size() &&
           loads.size() <= mostPasses * producer.stores.size();
  case Round::Attention:
    return loads.size() == 1 && producer.sums.size() == 2 &&
           reader.sums.size() == 1 && reader.factorsOf(reader.sums.front());
  case Round::Repeated:
    if (loads.size() == 1 && isScore(reader, loads.front()))
      return true;
    return producer.sums.empty() && loads.size() <= 2 &&
           (costOf(producer) <= cheapCost ||
            reader.mostIterations(counterBit(reader.counters.size()) - 1) <=
                fewSteps);
  }
  llvm_unreachable("all rounds are handled");
}

bool accepts(const Nest &fused) {
  return keepsOrder(fused) && sumsFit(fused) && isModest(fused);
}

} // namespace lanewise
