#include "Tile/Fusion/Candidates.h"

#include "Analysis/Levels.h"
#include "Analysis/View.h"
#include "Schedule/Policy.h"
#include "Tile/Fusion/Attention.h"
#include "Tile/Fusion/Maximum.h"
#include "Tile/Fusion/Scores.h"
#include "Tile/Fusion/SharedLoads.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace lanewise {
namespace {

/// An expression of indices that is no longer stays visible as one, which lets
/// attention skip what a mask hides.
constexpr double longestExpression = 24;
/// A workgroup's prologue computes all the rows of a norm.
constexpr double mostRowsInPrologue = 4;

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

/// Whether the load gives what `producer` found for one of the reader's rows,
/// which a workgroup then takes whole.
bool isStatistic(const Nest &producer, const Nest &reader,
                 memref::LoadOp load) {
  return !producer.reductions.empty() &&
         llvm::all_of(reader.reductions, [&](const ReductionLoop &reduction) {
           return reduction.outer == reader.countersOf(load.getResult());
         });
}

/// The reader's loops that a load would still vary with, if it were replaced by
/// what the map `producer` computes.
Counters loopsAfterInlining(const Nest &producer, const Nest &reader,
                            memref::LoadOp load) {
  memref::StoreOp store = producer.stores.front();
  Counters varying = producer.countersOf(store.getValue()), loops = 0;
  if (store.getMemRef() != load.getMemRef())
    return varying ? reader.countersOf(load.getResult()) : 0;
  for (auto [stored, loaded] :
       llvm::zip_equal(store.getIndices(), load.getIndices()))
    if (producer.countersOf(stored) & varying)
      loops |= reader.countersOf(loaded);
  return loops;
}

class Finder {
public:
  Finder(NestGraph &graph, size_t number, const Target &target)
      : graph(graph), number(number), nest(graph.nest(number)), target(target) {
  }

  Candidates run(Price price) && {
    if (price == Price::Memory) {
      findKeeper();
      findSibling();
    } else if (price == Price::Nothing) {
      findFree();
    } else if (findReaders() && price == Price::Freedom) {
      if (isReadOnce())
        offerInlining();
    } else if (!readers.empty()) {
      if (!isReadOnce())
        offerInlining();
      findChains();
      findPrologue();
    }
    if (price == Price::Repeats && findsMaximum(nest))
      findSoftmax();
    return std::move(found);
  }

private:
  bool isMap() const {
    return nest.reductions.empty() && nest.stores.size() == 1;
  }
  Value stored() const { return nest.stores.front()->getOperand(0); }
  const NestWork &work() { return graph.workOf(number); }

  bool findReaders() {
    std::optional<Nodes> all = graph.readersOf(number);
    if (!all || llvm::any_of(nest.stores, [&](memref::StoreOp store) {
          return nest.loopsLeftOut(store);
        }))
      return false;
    if (all->empty())
      found.all.push_back({number, Way::Inline, 0, {}});
    else if (graph.isDisturbed(number, *all->rbegin()))
      found.objection = "one of its arrays changes in between";
    else
      readers = std::move(*all);
    return !readers.empty();
  }

  bool allReaders(function_ref<bool(const Nest &, const Loads &)> holds) {
    return llvm::all_of(readers, [&](size_t reader) {
      return holds(graph.nest(reader), loadsFrom(nest, graph.nest(reader)));
    });
  }

  bool feedsOnlyFactors() {
    return allReaders([](const Nest &reader, const Loads &loads) {
      return llvm::all_of(
          loads, [&](memref::LoadOp load) { return isFactor(reader, load); });
    });
  }

  /// A broadcast, such as the gradient of a sum, can take a side or the depth
  /// from a product of scores. The rest would be no product, and not chain.
  bool spoilsScores(const Nest &reader, const Loads &loads) {
    if (!isMap() || !makesScores(reader) || !sparedByChains(reader, 2, target))
      return false;
    const ReductionLoop &sum = reader.reductions.front();
    Factors factors = *reader.factorsOf(sum);
    return llvm::any_of(loads, [&](memref::LoadOp load) {
      Counters before = reader.countersOf(load.getResult()),
               after = loopsAfterInlining(nest, reader, load);
      auto isLost = [&](Counters side) {
        return (before & side) && !(after & side);
      };
      return isFactor(reader, load) &&
             (isLost(sum.own) || llvm::any_of(factors.alone, isLost));
    });
  }

  bool isLegal() {
    return allReaders([&](const Nest &reader, const Loads &loads) {
      found.objection =
          spoilsScores(reader, loads)
              ? "a product would lose an axis, and its scores be stored"
              : objectionToInlining(nest, reader, loads, target);
      return found.objection.empty();
    });
  }

  /// Whether one reader takes each element once in each of its passes.
  bool isReadOnce() {
    return readers.size() == 1 &&
           allReaders([&](const Nest &reader, const Loads &loads) {
             llvm::SmallDenseSet<std::pair<const void *, BufferId>> passes;
             return llvm::all_of(loads, [&](memref::LoadOp load) {
               const ReductionLoop *pass = reader.reductionAround(load);
               bool isShared =
                   pass ? isRepeated(reader, load) && !isScore(reader, load)
                        : nest.reductions.empty() && isBroadcast(reader, load);
               return !isShared &&
                      passes.insert({pass, bufferOf(load.getMemRef())}).second;
             });
           });
  }

