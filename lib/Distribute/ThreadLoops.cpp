// Code in a tile program that single threads run.

#include "Analysis/Effects.h"
#include "Analysis/Phis.h"
#include "Dialect/Dialect.h"
#include "Distribute/Steps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise {
namespace {

bool needsWholeTeam(Operation *op) {
  return op
      ->walk([](Operation *inner) {
        bool shared =
            isa<scf::ParallelOp, gpu::BarrierOp>(inner) ||
            llvm::any_of(inner->getOperandTypes(), llvm::IsaPred<VectorType>) ||
            llvm::any_of(inner->getResultTypes(), llvm::IsaPred<VectorType>);
        return shared ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

void runOnce(Operation *op) {
  OpBuilder builder(op);
  Location loc = op->getLoc();
  Value zero = arith::ConstantIndexOp::create(builder, loc, 0);
  Value one = arith::ConstantIndexOp::create(builder, loc, 1);
  auto once = scf::ParallelOp::create(builder, loc, zero, one, one);
  op->moveBefore(once.getBody()->getTerminator());
  for (Value result : op->getResults()) {
    if (result.use_empty())
      continue;
    builder.setInsertionPoint(once);
    Value slot =
        memref::AllocaOp::create(builder, loc, slotType(result.getType()));
    builder.setInsertionPointAfter(once);
    result.replaceAllUsesWith(loadWhole(builder, result.getType(), slot));
    builder.setInsertionPointAfter(op);
    storeWhole(builder, result, slot);
  }
}

} // namespace

void isolateScalarEffects(Block &kernel) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(kernel))) {
    if (!needsWholeTeam(op)) {
      if (!Effects::of(op).writes.empty())
        runOnce(op);
    } else if (isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op)) {
      for (Region &region : op->getRegions())
        llvm::for_each(region, isolateScalarEffects);
    }
  }
}

void shareAssertions(Block &kernel) {
  for (Operation *op : teamOps(kernel)) {
    auto assertion = dyn_cast<cf::AssertOp>(op);
    auto all =
        assertion
            ? assertion.getArg().getDefiningOp<vector::MultiDimReductionOp>()
            : nullptr;
    if (!all || all.getKind() != vector::CombiningKind::AND ||
        !matchPattern(all.getAcc(), m_One()))
      continue;
    OpBuilder builder(op);
    AssertAllOp::create(builder, op->getLoc(), all.getSource(),
                        assertion.getMsg());
    op->erase();
  }
}

SmallVector<Operation *> teamOps(Block &kernel) {
  SmallVector<Operation *> ops;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    return isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op) ? WalkResult::advance()
                                                        : WalkResult::skip();
  });
  return ops;
}

void lowerThreadLoops(Block &kernel, const Team &team) {
  SmallVector<scf::ParallelOp> loops;
  kernel.walk([&](scf::ParallelOp loop) { loops.push_back(loop); });
  for (scf::ParallelOp loop : loops) {
    // Earlier steps leave one dimension that counts from 0 by 1.
    FactCache facts;
    Site site(loop, loop.getLoc(), team, facts);
    Index count = site.index.of(OpFoldResult(loop.getUpperBound().front()));
    Value counter = site.index.emit(team.thread);
    Block *block = nullptr;
    if (site.index.facts(count).max <= team.threads) {
      block = scf::IfOp::create(
                  site.builder, site.loc,
                  site.index.emit(site.index.less(team.thread, count)))
                  .thenBlock();
    } else {
      block = scf::ForOp::create(site.builder, site.loc, counter,
                                 loop.getUpperBound().front(),
                                 site.index.emit(Index(team.threads)))
                  .getBody();
      counter = block->getArgument(0);
    }
    loop.getInductionVars().front().replaceAllUsesWith(counter);
    loop.getBody()->getTerminator()->erase();
    block->getOperations().splice(block->begin(),
                                  loop.getBody()->getOperations());
    loop.erase();
  }
}

} // namespace lanewise
