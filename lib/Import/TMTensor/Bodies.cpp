#include "Import/TMTensor/Bodies.h"

#include "Import/Tensors.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using arith::CmpFPredicate;
using vector::CombiningKind;

namespace lanewise {
namespace {

Value yielded(Block &body) { return body.getTerminator()->getOperand(0); }

bool onlyComputes(Block &body) {
  return llvm::all_of(body, [](Operation &op) { return isPure(&op); });
}

/// A comparison that orders its operands.
struct Direction {
  bool isLess, isUnsigned = false;
};

std::optional<Direction> directionOf(Operation *op) {
  StringRef name;
  if (auto integers = dyn_cast_or_null<arith::CmpIOp>(op))
    name = stringifyEnum(integers.getPredicate());
  else if (auto floats = dyn_cast_or_null<arith::CmpFOp>(op))
    name = stringifyEnum(floats.getPredicate());
  StringRef relation = name.take_back(2);
  if (!llvm::is_contained({"lt", "le", "gt", "ge"}, relation))
    return std::nullopt;
  return Direction{relation.starts_with("l"), name.starts_with("u")};
}

/// `a < b`, where NaN is the greatest float.
Num isLess(Num a, Num b, bool isUnsigned) {
  if (!a.isFloat())
    return isUnsigned ? below(a, b) : a < b;
  return compare(CmpFPredicate::ULT, a, b) & compare(CmpFPredicate::ORD, a, a);
}

/// What `op` gives in that order, in which all NaNs are equal. Null for a test
/// that is not about order.
Num compareWithNan(numbers::NumBuilder &builder, arith::CmpFOp op) {
  Num a = builder(Value(op.getLhs())), b = builder(Value(op.getRhs()));
  Num less = isLess(a, b, false), greater = isLess(b, a, false);
  return StringSwitch<Num>(stringifyEnum(op.getPredicate()).drop_front())
      .Case("lt", less)
      .Case("gt", greater)
      .Case("le", ~greater)
      .Case("ge", ~less)
      .Case("ne", less | greater)
      .Case("eq", ~(less | greater))
      .Default(Num());
}

/// A minimum or maximum of integers may be spelled as a choice.
std::optional<CombiningKind> kindOfChoice(Operation *op, Value a, Value b) {
  auto choice = dyn_cast_or_null<arith::SelectOp>(op);
  auto test =
      choice ? choice.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  std::optional<Direction> direction = directionOf(test);
  if (!direction || !takesPair(test, a, b) ||
      !takesPair(test, choice.getTrueValue(), choice.getFalseValue()))
    return std::nullopt;
  if (direction->isLess == (test.getLhs() == choice.getTrueValue()))
    return direction->isUnsigned ? CombiningKind::MINUI : CombiningKind::MINSI;
  return direction->isUnsigned ? CombiningKind::MAXUI : CombiningKind::MAXSI;
}

Num inlineBody(numbers::NumBuilder &builder, Block &body, IRMapping &values) {
  for (Operation &op : body.without_terminator())
    builder.clone(op, values);
  return builder(values.lookupOrDefault(yielded(body)));
}

} // namespace

Combination::Combination(numbers::NumBuilder &builder, Block &body)
    : total(yielded(body).getType()), builder(builder), body(body) {
  if (!onlyComputes(body))
    return;
  Value a = body.getArgument(0), b = body.getArgument(1);
  Operation *last = yielded(body).getDefiningOp();
  bool isOneOp = takesPair(last, a, b);
  kind = isOneOp ? linalg::getCombinerOpKind(last) : kindOfChoice(last, a, b);
  isAssociative =
      kind || (isOneOp && isa<complex::AddOp, complex::MulOp>(last));
  if (kind && isa<FloatType>(total) && total.getIntOrFloatBitWidth() < 32)
    total = builder.getF32Type();
}

Num Combination::operator()(Num first, Num second) const {
  if (kind)
    return builder(combine(builder, builder.getLoc(), *kind, first.value(),
                           second.value()));
  IRMapping values;
  values.map(body.getArguments(), ValueRange{first.value(), second.value()});
  return inlineBody(builder, body, values);
}

Order::Order(numbers::NumBuilder &builder, Block &body)
    : builder(builder), body(body) {
  for (unsigned operand : llvm::seq(body.getNumArguments() / 2))
    if (!body.getArgument(2 * operand).use_empty() ||
        !body.getArgument(2 * operand + 1).use_empty())
      keys.push_back(operand);
  if (keys.empty())
    keys.push_back(0);
  Operation *last = yielded(body).getDefiningOp();
  if (keys.size() == 1 && onlyComputes(body) && directionOf(last) &&
      takesPair(last, body.getArgument(2 * keys[0]),
                body.getArgument(2 * keys[0] + 1)))
    comparison = last;
}

Num Order::ask(const Nums &a, const Nums &b, bool ordersNan) const {
  IRMapping values;
  for (auto [key, first, second] : llvm::zip(keys, a, b)) {
    values.map(body.getArgument(2 * key), first.value());
    values.map(body.getArgument(2 * key + 1), second.value());
  }
  Value answer = inlineBody(builder, body, values).value();
  if (!ordersNan)
    return builder(answer);
  OpBuilder::InsertionGuard guard(builder);
  body.walk([&](arith::CmpFOp original) {
    auto copy =
        values.lookup(original.getResult()).getDefiningOp<arith::CmpFOp>();
    builder.setInsertionPoint(copy);
    if (Value ordered = compareWithNan(builder, copy).value()) {
      copy.replaceAllUsesWith(ordered);
      answer = answer == copy.getResult() ? ordered : answer;
    }
  });
  return builder(answer);
}

Num Order::precedes(const Nums &a, const Nums &b) const {
  if (std::optional<Direction> direction = directionOf(comparison)) {
    bool ascends = direction->isLess ==
                   (comparison->getOperand(0) == body.getArgument(2 * keys[0]));
    return ascends ? isLess(a[0], b[0], direction->isUnsigned)
                   : isLess(b[0], a[0], direction->isUnsigned);
  }
  Num forwards = ask(a, b, false), backwards = ask(b, a, false);
  if (!body.walk([](arith::CmpFOp) { return WalkResult::interrupt(); })
           .wasInterrupted())
    return forwards & ~backwards;
  Num withNan = ask(a, b, true);
  withNan = withNan & ~ask(b, a, true);
  return select(forwards == backwards, withNan, forwards);
}

} // namespace lanewise
