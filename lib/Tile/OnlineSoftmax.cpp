// Attention without its score matrix. Three sums over the same scores,
//
//     m = max s[j]      l = sum exp(s[j] - m)     o = sum exp(s[j] - m) / l *
//     v[j]
//
// become one loop that uses the maximum so far, and scales `l` and `o` down
// whenever it grows. Each score is then needed once.

#include "Tile/Fusion.h"
#include "Vectors/Decompose.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using vector::CombiningKind;

namespace lanewise {
namespace {

/// All results of a row stay in registers.
constexpr int64_t widestResult = 256;

/// Whether `a` is in a step of `first` what `b` is in the same step of
/// `second`.
bool isSame(Value a, const Sum &first, Value b, const Sum &second) {
  IRMapping same;
  same.map(first.op().getInductionVar(), second.op().getInductionVar());
  auto equal = [&](Value x, Value y) {
    return success(same.lookupOrDefault(x) == y);
  };
  for (Operation &x : first.body().without_terminator())
    for (Operation &y : second.body().without_terminator())
      if (x.getNumRegions() == 0 &&
          OperationEquivalence::isEquivalentTo(
              &x, &y, equal, nullptr, OperationEquivalence::IgnoreLocations))
        same.map(x.getResults(), y.getResults());
  return succeeded(equal(a, b));
}

struct Softmax {
  const Sum *maximum, *total, *product;
  /// In the product's loop.
  arith::DivFOp weight;
  arith::SubFOp shifted;
};

std::optional<Softmax> match(const Nest &nest) {
  if (nest.sums.size() != 3)
    return std::nullopt;
  Softmax found{&nest.sums[0], &nest.sums[1], &nest.sums[2]};
  for (const Sum &sum : nest.sums)
    if (sum.loops.size() != 1 || sum.folds.size() != 1 ||
        nest.sumAround(sum.op()) ||
        sum.op().getUpperBound() != nest.sizes.back())
      return std::nullopt;
  const Fold &maximum = found.maximum->folds[0], &total = found.total->folds[0];
  std::optional<Factors> factors = nest.factorsOf(*found.product);
  // Until the end the product is not divided, which a narrow type may not hold.
  if (!factors || factors->values[0].getType().getIntOrFloatBitWidth() < 32 ||
      total.kind != CombiningKind::ADD ||
      (maximum.kind != CombiningKind::MAXIMUMF &&
       maximum.kind != CombiningKind::MAXNUMF))
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    Value factor = factors->values[side];
    while (
        isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(factor.getDefiningOp()))
      factor = factor.getDefiningOp()->getOperand(0);
    found.weight = factor.getDefiningOp<arith::DivFOp>();
    auto power = found.weight
                     ? found.weight.getLhs().getDefiningOp<math::ExpOp>()
                     : nullptr;
    found.shifted =
        power ? power.getOperand().getDefiningOp<arith::SubFOp>() : nullptr;
    if (found.shifted &&
        found.weight.getRhs() == found.total->op().getResult(0) &&
        found.shifted.getRhs() == found.maximum->op().getResult(0) &&
        isSame(maximum.term, *found.maximum, found.shifted.getLhs(),
               *found.product) &&
        isSame(total.term, *found.total, power, *found.product) &&
        nest.mostIterations(factors->alone[1 - side]) <= widestResult)
      return found;
  }
  return std::nullopt;
}

} // namespace

LogicalResult makeSoftmaxOnline(const Nest &nest) {
  std::optional<Softmax> softmax = match(nest);
  if (!softmax)
    return failure();
  scf::ForOp old = softmax->product->op();
  ImplicitLocOpBuilder builder(old.getLoc(), old);
  auto narrow = cast<FloatType>(softmax->shifted.getType());
  auto wide = cast<FloatType>(old.getResult(0).getType());
  auto number = [&](FloatType type, double value) -> Value {
    return arith::ConstantOp::create(builder,
                                     builder.getFloatAttr(type, value));
  };
  auto folded = [](Value sum, Value term) {
    Fold::mark(sum.getDefiningOp(), term);
    return sum;
  };
  auto loop = scf::ForOp::create(
      builder, old.getLowerBound(), old.getUpperBound(), old.getStep(),
      ValueRange{softmax->maximum->op().getInitArgs()[0], number(narrow, 0),
                 number(wide, 0)});
  loop->setAttr(sumAttr, builder.getUnitAttr());
  loop->setAttr(onlineAttr, builder.getUnitAttr());
  builder.setInsertionPointToStart(loop.getBody());
  Value before = loop.getRegionIterArg(0), after, scale;

  IRMapping values;
  values.map(old.getInductionVar(), loop.getInductionVar());
  const Fold &product = softmax->product->folds[0];
  for (Operation &op : old.getBody()->without_terminator()) {
    if (&op == softmax->weight) {
      values.map(op.getResult(0), values.lookup(op.getOperand(0)));
    } else if (&op == softmax->shifted) {
      Value score = values.lookupOrDefault(op.getOperand(0));
      after = folded(vector::makeArithReduction(builder, builder.getLoc(),
                                                softmax->maximum->folds[0].kind,
                                                before, score),
                     score);
      // While every score so far is masked out, the shift must not be infinite.
      Value none = arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ,
                                         after, number(narrow, -INFINITY));
      Value shift =
          arith::SelectOp::create(builder, none, number(narrow, 0), after);
      values.map(op.getResult(0), arith::SubFOp::create(builder, score, shift));
      Value grew = arith::CmpFOp::create(builder, arith::CmpFPredicate::OGT,
                                         after, before);
      Value fall = math::ExpOp::create(
          builder, Value(arith::SubFOp::create(builder, before, after)));
      scale = arith::SelectOp::create(builder, grew, fall, number(narrow, 1));
    } else if (&op != product.op) {
      builder.clone(op, values);
    }
  }
  auto rescaled = [&](unsigned carried, Value term) {
    Value kept = arith::MulFOp::create(builder, loop.getRegionIterArg(carried),
                                       widen(builder, scale, term.getType()));
    return folded(arith::AddFOp::create(builder, kept, term), term);
  };
  Value total = rescaled(1, values.lookup(softmax->weight.getResult()));
  Value result = rescaled(2, values.lookup(product.term));
  scf::YieldOp::create(builder, ValueRange{after, total, result});

  builder.setInsertionPointAfter(loop);
  total = arith::AddFOp::create(builder, loop.getResult(1),
                                softmax->total->op().getInitArgs()[0]);
  // With no finite maximum, every power was NaN.
  total = arith::AddFOp::create(
      builder, total,
      arith::SubFOp::create(builder, loop.getResult(0), loop.getResult(0)));
  result = arith::DivFOp::create(builder, loop.getResult(2),
                                 widen(builder, total, wide));
  // No steps leave the start as it is, where dividing would give NaN.
  Value empty = arith::CmpIOp::create(builder,
      arith::CmpIPredicate::eq, old.getUpperBound(), old.getLowerBound());
  result =
      arith::SelectOp::create(builder,empty, number(wide, 0), result);
  old.getResult(0).replaceAllUsesWith(
      arith::AddFOp::create(builder, result, old.getInitArgs()[0]));
  tidy(nest.op);
  return success();
}

} // namespace lanewise
