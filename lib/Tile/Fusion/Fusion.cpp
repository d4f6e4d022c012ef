// A producer is inlined into all its readers and erased, or left alone. Each
// round allows more than the one before, so that an op ends up beside the
// neighbour that it suits best.

#include "Tile/Fusion/Fusion.h"

#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Tile/Fusion/Digits.h"
#include "Tile/Fusion/Factors.h"
#include "Tile/Fusion/Inlining.h"
#include "Tile/Fusion/Maximum.h"
#include "Tile/Fusion/Online.h"
#include "Tile/Fusion/Rules.h"
#include "Tile/Fusion/Scores.h"
#include "Tile/Fusion/SharedLoads.h"

#include <deque>
#include <set>

using namespace mlir;

namespace lanewise {
namespace {

/// From a softmax's maximum to its product there are no more nests than this.
constexpr size_t mostNestsInAttention = 8;

/// Makes `reader` store what it loads from `memref` back there.
void storeAgain(scf::ParallelOp reader, Value memref) {
  auto builder = OpBuilder::atBlockTerminator(reader.getBody());
  for (memref::LoadOp load : reader.getOps<memref::LoadOp>())
    if (load.getMemRef() == memref)
      memref::StoreOp::create(builder, load.getLoc(), load, memref,
                              load.getIndices());
}

/// One op of the block.
struct Node {
  Operation *op;
  std::optional<Nest> nest;
  llvm::SmallSetVector<BufferId, 8> buffers;
  Effects effects;
};

/// Nodes are named by their place in the block.
using Nodes = std::set<size_t>;

class Fusion {
public:
  Fusion(Block &block, const Target &target) : block(block), target(target) {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (Nest::of(op))
        removeDivisions(cast<scf::ParallelOp>(op));
      nodes.emplace_back();
      place(nodes.size() - 1, op);
    }
  }

  /// From the last nest to the first, but for expressions, which make their
  /// readers expressions in turn.
  void run(Round round) {
    for (size_t step = 0; step < nodes.size(); ++step) {
      size_t number =
          round == Round::Expressions ? step : nodes.size() - 1 - step;
      if (nodes[number].nest && considers(round, *nodes[number].nest))
        absorb(round, number);
    }
  }

  void fuseAttention() {
    for (size_t number = nodes.size(); number-- > 0;)
      if (nodes[number].nest && findsMaximum(*nodes[number].nest))
        absorbSoftmax(number);
  }

  /// Reductions that read one array in the same loops read it together.
  void shareLoads() {
    for (size_t later = 0; later < nodes.size(); ++later)
      if (nodes[later].nest && isLoneReduction(*nodes[later].nest))
        for (Effects before = nodes[later].effects;
             BufferId buffer : before.reads)
          if (auto own = users[buffer].find(later);
              own != users[buffer].begin())
            moveInto(*std::prev(own), later);
  }

private:
  void moveInto(size_t earlier, size_t later) {
    const Node &first = nodes[earlier];
    if (!first.nest || !sharesLoads(*first.nest, *nodes[later].nest) ||
        !isBeside(earlier, later))
      return;
    Draft draft(nodes[later].op);
    addBody(draft.copy, *first.nest, draft.copy.getInductionVars());
    std::optional<Nest> both = Nest::of(draft.copy);
    if (!both || !accepts(*both) ||
        packsMore(*both, *nodes[later].nest, target))
      return;
    replace(later, draft.take());
    replace(earlier, nullptr);
  }

  void place(size_t number, Operation *op) {
    Node &node = nodes[number];
    for (BufferId buffer : node.buffers) {
      users[buffer].erase(number);
      writers[buffer].erase(number);
    }
    node = {op};
    if (!op)
      return;
    node.nest = Nest::of(op);
    node.effects = Effects::of(op);
    op->walk([&](Operation *inner) {
      if (isa<memref::DimOp>(inner) ||
          (inner->getNumResults() > 0 && viewSource(inner->getResult(0))))
        return;
      for (Value operand : inner->getOperands())
        if (isa<BaseMemRefType>(operand.getType()))
          node.buffers.insert(bufferOf(operand));
    });
    for (BufferId buffer : node.buffers)
      users[buffer].insert(number);
    for (BufferId buffer : node.effects.writes)
      writers[buffer].insert(number);
  }

  void replace(size_t number, Operation *op) {
    nodes[number].op->erase();
    place(number, op);
  }

  /// Only the assertions that no reader has taken over stay.
  void retire(size_t number, bool movedChecks) {
    const Nest &nest = *nodes[number].nest;
    if (nest.checks.empty() || movedChecks)
      return replace(number, nullptr);
    for (memref::StoreOp store : nest.stores)
      store.erase();
    tidy(nest.op);
    place(number, nest.op);
  }

  bool isTemporary(Value memref) {
    auto alloc = rootOf(memref).getDefiningOp<memref::AllocOp>();
    return alloc && alloc->getBlock() == &block;
  }

