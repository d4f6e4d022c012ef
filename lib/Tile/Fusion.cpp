// A producer is inlined into all its readers and erased, or left alone. Each
// round goes from the last nest to the first, and allows more than the one
// before, so that an op ends up beside the neighbour that it suits best.

#include "Tile/Fusion.h"

#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Tile/FusionRules.h"
#include "Tile/Inlining.h"

#include <deque>
#include <map>

using namespace mlir;

namespace lanewise {
namespace {

/// Makes `reader` store what it loads from `memref` back there.
void storeAgain(scf::ParallelOp reader, Value memref) {
  auto builder = OpBuilder::atBlockTerminator(reader.getBody());
  for (memref::LoadOp load : reader.getOps<memref::LoadOp>())
    if (load.getMemRef() == memref)
      memref::StoreOp::create(builder, load.getLoc(), load, memref,
                              load.getIndices());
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
      if (!fused || !accepts(*fused))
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