  Effort sparedByInlining() {
    Effort spared = work().whole();
    for (size_t reader : readers)
      spared +=
          sparedInReader(nest, work(), graph.nest(reader), graph.workOf(reader),
                         loadsFrom(nest, graph.nest(reader)), target);
    return spared;
  }

  /// A first reader that stores it for the others spares this much.
  Effort sparedByKeeping() {
    size_t first = *readers.begin();
    const Nest &reader = graph.nest(first);
    return {.dispatches = 1,
            .bytes = work().results * work().storedBytes -
                     bytesOfIdling(nest, reader, graph.workOf(first),
                                   loadsFrom(nest, reader).front(), target)};
  }

  bool offer(Way way, const Effort &spared, const Effort &rival = {}) {
    double time = spared.nanoseconds(target);
    bool pays = time > rival.nanoseconds(target);
    if (pays)
      found.all.push_back({number, way, time, readers});
    return pays;
  }

  /// A product takes a scale out of its factor, and can then multiply it
  /// narrow.
  void findFree() {
    if (!isMap())
      return;
    bool isFree = nest.loads.empty()
                      ? work().instructions <= longestExpression
                      : nest.loads.size() == 1 && isMoved(nest, stored());
    if ((isFree || isScaledWidening(nest, stored())) && findReaders() &&
        (isFree || feedsOnlyFactors()) && isLegal())
      found.all.push_back({number, Way::Inline, 0, readers});
  }

  void offerInlining() {
    if (isLegal() &&
        !offer(Way::Inline, sparedByInlining(),
               readers.size() > 1 && firstReaderCanKeep() ? sparedByKeeping()
                                                          : Effort()))
      found.objection = "computing it again for each use would take longer "
                        "than storing it";
  }

  /// A map of scores goes ahead of them, for the sake of what they then spare.
  std::optional<Effort> sparedByScoresOf(size_t source) {
    const Nest &each = graph.nest(source);
    if (makesScores(each))
      return sparedByChains(each, std::ssize(readers), target);
    if (!each.reductions.empty() || each.stores.size() != 1)
      return std::nullopt;
    for (memref::LoadOp load : each.loads)
      if (auto earlier = graph.lastWriter(bufferOf(load.getMemRef()), source);
          earlier && graph[*earlier].nest &&
          each.countersOf(load.getResult()) == each.parallel())
        if (std::optional<Effort> spared = sparedByScoresOf(*earlier))
          return spared;
    return std::nullopt;
  }

  void findChains() {
    if ((isMap() || makesScores(nest)) && levelOf(nest.op) == Level::Host &&
        allReaders(takesScores))
      if (std::optional<Effort> spared = sparedByScoresOf(number))
        offer(Way::Chain, *spared);
  }

  void findPrologue() {
    if (policyOf(target).repeatsNorms && !nest.reductions.empty() &&
        nest.stores.size() == 1 && levelOf(nest.op) == Level::Host &&
        llvm::all_of(nest.reductions,
                     [&](const ReductionLoop &each) {
                       return countOf(nest, each.outer) <= mostRowsInPrologue;
                     }) &&
        feedsOnlyFactors())
      offer(Way::Prologue, sparedByInlining());
  }

  void findSoftmax() {
    SmallVector<NestGroup, 2> groups = softmaxesFrom(graph, number);
    if (groups.empty())
      return;
    Effort spared;
    for (size_t member : ArrayRef(groups.front()).drop_back()) {
      const NestWork &own = graph.workOf(member);
      spared += {.dispatches = 1,
                 .bytes = own.whole().bytes + own.results * own.storedBytes};
    }
    offer(Way::Softmax, spared);
  }

  bool firstReaderCanKeep() {
    const Nest &reader = graph.nest(*readers.begin());
    Loads loads = loadsFrom(nest, reader);
    return nest.stores.size() == 1 &&
           canStoreAgain(reader, nest.stores.front()->getOperand(1)) &&
           (!isBroadcast(reader, loads.front()) ||
            isStatistic(nest, reader, loads.front())) &&
           objectionToInlining(nest, reader, loads, target).empty();
  }

  void findKeeper() {
    readers = graph.readersOf(number, /*firstOnly=*/true).value_or(Nodes());
    if (!readers.empty() && !graph.isDisturbed(number, *readers.begin()) &&
        firstReaderCanKeep())
      offer(Way::Keep, sparedByKeeping());
  }

  void findSibling() {
    if (!isLoneReduction(nest))
      return;
    for (auto [buffer, bytes] : work().inputs) {
      const Nodes &users = graph.usersOf(buffer);
      auto own = users.find(number);
      if (own == users.begin())
        continue;
      size_t earlier = *std::prev(own);
      readers = {earlier};
      if (graph[earlier].nest && sharesLoads(graph.nest(earlier), nest) &&
          graph.isBeside(earlier, number))
        offer(Way::Share, {.dispatches = 1, .bytes = bytes});
    }
  }

  NestGraph &graph;
  size_t number;
  const Nest &nest;
  const Target &target;
  Nodes readers;
  Candidates found;
};

} // namespace

Candidates candidatesFor(NestGraph &graph, size_t nest, Price price,
                         const Target &target) {
  if (!graph[nest].nest || graph.nest(nest).stores.empty())
    return {};
  return Finder(graph, nest, target).run(price);
}

} // namespace lanewise