  /// Fails unless nests are all that see what `store` wrote, until it is stored
  /// again. With `firstOnly`, only the first has to be one.
  LogicalResult findReaders(size_t producer, memref::StoreOp store,
                            bool firstOnly, Nodes &readers) {
    BufferId buffer = bufferOf(store.getMemRef());
    const Nodes &all = users[buffer];
    for (size_t number :
         llvm::make_range(all.upper_bound(producer), all.end())) {
      const Node &node = nodes[number];
      if (!node.nest)
        return failure();
      if (node.effects.reads.contains(buffer))
        readers.insert(number);
      bool writes = node.effects.writes.contains(buffer);
      if (firstOnly)
        return success(!writes && !readers.empty());
      if (writes)
        return success(
            llvm::any_of(node.nest->stores, [&](memref::StoreOp later) {
              return (withoutCasts(later.getMemRef()) ==
                          withoutCasts(store.getMemRef()) ||
                      later.getMemRef() == rootOf(store.getMemRef())) &&
                     coversMemref(*node.nest, later);
            }));
    }
    return success(isTemporary(store.getMemRef()));
  }

  std::optional<Nodes> readersOf(size_t producer, bool firstOnly = false) {
    const Nest &nest = *nodes[producer].nest;
    Nodes readers;
    DenseSet<BufferId> written;
    for (memref::StoreOp store : nest.stores)
      if (!written.insert(bufferOf(store.getMemRef())).second ||
          failed(findReaders(producer, store, firstOnly, readers)) ||
          !coversMemref(nest, store))
        return std::nullopt;
    return readers;
  }

  /// Whether a buffer that `producer` uses changes before `last` runs.
  bool isDisturbed(size_t producer, size_t last) {
    return llvm::any_of(nodes[producer].buffers, [&](BufferId buffer) {
      auto next = writers[buffer].upper_bound(producer);
      return next != writers[buffer].end() && *next < last;
    });
  }

  Inlining inliningOf(size_t producer) {
    const Nest &nest = *nodes[producer].nest;
    return {nest, llvm::all_of(nest.stores, [&](memref::StoreOp store) {
              return isTemporary(store.getMemRef()) &&
                     *users[bufferOf(store.getMemRef())].begin() == producer;
            })};
  }

  /// Whether the producer makes scores that its readers had better compute, or
  /// is a map of such scores.
  bool recomputesScores(size_t producer, const Nodes &readers) {
    const Nest &nest = *nodes[producer].nest;
    if (makesScores(nest))
      return recomputingPays(nest, std::ssize(readers), target);
    return llvm::any_of(nest.loads, [&](memref::LoadOp load) {
      const Nodes &all = writers[bufferOf(load.getMemRef())];
      auto next = all.lower_bound(producer);
      return next != all.begin() &&
             nest.countersOf(load.getResult()) == nest.parallel() &&
             nodes[*std::prev(next)].nest &&
             considers(Round::Scores, *nodes[*std::prev(next)].nest) &&
             recomputesScores(*std::prev(next), readers);
    });
  }

  void absorb(Round round, size_t producer) {
    std::optional<Nodes> readers = readersOf(producer, round == Round::Kept);
    if (!readers)
      return;
    if (readers->empty())
      return retire(producer, /*movedChecks=*/false);
    Inlining inlining = inliningOf(producer);
    inlining.asPrologue = round == Round::Norms;
    if ((readers->size() > 1 && !takesSeveralReaders(round)) ||
        isDisturbed(producer, *readers->rbegin()) ||
        !llvm::all_of(*readers,
                      [&](size_t reader) {
                        return allows(round, inlining.producer,
                                      *nodes[reader].nest, target);
                      }) ||
        (round == Round::Scores && !recomputesScores(producer, *readers)))
      return;

    std::deque<Draft> drafts;
    for (size_t reader : *readers) {
      scf::ParallelOp copy = drafts.emplace_back(nodes[reader].op).copy;
      if (round == Round::Kept)
        storeAgain(copy, inlining.producer.stores.front()->getOperand(1));
      // The passes of a softmax become one, which needs each score once.
      if (round == Round::Scores &&
          nodes[reader].nest->mainReductions().size() > 1 &&
          !makeOnline(copy).empty())
        return;
      if (failed(inlining.into(copy)))
        return;
      std::optional<Nest> fused = Nest::of(copy);
      if (!fused || !accepts(*fused) ||
          packsMore(*fused, *nodes[reader].nest, target))
        return;
    }
    for (auto [reader, draft] : llvm::zip_equal(*readers, drafts))
      replace(reader, draft.take());
    retire(producer, inlining.movedChecks);
  }

  /// The nests from `first` to a product. With `untilAllMeet`, on to the nest
  /// in which all that follows from it meets again. Empty if none is nearby.
  SmallVector<size_t> followToProduct(size_t first, bool untilAllMeet) {
    SmallVector<size_t> group;
    bool hasProduct = false;
    for (Nodes pending = {first};
         !pending.empty() && group.size() < mostNestsInAttention;) {
      size_t number = pending.extract(pending.begin()).value();
      group.push_back(number);
      hasProduct |= llvm::any_of(nodes[number].nest->reductions,
                                 [](const ReductionLoop &reduction) {
                                   return reduction.endsInDotProduct();
                                 });
      if (hasProduct && (pending.empty() || !untilAllMeet))
        return group;
      std::optional<Nodes> readers = readersOf(number);
      if (!readers && !untilAllMeet)
        readers = readersOf(number, /*firstOnly=*/true);
      if (readers)
        pending.merge(*readers);
      else if (untilAllMeet)
        return {};
    }
    return {};
  }

