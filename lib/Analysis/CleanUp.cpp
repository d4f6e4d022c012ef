#include "Analysis/CleanUp.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace lanewise {

void eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

void cleanUp(Operation *root) {
  eraseDeadOps(root);
  IRRewriter rewriter(root->getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, root);
}

bool hoistBefore(Value value, Operation *op,
                 function_ref<bool(Operation *)> movable) {
  Operation *source = value.getDefiningOp();
  bool isLate = source && source->getBlock() == op->getBlock() &&
                !source->isBeforeInBlock(op);
  if (!isLate && !op->isAncestor(value.getParentBlock()->getParentOp()))
    return true;
  if (!source || source == op || !movable(source))
    return false;
  llvm::SetVector<Value> needed(source->operand_begin(), source->operand_end());
  getUsedValuesDefinedAbove(source->getRegions(), needed);
  if (!llvm::all_of(needed,
                    [&](Value each) { return hoistBefore(each, op, movable); }))
    return false;
  source->moveBefore(op);
  return true;
}

bool isPureOrAllocates(Operation *op) {
  return op->getNumRegions() == 0 &&
         (isMemoryEffectFree(op) || isa<memref::AllocOp, memref::AllocaOp>(op));
}

} // namespace lanewise
