#include "Analysis/Narrowing.h"

#include "Analysis/Evaluate.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using arith::CmpFPredicate;

namespace lanewise {
namespace {

constexpr unsigned mostDepth = 8;

/// These give one of their operands, perhaps with another sign.
bool onlyPicks(Operation *op) {
  return isa<arith::SelectOp, arith::MaximumFOp, arith::MinimumFOp,
             arith::MaxNumFOp, arith::MinNumFOp, arith::NegFOp, math::AbsFOp>(
      op);
}

/// Returns whether nothing was lost.
bool convert(APFloat &value, FloatType type, llvm::RoundingMode mode) {
  bool inexact = false;
  value.convert(type.getFloatSemantics(), mode, &inexact);
  return !inexact;
}

/// The range of a float that is always a whole number, and never -0.
std::optional<Facts> wholeNumbers(Value value, FactCache &facts,
                                  unsigned depth) {
  // Far enough inside every float's range to stay exact while it is narrowed.
  auto exact = [&](const Facts &range) {
    int64_t most = int64_t{1}
                   << cast<FloatType>(value.getType()).getFPMantissaWidth();
    return range.within(-most, most) ? std::optional(range) : std::nullopt;
  };
  if (std::optional<APFloat> constant = constantFloat(value)) {
    double number = constant->convertToDouble();
    if (!constant->isInteger() || constant->isNegZero() ||
        std::abs(number) > INT32_MAX)
      return std::nullopt;
    return Facts::exactly(static_cast<int64_t>(number));
  }
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<arith::SIToFPOp>(op))
    return exact(facts.of(op->getOperand(0)));
  if (isa_and_nonnull<arith::UIToFPOp>(op)) {
    Value whole = op->getOperand(0);
    unsigned width = std::min(bitWidth(whole.getType()), 62U);
    Facts range = facts.of(whole);
    return exact(range.min >= 0 ? range : Facts{0, (int64_t{1} << width) - 1});
  }
  if (depth == mostDepth || !isa_and_nonnull<arith::AddFOp, arith::MulFOp>(op))
    return std::nullopt;
  auto a = wholeNumbers(op->getOperand(0), facts, depth + 1);
  auto b = wholeNumbers(op->getOperand(1), facts, depth + 1);
  if (!a || !b || a->min < 0 || b->min < 0)
    return std::nullopt;
  // With the operands' own ranges, so that they fit whatever the result fits.
  return exact(*a | *b | (isa<arith::AddFOp>(op) ? *a + *b : *a * *b));
}

bool fits(Value value, FloatType type, FactCache &facts, unsigned depth) {
  if (value.getType() == type)
    return true;
  if (std::optional<APFloat> constant = constantFloat(value))
    return convert(*constant, type, APFloat::rmNearestTiesToEven) &&
           !constant->isDenormal();
  Operation *op = value.getDefiningOp();
  if (!op || depth == mostDepth)
    return false;
  if (auto widening = dyn_cast<arith::ExtFOp>(op)) {
    auto from = cast<FloatType>(widening.getIn().getType());
    return (from.getWidth() < type.getWidth() &&
            APFloat::isRepresentableBy(from.getFloatSemantics(),
                                       type.getFloatSemantics())) ||
           fits(widening.getIn(), type, facts, depth + 1);
  }
  if (std::optional<Facts> range = wholeNumbers(value, facts, 0)) {
    int64_t most = int64_t{1} << type.getFPMantissaWidth();
    return range->within(-most, most);
  }
  auto operandFits = [&](Value operand) {
    return !isa<FloatType>(operand.getType()) ||
           fits(operand, type, facts, depth + 1);
  };
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return branch.getNumResults() == 1 &&
           operandFits(branch.thenYield().getOperand(0)) &&
           operandFits(branch.elseYield().getOperand(0)) &&
           wouldOpBeTriviallyDead(branch);
  return onlyPicks(op) && llvm::all_of(op->getOperands(), operandFits);
}

/// A copy of `op` on narrowed operands.
Operation *onNarrowOperands(OpBuilder &builder, Operation *op, FloatType type) {
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return isa<FloatType>(operand.getType()) ? narrowTo(operand, type)
                                             : operand;
  });
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  if (isa<FloatType>(copy->getResultTypes()[0]))
    copy->getResult(0).setType(type);
  return copy;
}

/// `x < c` is `x < c'` for the next number `c'` of x's type at or above `c`.
Value compareNarrow(OpBuilder &builder, arith::CmpFOp op, FloatType type,
                    FactCache &facts) {
  bool firstFits = fits(op.getLhs(), type, facts, 0);
  bool secondFits = fits(op.getRhs(), type, facts, 0);
  if (firstFits && secondFits)
    return onNarrowOperands(builder, op, type)->getResult(0);
  std::optional<APFloat> bound = constantFloat(op->getOperand(firstFits));
  if (firstFits == secondFits || !bound || bound->isNaN())
    return {};

  using enum CmpFPredicate;
  CmpFPredicate predicate = op.getPredicate();
  bool up = llvm::is_contained({OLT, ULT, OGE, UGE}, predicate) == firstFits;
  convert(*bound, type,
          up ? APFloat::rmTowardPositive : APFloat::rmTowardNegative);
  if (bound->isDenormal())
    return {};
  Value narrow = narrowTo(op->getOperand(!firstFits), type);
  Location loc = op.getLoc();
  // No narrow number equals the constant.
  if (predicate == OEQ || predicate == UNE)
    return arith::ConstantIntOp::create(builder, loc, predicate == UNE, 1);
  if (predicate == UEQ || predicate == ONE)
    return arith::CmpFOp::create(builder, loc, predicate == UEQ ? UNO : ORD,
                                 narrow, narrow);
  Value limit = emitConstant(builder, loc, type, bound->bitcastToAPInt());
  return arith::CmpFOp::create(builder, loc, predicate,
                               firstFits ? narrow : limit,
                               firstFits ? limit : narrow);
}

