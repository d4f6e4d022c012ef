// A tile program means what it would on one thread, so whenever two ops touch
// one buffer and either writes, all threads must finish the first before any
// starts the second. Control flow here is the same in all threads.

#include "Analysis/Effects.h"
#include "Distribute/Distribute.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise {
namespace {

/// `pending` holds the accesses since the last barrier; each returns those
/// after.
struct Placer {
  Effects place(Block &block, Effects pending);
  Effects place(Operation *op, Effects pending);
  Effects placeInRegions(Operation *op, Effects pending);

  /// What a round of each loop leaves pending. Finding it anew on each visit
  /// would take time exponential in the nesting.
  DenseMap<Operation *, Effects> leftBehind;
};

Effects Placer::placeInRegions(Operation *op, Effects pending) {
  for (Region &region : op->getRegions())
    pending = place(region.front(), pending);
  return pending;
}

Effects Placer::place(Operation *op, Effects pending) {
  if (isa<gpu::BarrierOp>(op))
    return {};
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    Effects after =
        branch.elseBlock() ? place(*branch.elseBlock(), pending) : pending;
    return after |= place(*branch.thenBlock(), pending);
  }
  if (isa<scf::ForOp, scf::WhileOp>(op)) {
    // The second round meets what the first left behind.
    if (!leftBehind.contains(op)) {
      Effects left = placeInRegions(op, pending);
      leftBehind[op] = std::move(left);
    }
    pending |= leftBehind[op];
    pending |= placeInRegions(op, pending);
    auto loop = dyn_cast<scf::WhileOp>(op);
    return loop ? place(*loop.getBeforeBody(), pending) : pending;
  }
  Effects effects = Effects::of(op);
  if (!pending.conflictsWith(effects))
    return pending |= effects;
  OpBuilder builder(op);
  gpu::BarrierOp::create(builder, op->getLoc());
  return effects;
}

Effects Placer::place(Block &block, Effects pending) {
  for (Operation &op : block)
    if (op.getNumRegions() > 0 || !isMemoryEffectFree(&op))
      pending = place(&op, std::move(pending));
  return pending;
}

} // namespace

void placeBarriers(Block &kernel) { Placer().place(kernel, {}); }

} // namespace lanewise
