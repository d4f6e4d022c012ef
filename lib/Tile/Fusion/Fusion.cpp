// A producer is inlined into all its readers and erased, or left alone. Each
// round allows more than the one before, so that an op ends up beside the
// neighbour that it suits best.

#include "Tile/Fusion/Fusion.h"

#include "Analysis/CleanUp.h"
#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Tile/Fusion/Digits.h"
#include "Tile/Fusion/Factors.h"
#include "Tile/Fusion/Inlining.h"
#include "Tile/Fusion/Maximum.h"
#include "Tile/Fusion/Online.h"
#include "Tile/Fusion/Rules.h"

#include "mlir/Transforms/RegionUtils.h"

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

private:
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
        !llvm::all_of(*readers, [&](size_t reader) {
          return allows(round, inlining.producer, *nodes[reader].nest, target);
        }))
      return;

    std::deque<Draft> drafts;
    for (size_t reader : *readers) {
      scf::ParallelOp copy = drafts.emplace_back(nodes[reader].op).copy;
      if (round == Round::Kept)
        storeAgain(copy, inlining.producer.stores.front()->getOperand(1));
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

  /// The nests from `first` to the one in which all that follows from it meets
  /// again, past a product. Empty if there is no product nearby.
  SmallVector<size_t> followToProduct(size_t first, bool &isNeededElsewhere) {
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
      if (hasProduct && (pending.empty() || isNeededElsewhere))
        return group;
      if (std::optional<Nodes> readers = readersOf(number)) {
        pending.merge(*readers);
      } else {
        isNeededElsewhere = true;
        if (std::optional<Nodes> next = readersOf(number, /*firstOnly=*/true))
          pending.merge(*next);
      }
    }
    return {};
  }

  /// Flash attention: all of a softmax goes into the product that reads it.
  void absorbSoftmax(size_t first) {
    bool isNeededElsewhere = false;
    SmallVector<size_t> group = followToProduct(first, isNeededElsewhere);
    if (group.empty() || llvm::none_of(group, [&](size_t number) {
          return hasExponential(*nodes[number].nest);
        }))
      return;
    size_t last = group.pop_back_val();
    auto decline = [&](const Twine &reason) {
      addNote(nodes[last].op,
              "the softmax before this product is stored, not fused as flash "
              "attention: " +
                  reason);
    };
    if (isNeededElsewhere)
      return decline("some of its results are needed elsewhere too");

    Draft draft(nodes[last].op);
    SmallVector<bool> movedChecks;
    for (size_t number : llvm::reverse(group)) {
      Inlining inlining = inliningOf(number);
      if (isDisturbed(number, last) || failed(inlining.into(draft.copy)))
        return decline("its inputs change, or it is rearranged, in between");
      movedChecks.push_back(inlining.movedChecks);
    }
    if (StringRef reason = makeAttention(draft.copy); !reason.empty())
      return decline(reason);
    if (std::optional<Nest> fused = Nest::of(draft.copy);
        !fused || !accepts(*fused))
      return decline("the kernel would be too large");
    replace(last, draft.take());
    for (auto [number, moved] :
         llvm::zip_equal(llvm::reverse(group), movedChecks))
      retire(number, moved);
  }

  Block &block;
  const Target &target;
  std::deque<Node> nodes;
  DenseMap<BufferId, Nodes> users, writers;
};

/// Sums that need nothing from each other share a loop, and so their loads.
void mergeSiblingReductions(const Nest &nest) {
  SmallVector<const ReductionLoop *, 2> main = nest.mainReductions();
  auto isLike = [&](const ReductionLoop *reduction) {
    return reduction->outer == nest.parallel() &&
           reduction->endsInDotProduct() &&
           llvm::all_of_zip(reduction->loops, main.front()->loops,
                            [](scf::ForOp a, scf::ForOp b) {
                              return a.getUpperBound() == b.getUpperBound();
                            });
  };
  if (main.size() < 2 || !llvm::all_of(main, isLike))
    return;
  scf::ForOp merged = mergeReductions(main);
  llvm::SetVector<Value> needed(merged->operand_begin(), merged->operand_end());
  getUsedValuesDefinedAbove(merged->getRegions(), needed);
  Operation *first = main.front()->op();
  auto isMovable = [](Operation *op) {
    return wouldOpBeTriviallyDead(op) &&
           (!op->hasAttr(reductionAttr) || op->hasAttr(prologueAttr));
  };
  if (!llvm::all_of(needed, [&](Value value) {
        return hoistBefore(value, first, isMovable);
      }))
    return merged.erase();
  merged->moveBefore(first);
  ValueRange results = merged.getResults();
  for (const ReductionLoop *reduction : main) {
    size_t count = reduction->folds.size();
    reduction->op()->replaceAllUsesWith(results.take_front(count));
    results = results.drop_front(count);
    reduction->op().erase();
  }
  tidy(nest.op);
}

} // namespace

void fuseNests(Block &block, const Options &options) {
  using enum Round;
  Fusion fusion(block, options.target);
  for (Round round : {Expressions, Moves, Factors, Once, Passes, Once})
    fusion.run(round);
  fusion.fuseAttention();
  for (Round round : {Repeated, Norms, Kept})
    fusion.run(round);

  narrowBuffers(block);
  for (scf::ParallelOp op : llvm::to_vector(block.getOps<scf::ParallelOp>())) {
    simplifyProducts(op, options);
    if (std::optional<Nest> nest = Nest::of(op))
      mergeSiblingReductions(*nest);
  }
}

} // namespace lanewise
