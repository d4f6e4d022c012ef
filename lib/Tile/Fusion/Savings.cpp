#include "Tile/Fusion/Savings.h"

#include "Analysis/View.h"
#include "Schedule/Policy.h"
#include "Vectors/Matrices.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace lanewise {
namespace {

/// How many results share what a tile computes once, in a reduction that is no
/// product, and outside any.
constexpr double reuseInSums = 16, reuseInMaps = 64;
/// An array this small stays in each core's own cache.
constexpr double firstLevelBytes = 16 << 10;

double real(int64_t count) { return static_cast<double>(count); }

double instructionsFor(Operation *op) {
  constexpr double function = 16, division = 4;
  if (op->getNumResults() == 0 || op->getNumRegions() > 0 ||
      op->getResultTypes()[0].isIndex())
    return 0;
  return isa<math::MathDialect>(op->getDialect()) &&
                 !isa<math::AbsFOp, math::FmaOp>(op)
             ? function
         : isa<arith::DivFOp>(op) ? division
                                  : 1;
}

/// How often the reader's tiles would compute what `load` reads.
double evaluationsOf(const Nest &producer, const Nest &reader,
                     memref::LoadOp load, const Target &target) {
  Counters loops = reader.countersOf(load.getResult());
  const ReductionLoop *sum = reader.reductionAround(load);
  // A tile holds whole rows of a statistic's results, and of attention's.
  if ((!sum && !producer.reductions.empty()) || isScore(reader, load))
    return countOf(reader, loops);
  double reuse = !sum                     ? reuseInMaps
                 : reader.factorsOf(*sum) ? real(policyOf(target).productReuse)
                                          : reuseInSums;
  double sharers =
      countOf(reader, (sum ? sum->outer : reader.parallel()) & ~loops);
  return countOf(reader, loops) * std::max(sharers / reuse, 1.0);
}

} // namespace

double countOf(const Nest &nest, Counters loops) {
  double count = 1;
  for (unsigned loop : loopsIn(loops))
    count *= real(nest.extentOf(counterBit(loop)).likely(smallSize));
  return count;
}

NestWork::NestWork(const Nest &nest) : results(countOf(nest, nest.parallel())) {
  llvm::SmallDenseMap<Counters, double> counts;
  auto shareOf = [&](Value value) {
    auto [entry, isNew] = counts.try_emplace(nest.countersOf(value));
    if (isNew)
      entry->second = countOf(nest, entry->first) / results;
    return entry->second;
  };
  nest.op->getRegion(0).walk([&](Operation *op) {
    if (double each = instructionsFor(op); each > 0)
      instructions += each * shareOf(op->getResult(0));
  });
  for (memref::LoadOp load : nest.loads) {
    double bytes = shareOf(load) * real(storageBytes(load.getType()));
    double all = bytes * results;
    if (MemRefType type = load.getMemRefType(); type.hasStaticShape())
      all = std::min(
          all, real(type.getNumElements() * storageBytes(load.getType())));
    loadedBytes += all > firstLevelBytes ? bytes : 0;
    BufferId buffer = bufferOf(load.getMemRef());
    auto *known = llvm::find_if(
        inputs, [&](const auto &each) { return each.first == buffer; });
    if (known == inputs.end())
      inputs.emplace_back(buffer, all);
    else
      known->second = std::max(known->second, all);
  }
  for (memref::StoreOp store : nest.stores)
    storedBytes += real(storageBytes(store.getValue().getType()));
}

Effort NestWork::whole() const {
  return {.dispatches = 1,
          .bytes = llvm::sum_of(llvm::make_second_range(inputs)) +
                   results * storedBytes,
          .instructions = results * instructions};
}

double NestWork::bytesBeyond(const NestWork &other) const {
  double bytes = 0;
  for (auto [buffer, own] : inputs)
    if (!llvm::is_contained(llvm::make_first_range(other.inputs), buffer))
      bytes += own;
  return bytes;
}

double bytesOfIdling(const Nest &producer, const Nest &reader,
                     const NestWork &readerWork, memref::LoadOp load,
                     const Target &target) {
  constexpr double workgroupsPerCore = 2;
  Counters rows = reader.countersOf(load.getResult());
  double length = countOf(reader, reader.parallel() & ~rows);
  // A reduction as long as its row is split if the rows are few.
  auto spansRow = [&](const ReductionLoop &reduction) {
    return countOf(producer, reduction.own) >= length;
  };
  if (!reader.reductions.empty() || producer.reductions.empty() ||
      llvm::any_of(producer.reductions, spansRow))
    return 0;
  double slowdown =
      workgroupsPerCore * real(target.hardware.cores) / countOf(reader, rows);
  return readerWork.whole().bytes * std::max(slowdown - 1, 0.0);
}

Effort sparedInReader(const Nest &producer, const NestWork &work,
                      const Nest &reader, const NestWork &readerWork,
                      const Loads &loads, const Target &target) {
  // The passes over a row share what they compute of it, in registers or as one
  // online reduction, and so do the loads of a nest's several results.
  llvm::SmallDenseMap<std::pair<const ReductionLoop *, BufferId>, double>
      passes;
  for (memref::LoadOp load : loads)
    passes[{reader.reductionAround(load), bufferOf(load.getMemRef())}] +=
        evaluationsOf(producer, reader, load, target);
  double evaluations = 0;
  for (double each : llvm::make_second_range(passes))
    evaluations = std::max(evaluations, each);

  double distinct = std::min(evaluations, work.results);
  double spared =
      work.results * work.storedBytes > firstLevelBytes ? work.storedBytes : 0;
  return {.bytes = distinct * (work.storedBytes -
                               work.bytesBeyond(readerWork) / work.results) -
                   bytesOfIdling(producer, reader, readerWork, loads.front(),
                                 target),
          .cachedBytes = (evaluations - distinct) * (spared - work.loadedBytes),
          .instructions = evaluations - evaluations * work.instructions};
}

std::optional<Effort> sparedByChains(const Nest &scores, int64_t readers,
                                     const Target &target) {
  // With shorter sides, the scores are hardly larger than their factors.
  constexpr int64_t sideOverDepth = 4;
  // So many would take more memory than the rest of a layer, whatever the time.
  constexpr int64_t tooMany = 1 << 24;
  const ReductionLoop &sum = scores.reductions.front();
  Factors factors = *scores.factorsOf(sum);
  int64_t depth = scores.mostIterations(sum.own);
  if (llvm::any_of(factors.alone, [&](Counters side) {
        return scores.mostIterations(side) < sideOverDepth * depth;
      }))
    return std::nullopt;

  Extent extent = scores.extentOf(scores.parallel());
  double count = countOf(scores, scores.parallel());
  Type stored = scores.stores.front()->getOperand(0).getType();
  Effort storing{.bytes = count * real(storageBytes(stored) * (1 + readers))};
  bool mayBeTooMany = extent.most >= tooMany;
  bool isQuadratic = llvm::all_of(
      factors.alone, [&](Counters side) { return scores.unknownAmong(side); });
  if (isQuadratic || (mayBeTooMany && !scores.unknownAmong(scores.parallel())))
    return storing;
  if (!policyOf(target).recomputesScores)
    return std::nullopt;
  Effort spared = storing;
  double repeated = count * real(depth * (readers - 1));
  if (target.findMatrix(matrixElementName(factors.values[0]), "f32"))
    spared.matrixOperations = -2 * repeated;
  else
    spared.instructions = -repeated;
  return mayBeTooMany ? storing : spared;
}

} // namespace lanewise