  /// Whether the last of `group` can store the results of one of the others,
  /// for the nests after it.
  bool canKeep(size_t number, ArrayRef<size_t> group, scf::ParallelOp last) {
    const Nest &nest = *nodes[number].nest;
    std::optional<Nest> reader = Nest::of(last);
    return reader && !nest.reductions.empty() &&
           llvm::all_of(nest.stores, [&](memref::StoreOp store) {
             BufferId buffer = bufferOf(store.getMemRef());
             const Nodes &all = users[buffer];
             return canStoreAgain(*reader, store.getMemRef()) &&
                    !writers[buffer].contains(group.back()) &&
                    std::all_of(all.upper_bound(number),
                                all.upper_bound(group.back()),
                                [&](size_t user) {
                                  return llvm::is_contained(group, user);
                                });
           });
  }

  /// Whether nothing up to `last` needs the nest, which could as well run
  /// there.
  bool isBeside(size_t number, size_t last) {
    return !isDisturbed(number, last + 1) &&
           llvm::none_of(nodes[number].effects.writes, [&](BufferId buffer) {
             auto next = users[buffer].upper_bound(number);
             return next != users[buffer].end() && *next <= last;
           });
  }

  /// Puts all of `group` into its last nest. Returns why not, if it cannot.
  StringRef fuseSoftmax(ArrayRef<size_t> group) {
    size_t last = group.back();
    Draft draft(nodes[last].op);
    SmallVector<bool> movedChecks;
    SmallVector<size_t> inlined, beside, waiting;
    for (size_t number : llvm::reverse(group.drop_back())) {
      if (isBeside(number, last)) {
        beside.push_back(number);
        waiting.push_back(number);
        continue;
      }
      llvm::erase_if(waiting, [&](size_t other) {
        return addRowMap(draft.copy, *nodes[other].nest, *nodes[number].nest);
      });
      inlined.push_back(number);
      std::optional<Nodes> readers = readersOf(number);
      if (!readers || readers->empty() || *readers->rbegin() > last) {
        if (!readersOf(number, /*firstOnly=*/true) ||
            !canKeep(number, group, draft.copy))
          return "some of its results are needed elsewhere too";
        for (memref::StoreOp store : nodes[number].nest->stores)
          storeAgain(draft.copy, store.getMemRef());
      }
      Inlining inlining = inliningOf(number);
      if (isDisturbed(number, last) || failed(inlining.into(draft.copy)))
        return "its inputs change, or it is rearranged, in between";
      movedChecks.push_back(inlining.movedChecks);
    }
    if (!waiting.empty())
      return "some of its results are needed elsewhere too";
    if (StringRef reason = makeAttention(draft.copy); !reason.empty())
      return reason;
    if (std::optional<Nest> fused = Nest::of(draft.copy);
        !fused || !accepts(*fused))
      return "the kernel would be too large";
    replace(last, draft.take());
    for (auto [number, moved] : llvm::zip_equal(inlined, movedChecks))
      retire(number, moved);
    for (size_t number : beside)
      replace(number, nullptr);
    return "";
  }

  /// Flash attention: all of a softmax goes into the product that reads it.
  void absorbSoftmax(size_t first) {
    std::pair<Operation *, StringRef> refusal;
    for (bool untilAllMeet : {true, false}) {
      SmallVector<size_t> group = followToProduct(first, untilAllMeet);
      if (llvm::none_of(group, [&](size_t number) {
            return hasExponential(*nodes[number].nest);
          }))
        continue;
      StringRef reason = fuseSoftmax(group);
      if (reason.empty())
        return;
      if (!refusal.first)
        refusal = {nodes[group.back()].op, reason};
    }
    if (refusal.first)
      addNote(refusal.first,
              "the softmax before this product is stored, not fused as flash "
              "attention: " +
                  refusal.second);
  }

  Block &block;
  const Target &target;
  std::deque<Node> nodes;
  DenseMap<BufferId, Nodes> users, writers;
};

} // namespace

void fuseNests(Block &block, const Options &options) {
  using enum Round;
  Fusion fusion(block, options.target);
  for (Round round : {Expressions, Moves, Factors, Once, Passes, Once})
    fusion.run(round);
  fusion.fuseAttention();
  for (Round round : {Scores, Repeated, Norms, Kept})
    fusion.run(round);
  fusion.shareLoads();

  narrowBuffers(block);
  for (scf::ParallelOp op : llvm::to_vector(block.getOps<scf::ParallelOp>())) {
    simplifyProducts(op, options);
    if (std::optional<Nest> nest = Nest::of(op))
      mergeSiblingReductions(*nest);
  }
}

} // namespace lanewise
