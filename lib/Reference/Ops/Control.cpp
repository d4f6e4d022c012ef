// `scf`, `cf` and calls. Parallel loops run in order.

#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;

namespace lanewise::reference {

/// How far the counter is from the end: 0 at or past it.
static uint64_t distanceLeft(Frame &frame, const Loop &loop) {
  int64_t at = frame.integer(loop.counter), end = frame.integer(loop.end);
  bool isBefore = loop.isUnsigned
                      ? loop.format.asUnsigned(at) < loop.format.asUnsigned(end)
                      : at < end;
  return isBefore ? loop.format.asUnsigned(static_cast<uint64_t>(end) - at) : 0;
}

void emitLoops(Translator &t, Operation *op, ArrayRef<Loop> loops,
               function_ref<void()> emitBody) {
  if (loops.empty())
    return emitBody();
  Loop loop = loops.front();
  Label trip = t.newLabel(), done = t.newLabel();
  t.emit(op, [=](Frame &frame) {
    frame.scalar(loop.counter) = frame.scalar(loop.start);
    int64_t step = frame.integer(loop.step);
    if (distanceLeft(frame, loop) == 0)
      frame.next = *done;
    else if (step == 0 || (step < 0 && !loop.isUnsigned))
      frame.giveUp("has a step that is not positive");
  });
  t.place(trip);
  emitLoops(t, op, loops.drop_front(), emitBody);
  t.emit([=](Frame &frame) {
    uint64_t step = loop.format.asUnsigned(frame.scalar(loop.step).bits);
    if (distanceLeft(frame, loop) <= step)
      frame.next = *done;
    Scalar &counter = frame.scalar(loop.counter);
    counter.bits = loop.format.wrap(counter.bits + step);
  });
  t.emitJump(trip);
  t.place(done);
}

namespace {

/// The results carry the values from trip to trip.
void translate(Translator &t, scf::ForOp op) {
  Slots results = t.slotsOf(op.getResults());
  Loop loop{t.slotOf(op.getInductionVar()), t.slotOf(op.getLowerBound()),
            t.slotOf(op.getUpperBound()),   t.slotOf(op.getStep()),
            Format(op.getStep().getType()), op.getUnsignedCmp()};
  t.emitMoves(op, op.getInitArgs(), results);
  emitLoops(t, op, loop, [&] {
    t.emitHandOver(results, t.slotsOf(op.getRegionIterArgs()));
    t.inlineRegion(op.getRegion(), results);
  });
}

void translate(Translator &t, scf::WhileOp op) {
  Label before = t.newLabel(), done = t.newLabel();
  Slots arguments = t.slotsOf(op.getBeforeArguments());
  scf::ConditionOp condition = op.getConditionOp();
  t.emitMoves(op, op.getInits(), arguments);
  t.place(before);
  t.inlineBlock(*op.getBeforeBody());
  t.emitJumpUnless(condition, t.slotOf(condition.getCondition()), done);
  t.emitMoves(condition, condition.getArgs(),
              t.slotsOf(op.getAfterArguments()));
  t.inlineRegion(op.getAfter(), arguments);
  t.emitJump(before);
  t.place(done);
  t.emitMoves(condition, condition.getArgs(), t.slotsOf(op.getResults()));
}

void translate(Translator &t, scf::IfOp op) {
  emitChoice(t, op, t.slotOf(op.getCondition()));
}

/// Jumps to the label of the case that `value` equals, if there is one.
void emitSwitch(Translator &t, Operation *op, Value value, Coords cases,
                ArrayRef<Label> labels) {
  t.emit(op, [slot = t.slotOf(value), cases = Sizes(cases),
              labels = llvm::to_vector(labels)](Frame &frame) {
    const auto *found = llvm::find(cases, frame.integer(slot));
    if (found != cases.end())
      frame.next = *labels[found - cases.begin()];
  });
}

void translate(Translator &t, scf::IndexSwitchOp op) {
  Label done = t.newLabel();
  auto labels =
      llvm::map_to_vector(op.getCases(), [&](int64_t) { return t.newLabel(); });
  emitSwitch(t, op, op.getArg(), op.getCases(), labels);
  t.inlineRegion(op.getDefaultRegion(), t.slotsOf(op.getResults()));
  for (auto [label, region] : llvm::zip_equal(labels, op.getCaseRegions())) {
    t.emitJump(done);
    t.place(label);
    t.inlineRegion(region, t.slotsOf(op.getResults()));
  }
  t.place(done);
}

SmallVector<Loop> loopsOf(Translator &t, LoopLikeOpInterface op) {
  auto slot = [&](OpFoldResult bound) {
    if (auto value = dyn_cast<Value>(bound))
      return t.slotOf(value);
    return t.constant(cast<IntegerAttr>(cast<Attribute>(bound)).getInt());
  };
  SmallVector<Value> counters = *op.getLoopInductionVars();
  SmallVector<OpFoldResult> starts = *op.getLoopLowerBounds(),
                            ends = *op.getLoopUpperBounds(),
                            steps = *op.getLoopSteps();
  SmallVector<Loop> loops;
  for (auto [counter, start, end, step] :
       llvm::zip_equal(counters, starts, ends, steps))
    loops.push_back({t.slotOf(counter), slot(start), slot(end), slot(step)});
  return loops;
}

void translate(Translator &t, scf::ParallelOp op) {
  auto reduce = cast<scf::ReduceOp>(op.getBody()->getTerminator());
  t.emitMoves(op, op.getInitVals(), t.slotsOf(op.getResults()));
  emitLoops(t, op, loopsOf(t, op), [&] {
    t.inlineBlock(*op.getBody());
    for (auto [total, term, region] : llvm::zip_equal(
             op.getResults(), reduce.getOperands(), reduce.getReductions())) {
      t.emitMoves({t.slotOf(total), t.slotOf(term)},
                  t.slotsOf(region.getArguments()));
      t.inlineRegion(region, t.slotOf(total));
    }
  });
}

/// Every iteration reads the outputs as they were, and writes copies of them.
void translate(Translator &t, scf::ForallOp op) {
  t.emit(op, [op](Frame &frame) mutable {
    for (auto [result, output] : llvm::zip(op.getResults(), op.getOutputs())) {
      View own = frame.view(output).copy();
      own.home = frame.view(output).home;
      frame.set(result, std::move(own));
    }
  });
  emitLoops(t, op, loopsOf(t, op), [&] {
    t.emitMoves(t.slotsOf(op.getOutputs()), t.slotsOf(op.getRegionOutArgs()));
    t.inlineBlock(*op.getBody());
    for (Operation &inner : op.getTerminator().getYieldingOps()) {
      auto insert = dyn_cast<tensor::ParallelInsertSliceOp>(inner);
      if (!insert)
        return t.emitGivingUp(&inner, "is not an op that the reference knows");
      Value result = op.getTiedOpResult(
          op.getTiedOpOperand(cast<BlockArgument>(insert.getDest())));
      t.emit(insert, [=](Frame &frame) mutable {
        copyChecked(
            frame, frame.view(insert.getSource()),
            sliceOf(frame, frame.view(result), insert, insert.getSourceType()));
      });
    }
  });
}

void translate(Translator &t, func::CallOp op) {
  t.inlineCall(op,
               t.symbols.lookupNearestSymbolFrom<FunctionOpInterface>(
                   op, op.getCalleeAttr()),
               op.getOperands(), t.slotsOf(op.getResults()));
}

void translate(Translator &t, cf::AssertOp op) {
  t.emit(op, [op, holds = t.slotOf(op.getArg())](Frame &frame) mutable {
    if (!frame.integer(holds))
      frame.fault("fails: " + op.getMsg());
  });
}

void translate(Translator &t, cf::BranchOp op) {
  t.emitBranch(op, op.getDest(), op.getDestOperands());
}

void translate(Translator &t, cf::CondBranchOp op) {
  Label otherwise = t.newLabel();
  t.emitJumpUnless(op, t.slotOf(op.getCondition()), otherwise);
  t.emitBranch(op, op.getTrueDest(), op.getTrueDestOperands());
  t.place(otherwise);
  t.emitBranch(op, op.getFalseDest(), op.getFalseDestOperands());
}

void translate(Translator &t, cf::SwitchOp op) {
  Sizes cases;
  SmallVector<Label> labels;
  if (DenseIntElementsAttr values = op.getCaseValuesAttr())
    for (const APInt &value : values) {
      cases.push_back(value.getSExtValue());
      labels.push_back(t.newLabel());
    }
  emitSwitch(t, op, op.getFlag(), cases, labels);
  t.emitBranch(op, op.getDefaultDestination(), op.getDefaultOperands());
  for (auto [i, label] : llvm::enumerate(labels)) {
    t.place(label);
    t.emitBranch(op, op.getCaseDestinations()[i], op.getCaseOperands(i));
  }
}

void translate(Translator &t, ub::UnreachableOp op) {
  t.emit(op, [](Frame &frame) { frame.fault("is reached"); });
}

} // namespace

void emitChoice(Translator &t, Operation *op, Slot condition) {
  Label otherwise = t.newLabel(), done = t.newLabel();
  Slots results = t.slotsOf(op->getResults());
  t.emitJumpUnless(op, condition, otherwise);
  t.inlineRegion(op->getRegion(0), results);
  t.emitJump(done);
  t.place(otherwise);
  t.inlineRegion(op->getRegion(1), results);
  t.place(done);
}

void addControlOps(OpTable &table) {
  table.addTranslated<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp,
                      scf::ParallelOp, scf::ForallOp, func::CallOp,
                      cf::AssertOp, cf::BranchOp, cf::CondBranchOp,
                      cf::SwitchOp, ub::UnreachableOp>(
      [](Translator &t, auto op) { translate(t, op); });
  table.addTranslated<scf::ExecuteRegionOp, memref::AllocaScopeOp>(
      [](Translator &t, Operation *op) {
        t.inlineRegion(op->getRegion(0), t.slotsOf(op->getResults()));
      });
}

} // namespace lanewise::reference
