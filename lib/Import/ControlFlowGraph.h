// Where each block of a reducible control-flow graph goes in structured code.
// That follows from its immediate dominator: it comes after the loops that the
// dominator is in and it is not; else in an arm of the dominator's branch, if
// no other edge leads to it; and else after that branch.

#ifndef LANEWISE_IMPORT_CONTROLFLOWGRAPH_H
#define LANEWISE_IMPORT_CONTROLFLOWGRAPH_H

#include "mlir/IR/Dominance.h"

namespace lanewise {

class ControlFlowGraph {
public:
  struct Node {
    /// In reverse postorder.
    int64_t number = 0;
    /// The header of the innermost loop that it is in, and for a header that of
    /// the loop around its own.
    mlir::Block *loop = nullptr, *outerLoop = nullptr;
    bool isInArm = false;
    /// In order: what comes after its branch, and after the loop that it heads.
    llvm::SmallVector<mlir::Block *> afterBranch, afterLoop;
    /// For a header, the edges that leave its loop.
    int64_t exits = 0;
  };

  /// Refuses an irreducible graph. All blocks must be reachable; `end` gets no
  /// place. Afterwards values leave a loop only as the arguments of blocks.
  mlir::LogicalResult analyze(mlir::Region &region, mlir::Block *end);

  const Node &operator[](mlir::Block *block) const { return nodes.at(block); }
  /// A null header stands for the whole region.
  bool contains(mlir::Block *header, mlir::Block *block) const;

private:
  mlir::Block *dominatorOf(mlir::Block *block);
  bool goesBack(mlir::Block *from, mlir::Block *to) const;
  mlir::LogicalResult findLoop(mlir::Block *header);
  /// Gives the header of the loop that it comes after, if any.
  mlir::Block *place(mlir::Block *block);
  void passValuesOut(mlir::Block *block, mlir::Block *header);

  llvm::DenseMap<mlir::Block *, Node> nodes;
  mlir::DominanceInfo dominance;
};

/// Its arguments, and the results of its own ops.
llvm::SmallVector<mlir::Value> valuesOf(mlir::Block &block);

} // namespace lanewise

#endif // LANEWISE_IMPORT_CONTROLFLOWGRAPH_H