Value truncateNarrow(OpBuilder &builder, arith::TruncFOp op, FactCache &facts) {
  auto type = cast<FloatType>(op.getType());
  Value wide = op.getIn();
  if (auto widening = wide.getDefiningOp<arith::ExtFOp>();
      widening && widening.getIn().getType() == type)
    return widening.getIn();
  if (!wide.getType().isF64())
    return {};
  FloatType single = builder.getF32Type();
  if (fits(wide, single, facts, 0)) {
    Value narrow = narrowTo(wide, single);
    if (type == single)
      return narrow;
    Operation *copy = builder.clone(*op);
    copy->setOperand(0, narrow);
    return copy->getResult(0);
  }
  Operation *source = wide.getDefiningOp();
  if (op.getRoundingmode() || type != single || !source)
    return {};
  // Rounding twice is harmless where the first result is exact, is an operand,
  // or comes from one basic operation with over twice the digits.
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(source) &&
      wholeNumbers(wide, facts, 0))
    return onNarrowOperands(builder, source, type)->getResult(0);
  if (auto select = dyn_cast<arith::SelectOp>(source);
      select && wide.hasOneUse()) {
    auto rounded = [&](Value arm) -> Value {
      return arith::TruncFOp::create(builder, op.getLoc(), type, arm);
    };
    Value first = rounded(select.getTrueValue());
    return arith::SelectOp::create(builder, op.getLoc(), select.getCondition(),
                                   first, rounded(select.getFalseValue()));
  }
  if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(source) &&
      llvm::all_of(source->getOperands(),
                   [&](Value each) { return fits(each, type, facts, 0); }))
    return onNarrowOperands(builder, source, type)->getResult(0);
  return {};
}

} // namespace

bool fitsExactly(Value value, FloatType type, FactCache &facts) {
  return fits(value, type, facts, 0);
}

Value narrowTo(Value value, FloatType type) {
  if (value.getType() == type)
    return value;
  Operation *op = value.getDefiningOp();
  OpBuilder builder(op);
  if (std::optional<APFloat> constant = constantFloat(value)) {
    convert(*constant, type, APFloat::rmNearestTiesToEven);
    return emitConstant(builder, op->getLoc(), type,
                        constant->bitcastToAPInt());
  }
  if (auto widening = dyn_cast<arith::ExtFOp>(op);
      widening && bitWidth(widening.getIn().getType()) >= type.getWidth())
    return narrowTo(widening.getIn(), type);
  if (isa<arith::ExtFOp>(op))
    return arith::ExtFOp::create(builder, op->getLoc(), type,
                                 op->getOperand(0));
  if (!isa<scf::IfOp>(op))
    return onNarrowOperands(builder, op, type)->getResult(0);

  Operation *branch = builder.clone(*op);
  for (Region &arm : branch->getRegions()) {
    Operation *yield = arm.front().getTerminator();
    yield->setOperand(0, narrowTo(yield->getOperand(0), type));
  }
  branch->getResult(0).setType(type);
  return branch->getResult(0);
}

Value withoutNeedlessWidening(OpBuilder &builder, Operation *op,
                              FactCache &facts) {
  if (op->getNumOperands() == 0 ||
      !op->getOperand(0).getType().isIntOrIndexOrFloat())
    return {};
  Value first = op->getOperand(0);
  Operation *source = first.getDefiningOp();
  FloatType single = builder.getF32Type();
  return TypeSwitch<Operation *, Value>(op)
      .Case<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>([&](auto) -> Value {
        if (!source || source->getName() != op->getName())
          return {};
        Operation *copy = builder.clone(*op);
        copy->setOperand(0, source->getOperand(0));
        return copy->getResult(0);
      })
      .Case([&](arith::TruncIOp narrowing) -> Value {
        return isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(source) &&
                       source->getOperand(0).getType() == narrowing.getType()
                   ? source->getOperand(0)
                   : Value();
      })
      .Case([&](arith::TruncFOp narrowing) {
        return truncateNarrow(builder, narrowing, facts);
      })
      .Case([&](arith::CmpFOp compare) {
        return first.getType().isF64()
                   ? compareNarrow(builder, compare, single, facts)
                   : Value();
      })
      .Case<arith::FPToSIOp, arith::FPToUIOp>([&](auto) {
        return first.getType().isF64() && fits(first, single, facts, 0)
                   ? onNarrowOperands(builder, op, single)->getResult(0)
                   : Value();
      })
      .Default(Value());
}

} // namespace lanewise
