// `scf` ops as structured control flow, with phis for what they carry.

#include "Emit/KernelEmitter.h"
#include "Schedule/Policy.h"

using namespace mlir;
using enum spv::Op;

namespace lanewise {

struct KernelEmitter::Loop {
  Id header, latch, merge;
  /// Where each phi awaits its value from the latch.
  SmallVector<size_t> pending;
};

bool KernelEmitter::tryControlFlow(Operation *op) {
  if (auto branch = dyn_cast<scf::IfOp>(op))
    emitIf(branch);
  else if (auto counted = dyn_cast<scf::ForOp>(op))
    emitFor(counted);
  else if (auto loop = dyn_cast<scf::WhileOp>(op))
    emitWhile(loop);
  else
    return false;
  return true;
}

void KernelEmitter::emitIf(scf::IfOp op) {
  Id then = module.newId(), merge = module.newId();
  Id otherwise = op.elseBlock() ? module.newId() : merge;
  module.statement(OpSelectionMerge, {merge, 0});
  module.statement(OpBranchConditional,
                   {id(op.getCondition()), then, otherwise});

  SmallVector<Words> phis(op.getNumResults());
  auto emitArm = [&](Id label, Block &block) {
    module.startBlock(label);
    emitBlock(block);
    for (auto [phi, value] :
         llvm::zip(phis, block.getTerminator()->getOperands()))
      phi.append({id(value), module.currentBlock()});
    module.statement(OpBranch, merge);
  };
  emitArm(then, *op.thenBlock());
  if (op.elseBlock())
    emitArm(otherwise, *op.elseBlock());

  module.startBlock(merge);
  for (auto [result, phi] : llvm::zip(op.getResults(), phis))
    define(result, module.compute(OpPhi, type(result.getType()), phi));
}

KernelEmitter::Loop KernelEmitter::openLoop(ValueRange variables,
                                            ArrayRef<Id> initial,
                                            spv::LoopControlMask control) {
  Loop loop = {module.newId(), module.newId(), module.newId()};
  Id entry = module.currentBlock();
  module.statement(OpBranch, loop.header);
  module.startBlock(loop.header);
  for (auto [variable, first] : llvm::zip(variables, initial)) {
    define(variable, module.compute(OpPhi, type(variable.getType()),
                                    {first, entry, 0, loop.latch}));
    loop.pending.push_back(module.bodySize() - 2);
  }
  Id test = module.newId();
  module.statement(OpLoopMerge, {loop.merge, loop.latch, word(control)});
  module.statement(OpBranch, test);
  module.startBlock(test);
  return loop;
}

void KernelEmitter::leaveUnless(const Loop &loop, Id condition) {
  Id body = module.newId();
  module.statement(OpBranchConditional, {condition, body, loop.merge});
  module.startBlock(body);
}

void KernelEmitter::closeLoop(const Loop &loop, ArrayRef<Id> next) {
  for (auto [position, value] : llvm::zip(loop.pending, next))
    module.patch(position, value);
  module.statement(OpBranch, loop.latch);
  module.startBlock(loop.latch);
  module.statement(OpBranch, loop.header);
  module.startBlock(loop.merge);
}

/// A matrix stays in registers only if its elements have constant positions. A
/// staged loop is as long as it should be, and copies of it would take
/// registers.
spv::LoopControlMask KernelEmitter::controlOf(scf::ForOp op) const {
  if (policyOf(target).hintsUnrolling) {
    if (!op.getBody()->getOps<gpu::BarrierOp>().empty())
      return spv::LoopControlMask::DontUnroll;
    if (!op.getBody()->getOps<InsertElementOp>().empty())
      return spv::LoopControlMask::Unroll;
  }
  return spv::LoopControlMask::MaskNone;
}

void KernelEmitter::emitFor(scf::ForOp op) {
  Words initial = ids(op.getInitArgs());
  initial.insert(initial.begin(), id(op.getLowerBound()));
  Loop loop = openLoop(op.getBody()->getArguments(), initial, controlOf(op));
  Value counter = op.getInductionVar();
  leaveUnless(loop,
              module.compute(op.getUnsignedCmp() ? OpULessThan : OpSLessThan,
                             declareInteger(1),
                             {id(counter), id(op.getUpperBound())}));
  emitBlock(*op.getBody());
  Words next = ids(op.getYieldedValues());
  next.insert(next.begin(), module.compute(OpIAdd, type(counter.getType()),
                                           {id(counter), id(op.getStep())}));
  closeLoop(loop, next);
  define(op.getResults(), ids(op.getRegionIterArgs()));
}

void KernelEmitter::emitWhile(scf::WhileOp op) {
  Loop loop = openLoop(op.getBeforeArguments(), ids(op.getInits()));
  emitBlock(*op.getBeforeBody());
  Words passed = ids(op.getConditionOp().getArgs());
  define(op.getAfterArguments(), passed);
  define(op.getResults(), passed);
  leaveUnless(loop, id(op.getConditionOp().getCondition()));
  emitBlock(*op.getAfterBody());
  closeLoop(loop, ids(op.getYieldOp().getResults()));
}

} // namespace lanewise
