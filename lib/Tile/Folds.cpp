// Which values that a reduction carries may be combined in any order.

#include "Tile/Nest.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The op that folds a term into `carried`, if nothing else looks at the
/// reduction.
Operation *combinerOf(Value carried, Value next) {
  Operation *last = next.getDefiningOp();
  return last && carried.hasOneUse() && *carried.user_begin() == last &&
                 last->hasOneUse()
             ? last
             : nullptr;
}

/// Spells `sum - x` and `fma(a, b, sum)` as additions.
void respell(Operation *combiner, Value carried) {
  IRRewriter rewriter(combiner);
  Location loc = combiner->getLoc();
  Value term;
  if (isa<arith::SubFOp>(combiner) && combiner->getOperand(0) == carried)
    term = arith::NegFOp::create(rewriter, loc, combiner->getOperand(1));
  else if (isa<math::FmaOp>(combiner) && combiner->getOperand(2) == carried)
    term = arith::MulFOp::create(rewriter, loc, combiner->getOperand(0),
                                 combiner->getOperand(1));
  if (term)
    rewriter.replaceOpWithNewOp<arith::AddFOp>(combiner, carried, term);
}

/// The `number`th carried value is kept in `f32`, and rounded once at the end.
/// So are the products that are added to it.
void widen(ArrayRef<scf::ForOp> loops, unsigned number,
           arith::AddFOp addition) {
  scf::ForOp outer = loops.front();
  Value carried = scf::ForOp(loops.back()).getRegionIterArg(number);
  ImplicitLocOpBuilder builder(addition.getLoc(), addition);
  Type narrow = carried.getType(), wide = builder.getF32Type();
  auto widened = [&](Value value) -> Value {
    return arith::ExtFOp::create(builder, wide, value);
  };
  OpOperand &term = addition->getOpOperand(addition.getLhs() == carried);
  if (auto product = term.get().getDefiningOp<arith::MulFOp>()) {
    Value first = widened(product.getLhs());
    term.set(arith::MulFOp::create(builder, first, widened(product.getRhs())));
  } else {
    term.set(widened(term.get()));
  }
  addition.getResult().setType(wide);
  for (scf::ForOp loop : loops) {
    loop.getRegionIterArg(number).setType(wide);
    loop.getResult(number).setType(wide);
  }
  builder.setInsertionPoint(outer);
  outer.getInitArgsMutable()[number].set(widened(outer.getInitArgs()[number]));
  builder.setInsertionPointAfter(outer);
  auto rounded =
      arith::TruncFOp::create(builder, narrow, outer.getResult(number));
  outer.getResult(number).replaceAllUsesExcept(rounded, rounded);
}

} // namespace

void findFolds(scf::ParallelOp nest) {
  auto isSum = [](scf::ForOp loop) { return loop->hasAttr(reductionAttr); };
  SmallVector<scf::ForOp> loops;
  for (Block *body = nest.getBody();;) {
    auto inner = llvm::make_filter_range(body->getOps<scf::ForOp>(), isSum);
    if (inner.empty())
      break;
    body = loops.emplace_back(*inner.begin()).getBody();
  }
  if (loops.empty())
    return;
  scf::ForOp last = loops.back();
  auto combinerAt = [&](unsigned i) {
    return combinerOf(last.getRegionIterArg(i), last.getYieldedValues()[i]);
  };

  bool allFold = true, changed = false;
  for (unsigned i = 0; i < last.getNumResults(); ++i) {
    if (Operation *combiner = combinerAt(i))
      respell(combiner, last.getRegionIterArg(i));
    Operation *combiner = combinerAt(i);
    allFold &= combiner && linalg::getCombinerOpKind(combiner);
    if (auto addition = dyn_cast_or_null<arith::AddFOp>(combiner);
        addition && addition.getType().getIntOrFloatBitWidth() == 16) {
      widen(loops, i, addition);
      changed = true;
    }
  }
  for (unsigned i = 0; allFold && i < last.getNumResults(); ++i) {
    Operation *combiner = combinerAt(i);
    Fold::mark(combiner->getResult(0),
               combiner->getOperand(combiner->getOperand(0) ==
                                    last.getRegionIterArg(i)));
  }
  if (changed)
    tidy(nest);
}

} // namespace lanewise
