// The ops of a block, and the buffers through which they depend on each other.

#ifndef LANEWISE_TILE_FUSION_GRAPH_H
#define LANEWISE_TILE_FUSION_GRAPH_H

#include "Analysis/Effects.h"
#include "Tile/Fusion/Inlining.h"
#include "Tile/Fusion/Savings.h"

#include <deque>
#include <set>

namespace lanewise {

/// Nodes are named by their place in the block.
using Nodes = std::set<size_t>;

class NestGraph {
public:
  struct Node {
    /// Null once it is gone.
    mlir::Operation *op;
    std::optional<Nest> nest;
    llvm::SmallSetVector<BufferId, 8> buffers;
    Effects effects;
    std::optional<NestWork> work;
  };

  explicit NestGraph(mlir::Block &block);

  size_t size() const { return nodes.size(); }
  const Node &operator[](size_t number) const { return nodes[number]; }
  const Nest &nest(size_t number) const { return *nodes[number].nest; }
  const NestWork &workOf(size_t number);
  const Nodes &usersOf(BufferId buffer) { return users[buffer]; }
  const Nodes &writersOf(BufferId buffer) { return writers[buffer]; }
  std::optional<size_t> lastWriter(BufferId buffer, size_t before);

  /// None unless nests are all that see what it stores. With `firstOnly`, only
  /// the first has to be one.
  std::optional<Nodes> readersOf(size_t producer, bool firstOnly = false);
  bool isTemporary(mlir::Value memref) const;
  /// Whether a buffer that `producer` uses changes before `last` runs.
  bool isDisturbed(size_t producer, size_t last);
  /// Whether nothing up to `last` needs the nest, which could as well run
  /// there.
  bool isBeside(size_t number, size_t last);
  Inlining inliningOf(size_t producer);

  /// Looks at an op anew.
  void refresh(size_t number) { place(number, nodes[number].op); }
  /// Erases the node's op. `op` may be null.
  void replace(size_t number, mlir::Operation *op);
  /// Only the assertions that no reader has taken over stay.
  void retire(size_t number, bool movedChecks);

  /// The nodes that have changed, and those that they read from.
  std::vector<size_t> touched;

private:
  void place(size_t number, mlir::Operation *op);
  mlir::LogicalResult findReaders(size_t producer, mlir::memref::StoreOp store,
                                  bool firstOnly, Nodes &readers);

  mlir::Block &block;
  std::deque<Node> nodes;
  llvm::DenseMap<BufferId, Nodes> users, writers;
};

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_GRAPH_H
