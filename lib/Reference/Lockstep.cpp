// A stretch of ops in which threads do not meet becomes one loop over threads.
// A condition or a loop in which they do is run for all threads together, with
// an array that says which of them are active.

#include "Reference/Threads.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise::reference {

Workgroup::Workgroup(Speller &b, gpu::LaunchOp launch, int64_t subgroupSize)
    : b(b), launch(launch),
      threads(b.mul(b.mul(launch.getBlockSizeX(), launch.getBlockSizeY()),
                    launch.getBlockSizeZ())),
      subgroupSize(b.number(subgroupSize)) {}

Value Workgroup::perThread(Type type) {
  OpBuilder::InsertionGuard restore(b);
  b.setInsertionPointAfterValue(threads);
  return b.allocate(MemRefType::get(ShapedType::kDynamic, type), threads);
}

Value Workgroup::slotsOf(Value value) {
  auto [entry, isNew] = slots.try_emplace(value);
  if (isNew)
    entry->second = perThread(value.getType());
  return entry->second;
}

Value Workgroup::get(Value value, Value thread) {
  if (!launch.getBody().isAncestor(value.getParentRegion()))
    return value;
  if (matchPattern(value, m_Constant()))
    return b.clone(*value.getDefiningOp())->getResult(0);
  return b.load(slotsOf(value), thread);
}

void Workgroup::set(Value value, Value thread, Value contents) {
  b.store(contents, slotsOf(value), thread);
}

void Workgroup::forThreads(Value active, function_ref<void(Value)> body) {
  b.forEach(threads, [&](ValueRange thread) {
    b.when(active ? b.load(active, thread) : b.truth(true), {}, [&] {
      body(thread.front());
      return Value();
    });
  });
}

