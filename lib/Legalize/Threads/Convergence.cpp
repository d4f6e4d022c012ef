#include "Legalize/Threads/Convergence.h"

#include "Analysis/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Whether all threads certainly agree on `values`.
bool areUniform(ValueRange values) {
  SetVector<Value> needed(values.begin(), values.end());
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    Operation *op = value.getDefiningOp();
    if (scf::ForOp loop = scf::getForInductionVarOwner(value))
      needed.insert_range(loop->getOperands().take_front(3));
    else if (op && op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
             (!isa<gpu::GPUDialect>(op->getDialect()) ||
              isa<gpu::BlockIdOp, gpu::GridDimOp>(op)))
      needed.insert_range(op->getOperands());
    else if (op || !isa<gpu::GPUFuncOp>(value.getParentBlock()->getParentOp()))
      return false;
  }
  return true;
}

/// Whether all threads take the same way through a branch or a loop.
bool isUniform(Operation *op) {
  if (op->walk([](gpu::BarrierOp) {
          return WalkResult::interrupt();
        }).wasInterrupted())
    return true;
  return isa<scf::IfOp, scf::ForOp>(op) &&
         areUniform(op->getOperands().take_front(3));
}

class Converger {
public:
  Converger(gpu::GPUFuncOp kernel, ArrayRef<Operation *> ops)
      : rewriter(kernel), loc(kernel.getLoc()) {
    for (Operation *op : ops) {
      masks[op] = {};
      while ((op = op->getParentOp()) != kernel)
        around.insert(op);
    }
    rewriter.setInsertionPointToStart(&kernel.front());
    all = arith::ConstantIntOp::create(rewriter, loc, 1, 1);
    converge(kernel.front(), all);
  }

  ThreadMasks masks;

private:
  void converge(Block &block, Value active) {
    for (Operation &op : llvm::make_early_inc_range(block.without_terminator()))
      converge(&op, active);
  }

  void converge(Operation *op, Value active) {
    rewriter.setInsertionPoint(op);
    if (masks.contains(op)) {
      masks[op] = active;
    } else if (!around.erase(op)) {
      guard(op, active);
    } else if (isUniform(op)) {
      for (Region &region : op->getRegions())
        for (Block &block : region)
          converge(block, active);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      runBothArms(branch, active);
    } else {
      auto counted = dyn_cast<scf::ForOp>(op);
      runUntilAllStop(counted ? asWhile(counted) : cast<scf::WhileOp>(op),
                      active);
    }
  }

  /// Keeps the threads that only came along from having any effect.
  void guard(Operation *op, Value active) {
    if (active == all || isa<memref::AllocOp, memref::AllocaOp>(op) ||
        (op->getNumRegions() == 0 && isMemoryEffectFree(op)))
      return;
    SmallVector<Value> unused = placeholders(op->getResultTypes());
    auto branch = scf::IfOp::create(rewriter, loc, op->getResultTypes(), active,
                                    /*addThenBlock=*/true,
                                    /*addElseBlock=*/true);
    op->replaceAllUsesWith(branch);
    rewriter.setInsertionPointToStart(branch.thenBlock());
    op->moveBefore(scf::YieldOp::create(rewriter, loc, op->getResults()));
    rewriter.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(rewriter, loc, unused);
  }

  void runBothArms(scf::IfOp branch, Value active) {
    Value taken = branch.getCondition();
    Value skipped = arith::XOrIOp::create(rewriter, loc, taken, all);
    SmallVector<SmallVector<Value>, 2> results;
    for (auto [arm, condition] :
         llvm::zip(branch->getRegions(), std::array{taken, skipped})) {
      if (arm.empty())
        continue;
      rewriter.setInsertionPoint(branch);
      converge(arm.front(), both(active, condition));
      Operation *yield = arm.front().getTerminator();
      results.emplace_back(yield->getOperands());
      rewriter.inlineBlockBefore(&arm.front(), branch);
      yield->erase();
    }
    rewriter.setInsertionPoint(branch);
    rewriter.replaceOp(branch, select(taken, results.front(), results.back()));
  }

