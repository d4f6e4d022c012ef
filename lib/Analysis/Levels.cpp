#include "Analysis/Levels.h"

#include "Analysis/Evaluate.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise {

Level levelOf(Operation *op) {
  if (op->getParentOfType<gpu::LaunchOp>())
    return Level::Thread;
  return op->getParentOfType<scf::ForallOp>() ||
                 op->getParentOfType<scf::ParallelOp>()
             ? Level::Workgroup
             : Level::Host;
}

bool runsOnHost(Block &block) {
  // A loop or branch with no parallel work left in it becomes part of a kernel.
  return isa<FunctionOpInterface>(block.getParentOp());
}

static bool isArgument(Value value) {
  return !value.getDefiningOp() && runsOnHost(*value.getParentBlock());
}

bool isKnownOnHost(Value value, DenseMap<Value, bool> &cache) {
  // Without recursion, since a chain can be as long as the program.
  SmallVector<Value> pending = {value};
  while (!pending.empty()) {
    Value next = pending.back();
    Operation *op = next.getDefiningOp();
    bool known =
        next.getType().isIntOrIndex() &&
        (!op ? isArgument(next)
         : isa<memref::DimOp>(op)
             ? isArgument(op->getOperand(0)) && constantBits(op->getOperand(1))
             : isa<arith::ArithDialect>(op->getDialect()) &&
                   op->getNumResults() == 1);
    size_t before = pending.size();
    if (known && op && !isa<memref::DimOp>(op) && !cache.contains(next))
      for (Value operand : op->getOperands()) {
        if (auto found = cache.find(operand); found != cache.end())
          known &= found->second;
        else
          pending.push_back(operand);
      }
    if (pending.size() == before)
      cache.try_emplace(pending.pop_back_val(), known);
  }
  return cache[value];
}

} // namespace lanewise
