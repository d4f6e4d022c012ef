#include "Tile/Fusion/Rules.h"

#include "Analysis/Effects.h"
#include "Analysis/Facts.h"
#include "Analysis/Levels.h"
#include "Analysis/Polynomial.h"
#include "Analysis/View.h"
#include "Schedule/Policy.h"
#include "Tile/Fusion/Inlining.h"
#include "Tile/Fusion/Scores.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Past these, a kernel takes long to compile and saves little more.
constexpr int64_t mostOps = 400;
constexpr size_t mostLoads = 24, mostSums = 4, mostPasses = 3, mostBranches = 4;
/// About what a trip through memory costs, in arithmetic ops.
constexpr int64_t cheapCost = 12;
/// Unpacking narrow weights may cost more, since it saves most of the trip.
constexpr int64_t unpackingCost = 48;
/// An expression of indices saves the whole trip, in each reader.
constexpr int64_t expressionCost = 24;
/// Below this many steps, a dispatch costs more than any arithmetic.
constexpr int64_t fewSteps = 1 << 18;
/// Every workgroup of a product repeats its norm. That beats a dispatch for a
/// norm of so many elements, before a product with so many results.
constexpr int64_t longestNorm = 1 << 14, mostResultsAfterNorm = 1 << 15;
/// A workgroup takes whole rows of a softmax or norm, so rows that are longer
/// than this need to be several.
constexpr int64_t longestLoneRow = 1 << 16, severalRows = 4;
/// Copying this much takes about as long as a dispatch.
constexpr double cheapPackingBytes = 1 << 20;

int64_t costOf(const Nest &nest) {
  constexpr int64_t functionCost = 16, loadCost = 4;
  int64_t cost = 0;
  nest.op->getRegion(0).walk([&](Operation *op) {
    if (op->getNumResults() == 0 || op->getResultTypes()[0].isIndex())
      return;
    cost += isa<math::MathDialect>(op->getDialect()) ? functionCost
            : isa<memref::LoadOp, arith::DivFOp>(op) ? loadCost
                                                     : 1;
  });
  return cost;
}

Value storedValue(const Nest &nest) {
  return memref::StoreOp(nest.stores.front()).getValue();
}

bool widens(Operation *op) {
  return isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp, arith::SIToFPOp,
             arith::UIToFPOp>(op) &&
         storageBytes(op->getResultTypes()[0]) >
             storageBytes(op->getOperand(0).getType());
}

/// Whether a value is an element of an array or a constant, perhaps widened.
bool isMoved(const Nest &nest, Value value) {
  if (!nest.defines(value) || value.getDefiningOp<memref::LoadOp>())
    return true;
  Operation *op = value.getDefiningOp();
  if (auto branch = dyn_cast_or_null<scf::IfOp>(op))
    return branch.getNumResults() == 1 &&
           isMoved(nest, branch.thenYield().getOperand(0)) &&
           isMoved(nest, branch.elseYield().getOperand(0));
  return op && widens(op) && isMoved(nest, op->getOperand(0));
}

bool isScaledWidening(const Nest &nest, Value value) {
  Operation *op = value.getDefiningOp();
  if (!nest.defines(value) || !op)
    return false;
  if (!isa<arith::MulFOp, arith::DivFOp>(op))
    return widens(op) && isMoved(nest, value);
  auto scales = [&](unsigned side) {
    return !nest.countersOf(op->getOperand(side)) &&
           isScaledWidening(nest, op->getOperand(1 - side));
  };
  return scales(1) || (isa<arith::MulFOp>(op) && scales(0));
}

/// Whether it makes each element from fewer bytes.
bool unpacks(const Nest &nest) {
  auto isNarrower = [&](memref::LoadOp load) {
    return storageBytes(load.getType()) <
           storageBytes(storedValue(nest).getType());
  };
  return llvm::any_of(nest.loads, isNarrower) &&
         llvm::all_of(nest.loads, [&](memref::LoadOp load) {
           return isNarrower(load) ||
                  nest.countersOf(load.getResult()) != nest.parallel();
         });
}

/// Whether a reduction reads the same element for several of its results.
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

/// Whether an online softmax reads it once for each of its scores.
bool isScore(const Nest &nest, memref::LoadOp load) {
  const ReductionLoop *reduction = nest.reductionAround(load);
  return reduction && reduction->isOnline() &&
         nest.countersOf(load.getResult()) ==
             nest.countersOf(reduction->folds.front().term);
}

/// Whether the load gives what `producer` found for one of the reader's rows,
/// which a workgroup then takes whole.
bool isStatistic(const Nest &producer, const Nest &reader,
                 memref::LoadOp load) {
  return !producer.reductions.empty() &&
         llvm::all_of(reader.reductions, [&](const ReductionLoop &reduction) {
           return reduction.outer == reader.countersOf(load.getResult());
         });
}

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
  Counters along = nest.parallel() & ~first.outer;
  bool isWhole = nest.mostIterations(along) <= 1;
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
  return main.size() <= mostSums &&
         (nest.mostIterations(first.outer) >= severalRows ||
          nest.mostIterations(along) <= longestLoneRow);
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

} // namespace