  scf::WhileOp asWhile(scf::ForOp counted) {
    SmallVector<Value> first = {counted.getLowerBound()};
    llvm::append_range(first, counted.getInitArgs());
    auto loop = scf::WhileOp::create(
        rewriter, loc, ValueRange(first).getTypes(), first,
        [&](OpBuilder &builder, Location, ValueRange carried) {
          Value more = arith::CmpIOp::create(
              builder, loc,
              counted.getUnsignedCmp() ? arith::CmpIPredicate::ult
                                       : arith::CmpIPredicate::slt,
              carried.front(), counted.getUpperBound());
          scf::ConditionOp::create(builder, loc, more, carried);
        },
        nullptr);
    rewriter.mergeBlocks(counted.getBody(), loop.getAfterBody(),
                         loop.getAfterArguments());
    rewriter.setInsertionPoint(loop.getYieldOp());
    Value next = arith::AddIOp::create(
        rewriter, loc, loop.getAfterArguments().front(), counted.getStep());
    loop.getYieldOp()->insertOperands(0, next);
    rewriter.replaceOp(counted, loop.getResults().drop_front());
    rewriter.setInsertionPoint(loop);
    return loop;
  }

  /// The loop also carries each thread's results, which stay as they were when
  /// it stopped, and last whether it is still running.
  void runUntilAllStop(scf::WhileOp old, Value active) {
    SmallVector<Value> state = placeholders(old.getResultTypes());
    state.push_back(active);
    auto loop = scf::WhileOp::create(
        rewriter, loc, ValueRange(state).getTypes(),
        llvm::to_vector_of<Value>(llvm::concat<Value>(old.getInits(), state)),
        nullptr, nullptr);
    ValueRange before = loop.getBeforeArguments();
    ValueRange after = loop.getAfterArguments();
    rewriter.mergeBlocks(old.getBeforeBody(), loop.getBeforeBody(),
                         before.drop_back(state.size()));
    rewriter.mergeBlocks(old.getAfterBody(), loop.getAfterBody(),
                         after.drop_back());
    rewriter.replaceOp(old, loop.getResults().drop_back());
    converge(*loop.getBeforeBody(), before.back());
    converge(*loop.getAfterBody(), after.back());

    scf::ConditionOp test = loop.getConditionOp();
    rewriter.setInsertionPoint(test);
    state = select(before.back(), test.getArgs(),
                   before.take_back(state.size()).drop_back());
    state.push_back(both(before.back(), test.getCondition()));
    auto any =
        gpu::AllReduceOp::create(rewriter, loc, state.back(),
                                 rewriter.getAttr<gpu::AllReduceOperationAttr>(
                                     gpu::AllReduceOperation::OR),
                                 /*uniform=*/true);
    rewriter.replaceOpWithNewOp<scf::ConditionOp>(test, any, state);
    loop.getYieldOp().getResultsMutable().append(after);
  }

  Value both(Value a, Value b) {
    return folded(rewriter, arith::AndIOp::create(rewriter, loc, b, a));
  }

  SmallVector<Value> select(Value condition, ValueRange a, ValueRange b) {
    SmallVector<Value> chosen;
    for (auto [first, second] : llvm::zip_equal(a, b))
      chosen.push_back(
          arith::SelectOp::create(rewriter, loc, condition, first, second));
    return chosen;
  }

  /// Zeros where the type has one, since they may become part of a mask.
  SmallVector<Value> placeholders(TypeRange types) {
    return llvm::map_to_vector(types, [&](Type type) -> Value {
      TypedAttr zero = rewriter.getZeroAttr(type);
      if (zero && arith::ConstantOp::isBuildableWith(zero, type))
        return arith::ConstantOp::create(rewriter, loc, zero);
      return ub::PoisonOp::create(rewriter, loc, type);
    });
  }

  IRRewriter rewriter;
  Location loc;
  Value all;
  /// The branches and loops that hold one of the ops, until they are visited.
  DenseSet<Operation *> around;
};

} // namespace

ThreadMasks convergeAt(gpu::GPUFuncOp kernel, ArrayRef<Operation *> ops) {
  return ops.empty() ? ThreadMasks() : Converger(kernel, ops).masks;
}

} // namespace lanewise
