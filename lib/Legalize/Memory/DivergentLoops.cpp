#include "Legalize/Memory/DivergentLoops.h"

#include "Dialect/Dialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise {

static Value asWord(ImplicitLocOpBuilder &builder, Value index) {
  return arith::IndexCastOp::create(builder, builder.getI32Type(), index);
}

/// No compiler knows that a grid is never empty.
static Value opaqueTrue(ImplicitLocOpBuilder &builder) {
  Value blocks =
      asWord(builder, gpu::GridDimOp::create(builder, gpu::Dimension::x));
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, blocks,
                               arith::ConstantIntOp::create(builder, 0, 32));
}

static void hideMoves(LoopLikeOpInterface loop) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Value always = opaqueTrue(builder);
  for (auto [next, initial] :
       llvm::zip_equal(*loop.getYieldedValuesMutable(), loop.getInits())) {
    if (isa<MatrixType>(initial.getType()))
      continue;
    builder.setInsertionPoint(next.getOwner());
    next.set(arith::SelectOp::create(builder, always, next.get(), initial));
  }
}

static Value isUsedLane(ImplicitLocOpBuilder &builder, int64_t width) {
  Value thread =
      asWord(builder, gpu::ThreadIdOp::create(builder, gpu::Dimension::x));
  Value always = opaqueTrue(builder);
  Value none = arith::ConstantIntOp::create(builder, 0, 32);
  Value end = arith::SelectOp::create(
      builder, always, arith::ConstantIntOp::create(builder, width, 32), none);
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, thread, end);
}

/// Moves a block's ops to the builder, and returns what its terminator took.
static SmallVector<Value> inlineBlock(OpBuilder &builder, Block &block,
                                      ValueRange arguments) {
  for (auto [argument, value] :
       llvm::zip_equal(block.getArguments(), arguments))
    argument.replaceAllUsesWith(value);
  builder.getBlock()->getOperations().splice(
      builder.getInsertionPoint(), block.getOperations(), block.begin(),
      std::prev(block.end()));
  return block.getTerminator()->getOperands();
}

/// The new loop carries its condition and its results before the old variables.
static scf::WhileOp carryResults(scf::WhileOp old, int64_t width) {
  ImplicitLocOpBuilder builder(old.getLoc(), old);
  SmallVector<Value> first = {isUsedLane(builder, width)};
  for (Type type : old.getResultTypes())
    first.push_back(ub::PoisonOp::create(builder, type));
  size_t added = first.size();
  llvm::append_range(first, old.getInits());
  auto loop = scf::WhileOp::create(builder, ValueRange(first).getTypes(), first,
                                   nullptr, nullptr);
  builder.setInsertionPointToEnd(loop.getBeforeBody());
  scf::ConditionOp::create(builder, loop.getBeforeArguments().front(),
                           loop.getBeforeArguments());

  builder.setInsertionPointToEnd(loop.getAfterBody());
  ValueRange variables = loop.getAfterArguments().drop_front(added);
  SmallVector<Value> next =
      inlineBlock(builder, *old.getBeforeBody(), variables);
  auto step = scf::IfOp::create(builder, variables.getTypes(), next.front(),
                                /*addThenBlock=*/true, /*addElseBlock=*/true);
  builder.setInsertionPointToEnd(step.thenBlock());
  scf::YieldOp::create(builder, inlineBlock(builder, *old.getAfterBody(),
                                            ValueRange(next).drop_front()));
  builder.setInsertionPointToEnd(step.elseBlock());
  scf::YieldOp::create(builder, variables);
  builder.setInsertionPointAfter(step);
  llvm::append_range(next, step.getResults());
  scf::YieldOp::create(builder, next);

  old->replaceAllUsesWith(loop.getResults().slice(1, added - 1));
  old.erase();
  return loop;
}

void hardenDivergentLoops(gpu::GPUFuncOp kernel) {
  auto isConstant = [](Value value) {
    return matchPattern(value, m_Constant());
  };
  std::optional<ArrayRef<int32_t>> block = kernel.getKnownBlockSize();
  kernel.walk([&](LoopLikeOpInterface loop) {
    auto open = dyn_cast<scf::WhileOp>(*loop);
    if (open && block)
      hideMoves(carryResults(open, block->front()));
    else if (!open &&
             !llvm::all_of(loop->getOperands().take_front(3), isConstant))
      hideMoves(loop);
  });
}

} // namespace lanewise
