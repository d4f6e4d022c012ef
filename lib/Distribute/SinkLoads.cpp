// Lowering emits each op for a whole tile before the next, and drivers keep all
// that in registers: every factor of a step, or every step of an epilogue.
// Made as they are needed, few are live.

#include "Analysis/Effects.h"
#include "Dialect/Dialect.h"
#include "Distribute/Steps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {
namespace {

bool shouldSink(Operation &op) {
  if (isa<vector::LoadOp, memref::LoadOp>(op))
    return inWorkgroupMemory(op.getOperand(0));
  // In a loop, the operands of these would only stay live instead.
  if (isa<MapMatrixOp, ConvertMatrixOp>(op))
    return !op.getParentOfType<scf::ForOp>() && Effects::of(&op).writes.empty();
  return isa<ReadMatrixOp>(op);
}

/// Whether it is the loop of a product, and in no other.
bool multipliesInLanes(Operation &op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  return loop && !op.getParentOfType<scf::ForOp>() &&
         !loop.getOps<vector::FMAOp>().empty();
}

class Sinker {
public:
  explicit Sinker(const Effects &kernel) : kernel(kernel) {}

  void run(Block &block) {
    bool isEpilogue = false;
    for (Operation &op : llvm::make_early_inc_range(block)) {
      isEpilogue |= multipliesInLanes(op);
      if (shouldSink(op) || (isEpilogue && isElementwise(&op))) {
        waiting.insert(&op);
        if (readsWrittenMemory(&op))
          exposed.push_back(&op);
        continue;
      }
      placeOperands(&op, &op);
      if (mayWriteOrWait(op))
        for (Operation *load : std::exchange(exposed, {}))
          place(load, &op);
    }
  }

private:
  bool readsWrittenMemory(Operation *op) const {
    return llvm::any_of(Effects::of(op).reads, [&](BufferId buffer) {
      return kernel.writes.contains(buffer);
    });
  }

  static bool mayWriteOrWait(Operation &op) {
    auto effects = getEffectsRecursively(&op);
    return !effects || !llvm::all_of(*effects, [](const auto &each) {
      return isa<MemoryEffects::Read>(each.getEffect());
    });
  }

  void placeOperands(Operation *op, Operation *before) {
    op->walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        place(operand.getDefiningOp(), before);
    });
  }

  void place(Operation *op, Operation *before) {
    if (!waiting.erase(op))
      return;
    placeOperands(op, before);
    op->moveBefore(before);
  }

  const Effects &kernel;
  DenseSet<Operation *> waiting;
  /// Those of them that may pass no store and no barrier.
  SmallVector<Operation *> exposed;
};

} // namespace

void sinkLoads(Operation *kernel) {
  Effects effects = Effects::of(kernel);
  kernel->walk([&](Block *block) { Sinker(effects).run(*block); });
}

} // namespace lanewise
