// A product reads all its operands from workgroup memory at once, and drivers
// keep them all in registers. Loaded as they are needed, few are live.

#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Distribute/Distribute.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {

static bool loadsWorkgroupMemory(Operation &op) {
  return isa<vector::LoadOp, memref::LoadOp>(op) &&
         inWorkgroupMemory(rootOf(op.getOperand(0)));
}

static bool onlyReads(Operation &op) {
  auto effects = getEffectsRecursively(&op);
  return effects && llvm::all_of(*effects, [](const auto &each) {
           return isa<MemoryEffects::Read>(each.getEffect());
         });
}

static void sinkLoadsIn(Block &block) {
  llvm::SetVector<Operation *> waiting;
  DenseSet<Operation *> placed;
  auto place = [&](Operation *load, Operation &before) {
    if (waiting.contains(load) && placed.insert(load).second)
      load->moveBefore(&before);
  };
  for (Operation &op : llvm::make_early_inc_range(block)) {
    op.walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        place(operand.getDefiningOp(), op);
    });
    if (loadsWorkgroupMemory(op)) {
      waiting.insert(&op);
    } else if (!onlyReads(op)) {
      for (Operation *load : waiting)
        place(load, op);
      waiting.clear();
    }
  }
}

void sinkLoads(Operation *kernel) {
  kernel->walk([](Block *block) { sinkLoadsIn(*block); });
}

} // namespace lanewise
