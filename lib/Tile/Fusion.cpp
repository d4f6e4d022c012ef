// A producer is inlined into all its readers and erased, or left alone. Each
// round goes from the last nest to the first, and allows more than the one
// before, so that an op ends up beside the neighbour that it suits best.

#include "Tile/Fusion.h"

#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Tile/Inlining.h"
#include "Tile/Tile.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <deque>
#include <map>

using namespace mlir;

namespace lanewise {
namespace {

enum class Round : uint8_t {
  /// Fills, copies, transposes, broadcasts and pads, into any readers.
  Moves,
  /// Whatever is read once for each element: chains and epilogues.
  Once,
  /// What a few passes over a row read, as in softmax and layer norm.
  Passes,
  /// A softmax, into the product that reads it.
  Attention,
  /// The product that such a softmax reads, and cheap ops into the products
  /// and windows that read each element many times.
  Repeated,
  /// What others need in memory too, into the first nest that reads all of it,
  /// which then stores it as well.
  Kept,
};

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

/// Makes `reader` store what it loads from `memref` back there.
void storeAgain(scf::ParallelOp reader, Value memref) {
  auto builder = OpBuilder::atBlockTerminator(reader.getBody());
  for (memref::LoadOp load : reader.getOps<memref::LoadOp>())
    if (load.getMemRef() == memref)
      memref::StoreOp::create(builder, load.getLoc(), load, memref,
                              load.getIndices());
}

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

class Fusion {
public:
  explicit Fusion(Block &block) : block(block) {
    for (Operation &op : block) {
      position[&op] = position.size();
      noteUses(&op);
      if (op.hasAttr(sourceOpsAttr))
        nests.push_back(&op);
    }
  }

  void run(Round round) {
    for (Operation *&op : llvm::reverse(nests))
      if (std::optional<Nest> producer = Nest::of(op);
          producer && absorb(round, *producer)) {
        for (BufferId buffer : buffersOf(op))
          users[buffer].erase(position[op]);
        op->erase();
        op = nullptr;
      }
    llvm::erase(nests, nullptr);
  }

private:
  static llvm::SmallSetVector<BufferId, 8> buffersOf(Operation *op) {
    llvm::SmallSetVector<BufferId, 8> buffers;
    op->walk([&](Operation *inner) {
      if (isa<memref::DimOp>(inner) ||
          (inner->getNumResults() > 0 && viewSource(inner->getResult(0))))
        return;
      for (Value operand : inner->getOperands())
        if (isa<BaseMemRefType>(operand.getType()))
          buffers.insert(bufferOf(operand));
    });
    return buffers;
  }

  void noteUses(Operation *op) {
    for (BufferId buffer : buffersOf(op))
      users[buffer][position[op]] = op;
  }

  auto usersAfter(Operation *op, BufferId buffer) {
    const std::map<size_t, Operation *> &all = users[buffer];
    return llvm::make_second_range(
        llvm::make_range(all.upper_bound(position[op]), all.end()));
  }

  bool isTemporary(Value memref) {
    auto alloc = rootOf(memref).getDefiningOp<memref::AllocOp>();
    return alloc && alloc->getBlock() == &block;
  }

  /// Fails unless nests are all that see what `store` wrote, until it is stored
  /// again.
  LogicalResult findReaders(Round round, Operation *producer,
                            memref::StoreOp store,
                            std::map<size_t, Nest> &readers) {
    BufferId buffer = bufferOf(store.getMemRef());
    for (Operation *op : usersAfter(producer, buffer)) {
      std::optional<Nest> nest = Nest::of(op);
      if (!nest)
        return failure();
      Effects effects = Effects::of(op);
      if (effects.reads.contains(buffer))
        readers.emplace(position[op], *nest);
      if (round == Round::Kept)
        return success(!effects.writes.contains(buffer) && !readers.empty());
      if (effects.writes.contains(buffer))
        return success(llvm::any_of(nest->stores, [&](memref::StoreOp later) {
          return (later.getMemRef() == store.getMemRef() ||
                  later.getMemRef() == rootOf(store.getMemRef())) &&
                 coversMemref(*nest, later);
        }));
    }
    return success(isTemporary(store.getMemRef()));
  }

  /// Whether a buffer that `producer` uses changes before `last` runs.
  bool isDisturbed(Operation *producer, size_t last) {
    for (BufferId buffer : buffersOf(producer))
      for (Operation *op : usersAfter(producer, buffer)) {
        if (position[op] >= last)
          break;
        if (Effects::of(op).writes.contains(buffer))
          return true;
      }
    return false;
  }

  bool absorb(Round round, const Nest &producer) {
    std::map<size_t, Nest> readers;
    bool isFresh = true;
    DenseSet<BufferId> written;
    for (memref::StoreOp store : producer.stores) {
      BufferId buffer = bufferOf(store.getMemRef());
      if (!coversMemref(producer, store) || !written.insert(buffer).second ||
          failed(findReaders(round, producer.op, store, readers)))
        return false;
      isFresh &= isTemporary(store.getMemRef()) &&
                 users[buffer].begin()->second == producer.op;
    }
    if (readers.empty())
      return true;
    if ((readers.size() > 1 && round != Round::Moves) ||
        !llvm::all_of(
            llvm::make_second_range(readers),
            [&](auto &reader) { return allows(round, producer, reader); }) ||
        isDisturbed(producer.op, readers.rbegin()->first))
      return false;

    std::deque<Draft> drafts;
    for (const Nest &reader : llvm::make_second_range(readers)) {
      scf::ParallelOp copy = drafts.emplace_back(reader.op).copy;
      if (round == Round::Kept)
        storeAgain(copy, producer.stores.front()->getOperand(1));
      if (failed(inlineInto(copy, producer, isFresh)))
        return false;
      std::optional<Nest> fused = Nest::of(copy);
      if (fused && round == Round::Attention)
        fused = succeeded(makeSoftmaxOnline(*fused)) ? Nest::of(copy)
                                                     : std::nullopt;
      if (!fused || !keepsOrder(*fused) || !sumsFit(*fused) ||
          !isModest(*fused))
        return false;
    }
    for (Draft &draft : drafts) {
      for (BufferId buffer : buffersOf(draft.original))
        users[buffer].erase(position[draft.original]);
      draft.keep();
      noteUses(draft.original);
    }
    return true;
  }

  Block &block;
  SmallVector<Operation *> nests;
  DenseMap<Operation *, size_t> position;
  /// The ops that use each buffer, by position.
  std::map<BufferId, std::map<size_t, Operation *>> users;
};

} // namespace

void fuseNests(Block &block) {
  Fusion fusion(block);
  for (Round round : {Round::Moves, Round::Once, Round::Passes, Round::Once,
                      Round::Attention, Round::Repeated, Round::Kept})
    fusion.run(round);
}

} // namespace lanewise