bool packsMore(const Nest &fused, const Nest &reader, const Target &target) {
  return packedBytes(fused, target) >
         packedBytes(reader, target) + cheapPackingBytes;
}

bool considers(Round round, const Nest &producer) {
  if (producer.stores.empty())
    return false;
  bool isMap = producer.reductions.empty() && producer.stores.size() == 1;
  switch (round) {
  case Round::Expressions:
    return isMap && producer.loads.empty() &&
           costOf(producer) <= expressionCost;
  case Round::Moves:
    return isMap && producer.loads.size() <= 1 &&
           isMoved(producer, storedValue(producer));
  case Round::Factors:
    return isMap && isScaledWidening(producer, storedValue(producer));
  case Round::Norms:
    return !producer.reductions.empty() && producer.stores.size() == 1 &&
           producer.mostIterations(producer.parallel()) <= longestNorm &&
           llvm::all_of(
               producer.reductions, [&](const ReductionLoop &reduction) {
                 return producer.mostIterations(reduction.outer) <=
                            severalRows &&
                        producer.mostIterations(reduction.own) <= longestNorm;
               });
  case Round::Scores:
    return isMap || makesScores(producer);
  case Round::Kept:
    return producer.stores.size() == 1;
  default:
    return true;
  }
}

bool takesSeveralReaders(Round round) {
  return llvm::is_contained({Round::Expressions, Round::Moves, Round::Factors,
                             Round::Scores, Round::Norms},
                            round);
}

bool canStoreAgain(const Nest &reader, Value memref) {
  auto loads = llvm::filter_to_vector(reader.loads, [&](memref::LoadOp load) {
    return bufferOf(load.getMemRef()) == bufferOf(memref);
  });
  if (loads.size() != 1 || reader.stores.empty() ||
      loads[0].getMemRef() != memref || loads[0]->getParentOp() != reader.op ||
      !readsAll(reader, loads[0]))
    return false;
  // If one of the other loops had no step, nothing would be stored.
  FactCache facts;
  return llvm::all_of(
      loopsIn(reader.parallel() & ~reader.countersOf(loads[0].getIndices())),
      [&](unsigned loop) { return facts.of(reader.sizes[loop]).min > 0; });
}

bool allows(Round round, const Nest &producer, const Nest &reader,
            const Target &target) {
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
  llvm::SmallDenseSet<std::pair<const ReductionLoop *, BufferId>> passes;
  for (memref::LoadOp load : loads)
    passes.insert({reader.reductionAround(load), bufferOf(load.getMemRef())});
  auto isFactor = [&](memref::LoadOp load) {
    const ReductionLoop *reduction = reader.reductionAround(load);
    return reduction && reduction->endsInDotProduct();
  };
  auto isBroadcast = [&](memref::LoadOp load) {
    return reader.mostIterations(reader.parallel() &
                                 ~reader.countersOf(load.getResult())) > 1;
  };
  // A costly map of a row's values waits until its reader has found its place,
  // which may be in the steps of a chain.
  bool waits = producer.reductions.empty() && costOf(producer) > cheapCost &&
               llvm::any_of(loads, [&](memref::LoadOp load) {
                 return !reader.reductionAround(load) && isBroadcast(load);
               });
  switch (round) {
  case Round::Expressions:
  case Round::Moves:
    return true;
  case Round::Factors:
    return llvm::all_of(loads, isFactor);
  case Round::Once:
    // A row's statistic waits, since it would keep a product out of its reader.
    return !repeated && !waits && loads.size() <= producer.stores.size() &&
           (producer.reductions.empty() || llvm::none_of(loads, isBroadcast));
  case Round::Kept:
    return canStoreAgain(
               reader, memref::StoreOp(producer.stores.front()).getMemRef()) &&
           (!isBroadcast(loads.front()) ||
            isStatistic(producer, reader, loads.front()));
  case Round::Scores:
    return levelOf(producer.op) == Level::Host && takesScores(reader, loads);
  case Round::Passes:
    return !repeated && !waits && passes.size() == loads.size() &&
           loads.size() <= mostPasses * producer.stores.size();
  case Round::Repeated:
    if (loads.size() == 1 && isScore(reader, loads.front()))
      return true;
    return producer.reductions.empty() && loads.size() <= 2 &&
           ((waits && !repeated) ||
            costOf(producer) <=
                (unpacks(producer) ? unpackingCost : cheapCost) ||
            reader.mostIterations(counterBit(reader.counters.size()) - 1) <=
                fewSteps);
  case Round::Norms:
    return policyOf(target).repeatsNorms && llvm::all_of(loads, isFactor) &&
           reader.mostIterations(reader.parallel()) <= mostResultsAfterNorm;
  }
  llvm_unreachable("all rounds are handled");
}

bool accepts(const Nest &fused) {
  return keepsOrder(fused) && sumsFit(fused) && isModest(fused);
}

} // namespace lanewise
