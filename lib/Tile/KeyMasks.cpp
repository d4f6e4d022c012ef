#include "Tile/KeyMasks.h"

#include "Analysis/Evaluate.h"
#include "Analysis/Facts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using arith::CmpIPredicate;

namespace lanewise {
namespace {

Value withoutRounding(Value value) {
  while (isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

class MaskFinder {
public:
  MaskFinder(const Nest &nest, const ReductionLoop &reduction)
      : nest(nest), reduction(reduction) {}

  /// Adds the bounds outside which `score` is minus infinity.
  void visitScore(Value score) {
    Operation *op = score.getDefiningOp();
    if (!op || !variesWithKey(score))
      return;
    auto isMasked = [&](unsigned i) {
      return matchPattern(op->getOperand(i), m_NegInfFloat());
    };
    std::optional<APFloat> factor = op->getNumOperands() == 2
                                        ? constantFloat(op->getOperand(1))
                                        : std::nullopt;
    if (isa<arith::ExtFOp, arith::TruncFOp>(op) ||
        (isa<arith::MulFOp, arith::DivFOp>(op) && factor &&
         factor->isFiniteNonZero() && !factor->isNegative())) {
      visitScore(op->getOperand(0));
    } else if (isa<arith::SelectOp>(op) && (isMasked(1) || isMasked(2))) {
      visitCondition(op->getOperand(0), isMasked(2));
      visitScore(op->getOperand(isMasked(2) ? 1 : 2));
    } else if (isa<arith::AddFOp>(op)) {
      for (unsigned side : {0, 1}) {
        size_t before = mask.bounds.size();
        visitScore(op->getOperand(side));
        if (mask.bounds.size() > before)
          mask.summands.push_back(op->getOperand(1 - side));
      }
    }
  }

  /// The same for a weight that is zero.
  void visitWeight(Value weight) {
    auto choice = withoutRounding(weight).getDefiningOp<arith::SelectOp>();
    for (unsigned side : {1, 2})
      if (choice && matchPattern(choice->getOperand(side), m_AnyZeroFloat()))
        visitCondition(choice.getCondition(), side == 2);
  }

  /// The same for a score that is so low that its power is zero beside that of
  /// any other. `rate` is how fast the powers grow with the scores.
  void visitLowScore(Value score, double rate) {
    // A quarter is left for the summands of each of the two scores, and the
    // rest is beyond the smallest f64.
    constexpr double lowest = -4000, share = 0.25;
    auto limitTo = [&](const APFloat &number) {
      mask.largestSum =
          std::min(mask.largestSum, share * std::abs(number.convertToDouble()));
    };
    limitTo(APFloat::getLargest(
        cast<FloatType>(score.getType()).getFloatSemantics()));
    Operation *op = score.getDefiningOp();
    if (variesWithKey(score) &&
        isa_and_nonnull<arith::ExtFOp, arith::TruncFOp, arith::AddFOp>(op)) {
      for (Value part : op->getOperands())
        visitLowScore(part, rate);
      return;
    }
    for (unsigned side : {1, 2})
      if (std::optional<APFloat> low =
              variesWithKey(score) && isa_and_nonnull<arith::SelectOp>(op)
                  ? constantFloat(op->getOperand(side))
                  : std::nullopt;
          low && low->convertToDouble() * rate <= lowest) {
        limitTo(*low);
        mask.conditions.emplace_back(op->getOperand(0), side == 2);
        visitCondition(op->getOperand(0), side == 2);
        return visitLowScore(op->getOperand(3 - side), rate);
      }
    mask.summands.push_back(score);
  }

  KeyMask mask;

private:
  bool variesWithKey(Value value) const {
    return nest.countersOf(value) & reduction.own;
  }

  /// Scores are kept only where `condition` is `kept`.
  void visitCondition(Value condition, bool kept) {
    Operation *op = condition.getDefiningOp();
    if (!op || !variesWithKey(condition))
      return;
    if (kept ? isa<arith::AndIOp>(op) : isa<arith::OrIOp>(op))
      for (Value part : op->getOperands())
        visitCondition(part, kept);
    if (isa<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
      visitCondition(op->getOperand(0), !kept);
    // An arm that is the wrong constant is not taken.
    for (unsigned side : {1, 2})
      if (isa<arith::SelectOp>(op) &&
          constantBits(op->getOperand(side)) == APInt(1, !kept)) {
        visitCondition(op->getOperand(0), side == 2);
        visitCondition(op->getOperand(3 - side), kept);
      }
    auto compare = dyn_cast<arith::CmpIOp>(op);
    if (!compare)
      return;
    using enum CmpIPredicate;
    CmpIPredicate predicate =
        kept ? compare.getPredicate()
             : arith::invertPredicate(compare.getPredicate());
    Value low = compare.getLhs(), high = compare.getRhs();
    // A mask of zeros and ones in a wider type.
    if (auto widening = low.getDefiningOp<arith::ExtUIOp>();
        widening && widening.getIn().getType().isInteger(1) &&
        matchPattern(high, m_Zero()) && (predicate == eq || predicate == ne))
      return visitCondition(widening.getIn(), predicate == ne);
    if (predicate == eq || predicate == ne ||
        (llvm::is_contained({ult, ule, ugt, uge}, predicate) &&
         (facts.of(low).min < 0 || facts.of(high).min < 0)))
      return;
    if (llvm::is_contained({sgt, sge, ugt, uge}, predicate))
      std::swap(low, high);
    KeyBound bound;
    bound.constant = llvm::is_contained({slt, sgt, ult, ugt}, predicate);
    if (add(bound, low, 1) && add(bound, high, -1) && std::abs(bound.sign) == 1)
      mask.bounds.push_back(bound);
  }

  bool add(KeyBound &form, Value value, int64_t sign) {
    if (!variesWithKey(value)) {
      form.terms.emplace_back(value, sign);
      return true;
    }
    if (value == reduction.body().getArgument(0)) {
      form.sign += sign;
      return true;
    }
    // A result that may have wrapped has the whole range of its type.
    Operation *op = value.getDefiningOp();
    Facts range = facts.of(value);
    if (!op || !range.within(-modestNumber, modestNumber) ||
        range.min == llvm::minIntN(bitWidth(value.getType())))
      return false;
    if (isa<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(op))
      return add(form, op->getOperand(0), sign);
    return isa<arith::AddIOp, arith::SubIOp>(op) &&
           add(form, op->getOperand(0), sign) &&
           add(form, op->getOperand(1), isa<arith::AddIOp>(op) ? sign : -sign);
  }

  const Nest &nest;
  const ReductionLoop &reduction;
  FactCache facts;
};

/// The exponential that `weight` is a multiple of, as it is under dropout.
math::ExpOp powerIn(Value weight) {
  Operation *op = withoutRounding(weight).getDefiningOp();
  if (auto choice = dyn_cast_or_null<arith::SelectOp>(op);
      choice && matchPattern(choice.getFalseValue(), m_AnyZeroFloat()))
    return powerIn(choice.getTrueValue());
  return dyn_cast_or_null<math::ExpOp>(op);
}

KeyMask maskOfSoftmax(const Nest &nest, const ReductionLoop &reduction) {
  auto [a, b] = nest.factorsOf(reduction.folds.back()).values;
  if (powerIn(b))
    std::swap(a, b);
  math::ExpOp power = powerIn(a);
  if (!power || powerIn(b) || reduction.loops.size() > 1 ||
      !llvm::all_of(ArrayRef(reduction.folds).drop_front().drop_back(),
                    [](const Fold &fold) {
                      return fold.isRelative() && powerIn(fold.term);
                    }))
    return {};
  Value score = reduction.folds.front().term;
  MaskFinder finder(nest, reduction);
  finder.visitScore(score);
  if (finder.mask.bounds.empty()) {
    auto scaled = power.getOperand().getDefiningOp<arith::MulFOp>();
    std::optional<APFloat> rate =
        scaled ? constantFloat(scaled.getRhs()) : APFloat(1.0);
    finder.visitLowScore(score, rate ? rate->convertToDouble() : 0);
  }
  std::tie(finder.mask.weight, finder.mask.values) = std::pair(score, b);
  return finder.mask;
}

} // namespace

KeyMask KeyMask::of(const Nest &nest, const ReductionLoop &reduction) {
  if (!reduction.endsInDotProduct() ||
      llvm::any_of(nest.checks, [&](cf::AssertOp check) {
        return reduction.op()->isAncestor(check);
      }))
    return {};
  if (reduction.isOnline())
    return maskOfSoftmax(nest, reduction);
  std::array<Value, 2> factors = nest.factorsOf(reduction.folds.back()).values;
  for (unsigned side : {0, 1}) {
    MaskFinder finder(nest, reduction);
    finder.visitWeight(factors[side]);
    finder.mask.weight = factors[side];
    finder.mask.values = factors[1 - side];
    if (reduction.folds.size() == 1 && !finder.mask.bounds.empty())
      return finder.mask;
  }
  return {};
}

} // namespace lanewise