namespace {

bool threadsMeetIn(Operation *op) {
  return op
      ->walk([](Operation *inner) {
        return isa<gpu::BarrierOp>(inner) || isCollective(inner)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

class Lockstep : public Workgroup {
public:
  using Workgroup::Workgroup;
  LogicalResult run(ArrayRef<Operation *> threadMemory);

private:
  using Condition = function_ref<Value(Value thread)>;

  void emitBlock(Block &block, Value active);
  void emitStretch(ArrayRef<Operation *> ops, Value active);
  void emit(scf::IfOp op, Value active);
  void emit(scf::IndexSwitchOp op, Value active);
  void emit(scf::ForOp op, Value active);
  void emit(scf::WhileOp op, Value active);
  void emitBranch(Region &region, Value active, Condition taken);
  void repeat(Value active, function_ref<void(Value)> before,
              Condition continues, function_ref<void(Value)> body);
  Value narrow(Value active, Condition condition, Value into = {});
  void assign(ValueRange targets, ValueRange sources, Value active);
  void setIds(ValueRange block, Value thread);

  LogicalResult status = success();
  llvm::DenseSet<Operation *> hoisted;
};

void Lockstep::emitStretch(ArrayRef<Operation *> ops, Value active) {
  if (ops.empty())
    return;
  llvm::DenseSet<Operation *> members(ops.begin(), ops.end());
  Block *block = ops.front()->getBlock();
  auto isInside = [&](Operation *op) {
    return members.contains(block->findAncestorOpInBlock(*op));
  };
  forThreads(active, [&](Value thread) {
    IRMapping own;
    for (Operation *op : ops) {
      op->walk([&](Operation *inner) {
        for (Value used : inner->getOperands()) {
          Operation *owner = used.getDefiningOp();
          if (!own.contains(used) &&
              !isInside(owner ? owner : used.getParentBlock()->getParentOp()))
            own.map(used, get(used, thread));
        }
      });
      b.clone(*op, own);
      for (Value result : op->getResults())
        if (!llvm::all_of(result.getUsers(), isInside))
          set(result, thread, own.lookup(result));
    }
  });
}

void Lockstep::emitBlock(Block &block, Value active) {
  SmallVector<Operation *> stretch;
  for (Operation &op : block.without_terminator()) {
    if (hoisted.contains(&op))
      continue;
    if (!threadsMeetIn(&op)) {
      stretch.push_back(&op);
      continue;
    }
    emitStretch(std::exchange(stretch, {}), active);
    llvm::TypeSwitch<Operation *>(&op)
        .Case([](gpu::BarrierOp) {})
        .Case<scf::IfOp, scf::IndexSwitchOp, scf::ForOp, scf::WhileOp>(
            [&](auto typed) { emit(typed, active); })
        .Default([&](Operation *other) {
          if (failed(emitCollective(*this, other, active)))
            status = failure();
        });
  }
  emitStretch(stretch, active);
}

/// The threads of `active` for which `condition` holds.
Value Lockstep::narrow(Value active, Condition condition, Value into) {
  if (!into)
    into = perThread(b.getI1Type());
  forThreads({}, [&](Value thread) {
    Value was = active ? b.load(active, thread) : b.truth(true);
    b.store(b.when(was, was, [&] { return condition(thread); }), into, thread);
  });
  return into;
}

void Lockstep::assign(ValueRange targets, ValueRange sources, Value active) {
  forThreads(active, [&](Value thread) {
    auto values = llvm::map_to_vector(
        sources, [&](Value source) { return get(source, thread); });
    for (auto [target, value] : llvm::zip_equal(targets, values))
      set(target, thread, value);
  });
}

void Lockstep::emitBranch(Region &region, Value active, Condition taken) {
  if (region.empty())
    return;
  Value inside = narrow(active, taken);
  emitBlock(region.front(), inside);
  assign(region.getParentOp()->getResults(),
         region.front().getTerminator()->getOperands(), inside);
}

void Lockstep::emit(scf::IfOp op, Value active) {
  for (Region &region : op->getRegions())
    emitBranch(region, active, [&](Value thread) {
      return b.equal(get(op.getCondition(), thread),
                     b.truth(&region == &op.getThenRegion()));
    });
}

void Lockstep::emit(scf::IndexSwitchOp op, Value active) {
  auto matches = [&](Value thread, int64_t label) {
    return b.equal(get(op.getArg(), thread), b.number(label));
  };
  for (auto [region, label] : llvm::zip(op.getCaseRegions(), op.getCases()))
    emitBranch(region, active,
               [&](Value thread) { return matches(thread, label); });
  emitBranch(op.getDefaultRegion(), active, [&](Value thread) {
    Value none = b.truth(true);
    for (int64_t label : op.getCases())
      none = b.select(matches(thread, label), b.truth(false), none);
    return none;
  });
}

/// Loops while any thread continues. The callbacks get the threads that do.
void Lockstep::repeat(Value active, function_ref<void(Value)> before,
                      Condition continues, function_ref<void(Value)> body) {
  Value running = narrow(active, [&](Value) { return b.truth(true); });
  scf::WhileOp::create(
      b, TypeRange(), ValueRange(),
      [&](OpBuilder &, Location, ValueRange) {
        before(running);
        narrow(running, continues, running);
        Value any =
            b.fold(threads, b.truth(false), [&](ValueRange t, Value any) {
              return b.select(any, any, b.load(running, t));
            });
        scf::ConditionOp::create(b, any, ValueRange());
      },
      [&](OpBuilder &, Location, ValueRange) {
        body(running);
        scf::YieldOp::create(b);
      });
}

void Lockstep::emit(scf::ForOp op, Value active) {
  Value counter = op.getInductionVar();
  assign(counter, op.getLowerBound(), active);
  assign(op.getRegionIterArgs(), op.getInitArgs(), active);
  auto continues = [&](Value thread) -> Value {
    return arith::CmpIOp::create(
        b,
        op.getUnsignedCmp() ? arith::CmpIPredicate::ult
                            : arith::CmpIPredicate::slt,
        get(counter, thread), get(op.getUpperBound(), thread));
  };
  repeat(
      active, [](Value) {}, continues,
      [&](Value running) {
        emitBlock(*op.getBody(), running);
        assign(op.getRegionIterArgs(), op.getYieldedValues(), running);
        forThreads(running, [&](Value thread) {
          Value step = get(op.getStep(), thread);
          set(counter, thread, b.add(get(counter, thread), step));
        });
      });
  assign(op.getResults(), op.getRegionIterArgs(), active);
}

void Lockstep::emit(scf::WhileOp op, Value active) {
  scf::ConditionOp condition = op.getConditionOp();
  assign(op.getBeforeArguments(), op.getInits(), active);
  repeat(
      active,
      [&](Value running) {
        emitBlock(*op.getBeforeBody(), running);
        assign(op.getAfterArguments(), condition.getArgs(), running);
      },
      [&](Value thread) { return get(condition.getCondition(), thread); },
      [&](Value running) {
        emitBlock(*op.getAfterBody(), running);
        assign(op.getBeforeArguments(), op.getYieldOp().getOperands(), running);
      });
  assign(op.getResults(), op.getAfterArguments(), active);
}

/// `block` is in the order of loops: z, y, x.
void Lockstep::setIds(ValueRange block, Value thread) {
  gpu::KernelDim3 blockIds = launch.getBlockIds();
  gpu::KernelDim3 threadIds = launch.getThreadIds();
  set(blockIds.z, thread, block[0]);
  set(blockIds.y, thread, block[1]);
  set(blockIds.x, thread, block[2]);
  Value row = b.div(thread, launch.getBlockSizeX());
  set(threadIds.x, thread, b.rem(thread, launch.getBlockSizeX()));
  set(threadIds.y, thread, b.rem(row, launch.getBlockSizeY()));
  set(threadIds.z, thread, b.div(row, launch.getBlockSizeY()));
}

LogicalResult Lockstep::run(ArrayRef<Operation *> threadMemory) {
  hoisted.insert(threadMemory.begin(), threadMemory.end());
  for (Operation *memory : threadMemory)
    forThreads({}, [&](Value thread) {
      Value own = memory->getResult(0);
      set(own, thread,
          memref::AllocOp::create(b, cast<MemRefType>(own.getType())));
    });
  b.forEach(
      {launch.getGridSizeZ(), launch.getGridSizeY(), launch.getGridSizeX()},
      [&](ValueRange block) {
        forThreads({}, [&](Value thread) { setIds(block, thread); });
        emitBlock(launch.getBody().front(), {});
      });
  return status;
}

} // namespace

LogicalResult runInLockstep(gpu::LaunchOp launch,
                            ArrayRef<Operation *> threadMemory,
                            int64_t subgroupSize) {
  Speller b(launch);
  if (failed(Lockstep(b, launch, subgroupSize).run(threadMemory)))
    return failure();
  b.replace(launch, {});
  return success();
}

} // namespace lanewise::reference
