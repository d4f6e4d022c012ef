// A tile program means what it would on one thread, so whenever two ops touch
// the same memory and either writes, all threads must finish the first before
// any starts the second. Control flow here is the same in all threads.

#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Distribute/Steps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace lanewise {
namespace {

/// An access to a whole buffer, or to one allocation's bytes of workgroup
/// memory.
struct Touch {
  BufferId buffer;
  bool writes, isWorkgroupMemory;
  int64_t begin = 0, end = INT64_MAX;

  bool conflictsWith(const Touch &other) const {
    return buffer == other.buffer && (writes || other.writes) &&
           begin < other.end && other.begin < end;
  }
  bool operator==(const Touch &) const = default;
};

using Touches = SmallVector<Touch, 8>;

Touch touchOf(Value memory, bool writes) {
  Touch touch{bufferOf(memory), writes, inWorkgroupMemory(memory)};
  for (; memory && touch.isWorkgroupMemory; memory = viewSource(memory))
    if (auto view = memory.getDefiningOp<memref::ViewOp>();
        view && !viewSource(view.getSource()))
      if (std::optional<int64_t> start =
              getConstantIntValue(view.getByteShift());
          start && view.getType().hasStaticShape()) {
        touch.begin = *start;
        touch.end = *start + view.getType().getNumElements() *
                                 storageBytes(view.getType().getElementType());
      }
  return touch;
}

void add(Touches &touches, ArrayRef<Touch> more) {
  for (const Touch &touch : more)
    if (!llvm::is_contained(touches, touch))
      touches.push_back(touch);
}

/// Of `op` and all the ops in it.
Touches touchesOf(Operation *op) {
  Touches touches;
  op->walk([&](MemoryEffectOpInterface inner) {
    SmallVector<MemoryEffects::EffectInstance> effects;
    inner.getEffects(effects);
    for (const MemoryEffects::EffectInstance &effect : effects) {
      // Some ops do not say which operand they mean.
      Value named = effect.getValue();
      for (Value memory : named ? ValueRange(named) : inner->getOperands())
        if (isa<BaseMemRefType>(memory.getType()) &&
            isa<MemoryEffects::Read, MemoryEffects::Write>(effect.getEffect()))
          add(touches,
              touchOf(memory, isa<MemoryEffects::Write>(effect.getEffect())));
    }
  });
  return touches;
}

/// A barrier that orders accesses to buffers makes a GPU wait for those under
/// way.
enum class Need : uint8_t { None, WorkgroupMemory, Buffers };

Need needBetween(ArrayRef<Touch> before, ArrayRef<Touch> after) {
  Need need = Need::None;
  for (const Touch &a : before)
    for (const Touch &b : after)
      if (a.conflictsWith(b))
        need = std::max(need, a.isWorkgroupMemory ? Need::WorkgroupMemory
                                                  : Need::Buffers);
  return need;
}

Touches afterBarrier(Touches pending, Need kind) {
  llvm::erase_if(pending, [&](const Touch &touch) {
    return kind == Need::Buffers || touch.isWorkgroupMemory;
  });
  return pending;
}

/// Makes `op`, which touches `next`, wait for what it must.
Touches waitBefore(Operation *op, ArrayRef<Touch> next, Touches pending) {
  Need need = needBetween(pending, next);
  if (need == Need::None)
    return pending;
  OpBuilder builder(op);
  Operation *barrier = op->getPrevNode();
  if (!isa_and_nonnull<gpu::BarrierOp>(barrier) ||
      barrier->hasAttr(deviceFenceAttr))
    barrier = gpu::BarrierOp::create(builder, op->getLoc());
  if (need == Need::WorkgroupMemory)
    barrier->setAttr(workgroupOnlyAttr, builder.getUnitAttr());
  else
    barrier->removeAttr(workgroupOnlyAttr);
  return afterBarrier(std::move(pending), need);
}

/// `pending` holds the accesses that no barrier has followed yet; each function
/// returns those after.
class Placer {
public:
  Touches place(Block &block, Touches pending) {
    for (Operation &op : block)
      if (op.getNumRegions() > 0 || !isMemoryEffectFree(&op))
        pending = place(&op, std::move(pending));
    return pending;
  }

private:
  Touches placeInRegions(Operation *op, Touches pending) {
    for (Region &region : op->getRegions())
      pending = place(region.front(), pending);
    return pending;
  }

  Touches placeInLoop(Operation *op, Touches pending) {
    // A loop that needs no barrier of its own waits once, before it starts.
    bool isDisjoint = op->hasAttr(disjointAttr);
    if (Touches own = touchesOf(op);
        isDisjoint || needBetween(own, own) == Need::None)
      pending = waitBefore(op, own, std::move(pending));
    // The second round meets what the first left behind.
    if (!leftBehind.contains(op)) {
      Touches left = placeInRegions(op, pending);
      if (isDisjoint)
        llvm::erase_if(
            left, [](const Touch &touch) { return !touch.isWorkgroupMemory; });
      leftBehind[op] = std::move(left);
    }
    add(pending, leftBehind[op]);
    add(pending, placeInRegions(op, pending));
    auto loop = dyn_cast<scf::WhileOp>(op);
    return loop ? place(*loop.getBeforeBody(), pending) : pending;
  }

  Touches place(Operation *op, Touches pending) {
    if (isa<gpu::BarrierOp>(op))
      return afterBarrier(std::move(pending), op->hasAttr(workgroupOnlyAttr)
                                                  ? Need::WorkgroupMemory
                                                  : Need::Buffers);
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      Touches after =
          branch.elseBlock() ? place(*branch.elseBlock(), pending) : pending;
      add(after, place(*branch.thenBlock(), pending));
      return after;
    }
    if (isa<scf::ForOp, scf::WhileOp>(op))
      return placeInLoop(op, std::move(pending));
    Touches own = touchesOf(op);
    pending = waitBefore(op, own, std::move(pending));
    // An exchange ends with a barrier of its own, and reads after that.
    if (isa<ExchangeOp>(op)) {
      pending = afterBarrier(std::move(pending), Need::WorkgroupMemory);
      llvm::erase_if(own, [](const Touch &touch) { return touch.writes; });
    }
    add(pending, own);
    return pending;
  }

  /// What a round of each loop leaves pending. Finding it anew on each visit
  /// would take time exponential in the nesting.
  DenseMap<Operation *, Touches> leftBehind;
};

} // namespace

void placeBarriers(Block &kernel) { Placer().place(kernel, {}); }

} // namespace lanewise
