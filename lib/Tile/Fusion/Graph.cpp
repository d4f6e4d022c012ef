#include "Tile/Fusion/Graph.h"

#include "Analysis/View.h"
#include "Tile/Fusion/Digits.h"

using namespace mlir;

namespace lanewise {

NestGraph::NestGraph(Block &block) : block(block) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (Nest::of(op))
      removeDivisions(cast<scf::ParallelOp>(op));
    else if (op->getNumRegions() == 0 &&
             llvm::none_of(op->getOperandTypes(),
                           llvm::IsaPred<BaseMemRefType>))
      continue;
    nodes.emplace_back();
    place(nodes.size() - 1, op);
  }
}

const NestWork &NestGraph::workOf(size_t number) {
  Node &node = nodes[number];
  if (!node.work)
    node.work.emplace(*node.nest);
  return *node.work;
}

std::optional<size_t> NestGraph::lastWriter(BufferId buffer, size_t before) {
  const Nodes &all = writers[buffer];
  auto next = all.lower_bound(before);
  return next == all.begin() ? std::nullopt : std::optional(*std::prev(next));
}

void NestGraph::place(size_t number, Operation *op) {
  Node &node = nodes[number];
  auto touch = [&] {
    for (BufferId buffer : node.effects.reads)
      if (std::optional<size_t> source = lastWriter(buffer, number))
        touched.push_back(*source);
  };
  touched.push_back(number);
  for (BufferId buffer : node.buffers) {
    users[buffer].erase(number);
    writers[buffer].erase(number);
  }
  touch();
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
  touch();
}

void NestGraph::replace(size_t number, Operation *op) {
  nodes[number].op->erase();
  place(number, op);
}

void NestGraph::retire(size_t number, bool movedChecks) {
  const Nest &nest = *nodes[number].nest;
  if (nest.checks.empty() || movedChecks)
    return replace(number, nullptr);
  for (memref::StoreOp store : nest.stores)
    store.erase();
  tidy(nest.op);
  place(number, nest.op);
}

bool NestGraph::isTemporary(Value memref) const {
  auto alloc = rootOf(memref).getDefiningOp<memref::AllocOp>();
  return alloc && alloc->getBlock() == &block;
}

/// Fails unless nests are all that see what `store` wrote, until it is stored
/// again.
LogicalResult NestGraph::findReaders(size_t producer, memref::StoreOp store,
                                     bool firstOnly, Nodes &readers) {
  BufferId buffer = bufferOf(store.getMemRef());
  const Nodes &all = users[buffer];
  for (size_t number : llvm::make_range(all.upper_bound(producer), all.end())) {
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

std::optional<Nodes> NestGraph::readersOf(size_t producer, bool firstOnly) {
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

bool NestGraph::isDisturbed(size_t producer, size_t last) {
  return llvm::any_of(nodes[producer].buffers, [&](BufferId buffer) {
    auto next = writers[buffer].upper_bound(producer);
    return next != writers[buffer].end() && *next < last;
  });
}

bool NestGraph::isBeside(size_t number, size_t last) {
  return !isDisturbed(number, last + 1) &&
         llvm::none_of(nodes[number].effects.writes, [&](BufferId buffer) {
           auto next = users[buffer].upper_bound(number);
           return next != users[buffer].end() && *next <= last;
         });
}

Inlining NestGraph::inliningOf(size_t producer) {
  const Nest &nest = *nodes[producer].nest;
  return {nest, llvm::all_of(nest.stores, [&](memref::StoreOp store) {
            return isTemporary(store.getMemRef()) &&
                   *users[bufferOf(store.getMemRef())].begin() == producer;
          })};
}

} // namespace lanewise
