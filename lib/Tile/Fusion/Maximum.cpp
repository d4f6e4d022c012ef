#include "Tile/Fusion/Maximum.h"

#include "Analysis/Evaluate.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using arith::CmpFPredicate;
using vector::CombiningKind;

namespace lanewise {

bool isMaximum(const Fold &fold) {
  return fold.kind == CombiningKind::MAXIMUMF ||
         fold.kind == CombiningKind::MAXNUMF;
}

bool isMaximum(const ReductionLoop &reduction) {
  return reduction.folds.size() == 1 && isMaximum(reduction.folds[0]);
}

bool runOverSameKeys(const Nest &nest) {
  return llvm::all_of(nest.reductions, [&](const ReductionLoop &reduction) {
    return reduction.loops.size() == 1 && !reduction.folds.empty() &&
           !nest.reductionAround(reduction.op()) &&
           reduction.op().getUpperBound() == nest.sizes.back();
  });
}

Value unwidened(Value value) {
  while (auto widening = value.getDefiningOp<arith::ExtFOp>())
    value = widening.getIn();
  return value;
}

Value floatConstant(ImplicitLocOpBuilder &builder, Type type, double value) {
  return arith::ConstantOp::create(builder, builder.getFloatAttr(type, value));
}

Value withNan(ImplicitLocOpBuilder &builder, Value maximum, Value hasNoNan) {
  Type type = maximum.getType();
  Value isInfinite =
      arith::CmpFOp::create(builder, CmpFPredicate::OEQ, maximum,
                            floatConstant(builder, type, INFINITY));
  return arith::SelectOp::create(
      builder, arith::OrIOp::create(builder, hasNoNan, isInfinite), maximum,
      floatConstant(builder, type, NAN));
}

bool findsMaximum(const Nest &nest) {
  return llvm::any_of(nest.reductions, [](const ReductionLoop &each) {
    return isMaximum(each);
  });
}

void cheapenMaximum(const Nest &nest) {
  if (nest.reductions.size() != 2 || !runOverSameKeys(nest) ||
      nest.reductions[0].folds.size() + nest.reductions[1].folds.size() != 2 ||
      nest.reductions[0].folds[0].kind != CombiningKind::MAXIMUMF ||
      nest.reductions[1].folds[0].kind != CombiningKind::ADD)
    return;
  Value maximum = nest.reductions[0].op().getResult(0);
  scf::ForOp total = nest.reductions[1].op(),
             both = mergeReductions({&nest.reductions[0], &nest.reductions[1]});
  auto termAt = [&](unsigned i) {
    return unwidened(
        Fold::of(both.getYieldedValues()[i].getDefiningOp())->term);
  };
  auto power = termAt(1).getDefiningOp<math::ExpOp>();
  auto shifted =
      power ? power.getOperand().getDefiningOp<arith::SubFOp>() : nullptr;
  bool seesNan = shifted && unwidened(shifted.getLhs()) == termAt(0) &&
                 shifted.getRhs() == maximum;
  both.erase();
  auto subtractsLater = [&](Operation *user) {
    Operation *top = total->getBlock()->findAncestorOpInBlock(*user);
    return isa<arith::SubFOp>(user) && !top->isBeforeInBlock(total);
  };
  if (!seesNan || !constantFloat(nest.reductions[0].op().getInitArgs()[0]) ||
      !llvm::all_of(maximum.getUsers(), subtractsLater))
    return;

  const Fold &fold = nest.reductions[0].folds[0];
  ImplicitLocOpBuilder builder(fold.op->getLoc(), fold.op);
  fold.op->getResult(0).replaceAllUsesWith(Fold::mark(
      arith::MaxNumFOp::create(builder, fold.partial, fold.term), fold.term));
  fold.op->erase();
  auto later = llvm::filter_to_vector(
      llvm::make_pointer_range(maximum.getUses()),
      [&](OpOperand *use) { return !total->isAncestor(use->getOwner()); });
  builder.setInsertionPointAfter(total);
  Value sum = total.getResult(0);
  // With no finite score the total is NaN too, and so is every difference.
  Value exact =
      withNan(builder, maximum,
              arith::CmpFOp::create(builder, CmpFPredicate::ORD, sum, sum));
  for (OpOperand *use : later)
    use->set(exact);
}

} // namespace lanewise
