#include "Import/ControlFlowGraph.h"

#include "mlir/IR/RegionGraphTraits.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "llvm/ADT/PostOrderIterator.h"

using namespace mlir;

namespace lanewise {

SmallVector<Value> valuesOf(Block &block) {
  SmallVector<Value> values(block.getArguments());
  for (Operation &op : block)
    llvm::append_range(values, op.getResults());
  return values;
}

LogicalResult ControlFlowGraph::analyze(Region &region, Block *end) {
  auto order = llvm::to_vector(
      llvm::ReversePostOrderTraversal<Block *>(&region.front()));
  for (auto [number, block] : llvm::enumerate(order))
    nodes[block].number = static_cast<int64_t>(number);
  for (Block *block : order)
    if (failed(findLoop(block)))
      return failure();
  SmallVector<std::pair<Block *, Block *>> afterLoops;
  for (Block *block : llvm::drop_begin(order)) {
    if (Block *header = block == end ? nullptr : place(block))
      afterLoops.emplace_back(block, header);
    for (Block *next : block->getSuccessors())
      for (Block *loop = nodes[block].loop; !contains(loop, next);
           loop = nodes[loop].outerLoop)
        ++nodes[loop].exits;
  }
  // A later block's new arguments may be new uses in an earlier one.
  for (auto [block, header] : llvm::reverse(afterLoops))
    passValuesOut(block, header);
  return success();
}

bool ControlFlowGraph::contains(Block *header, Block *block) const {
  Block *loop = nodes.at(block).loop;
  while (loop && loop != header)
    loop = nodes.at(loop).outerLoop;
  return loop == header;
}

Block *ControlFlowGraph::dominatorOf(Block *block) {
  return dominance.getNode(block)->getIDom()->getBlock();
}

bool ControlFlowGraph::goesBack(Block *from, Block *to) const {
  return nodes.at(from).number >= nodes.at(to).number;
}

/// Outer loops must have been found first.
LogicalResult ControlFlowGraph::findLoop(Block *header) {
  SmallVector<Block *> pending;
  for (Block *from : header->getPredecessors()) {
    if (!goesBack(from, header))
      continue;
    if (!dominance.dominates(header, from))
      return emitError(from->getTerminator()->getLoc())
             << "this branch closes a loop that has several entries, so its "
                "control flow is irreducible; give the loop one header, as "
                "'mlir-opt --lift-cf-to-scf' does";
    pending.push_back(from);
  }
  if (!pending.empty())
    nodes[header].outerLoop = std::exchange(nodes[header].loop, header);
  while (!pending.empty())
    if (Block *block = pending.pop_back_val();
        std::exchange(nodes[block].loop, header) != header)
      llvm::append_range(pending, block->getPredecessors());
  return success();
}

Block *ControlFlowGraph::place(Block *block) {
  Block *dominator = dominatorOf(block), *left = nullptr;
  for (Block *loop = nodes[dominator].loop; !contains(loop, block);
       loop = nodes[loop].outerLoop)
    left = loop;
  auto entries = llvm::count_if(block->getPredecessors(), [&](Block *from) {
    return !goesBack(from, block);
  });
  if (left)
    nodes[left].afterLoop.push_back(block);
  else if (entries > 1)
    nodes[dominator].afterBranch.push_back(block);
  else
    nodes[block].isInArm = true;
  return left;
}

/// What `block` and those after it use of the loop becomes its arguments.
void ControlFlowGraph::passValuesOut(Block *block, Block *header) {
  auto isAfter = [&](OpOperand &use) {
    return dominance.dominates(block,
                               block->getParent()->findAncestorBlockInRegion(
                                   *use.getOwner()->getBlock()));
  };
  for (Block *source = block; source != header;) {
    source = dominatorOf(source);
    for (Value value : valuesOf(*source)) {
      if (llvm::none_of(value.getUses(), isAfter))
        continue;
      for (BlockOperand &edge : block->getUses())
        cast<BranchOpInterface>(edge.getOwner())
            .getSuccessorOperands(edge.getOperandNumber())
            .append(value);
      value.replaceUsesWithIf(
          block->addArgument(value.getType(), value.getLoc()), isAfter);
    }
  }
}

} // namespace lanewise
