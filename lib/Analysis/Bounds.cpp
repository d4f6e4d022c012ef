#include "Analysis/Bounds.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using arith::CmpIPredicate;

namespace lanewise {

/// The search tries several bounds at each step, so it has to stay shallow.
constexpr unsigned mostSubstitutions = 4;
/// Only the latest assumptions are tried, which keeps long programs linear.
constexpr size_t mostAssumptions = 8;

/// Whether sums and products of such forms keep their coefficients in 64 bits.
static bool isSmall(const Index &form) {
  return llvm::isInt<31>(form.constant()) &&
         llvm::all_of(form.terms(), [](const Index::Term &term) {
           return llvm::isInt<31>(term.factor);
         });
}

Index Bounds::exactForm(OpFoldResult value) {
  if (std::optional<int64_t> known = getConstantIntValue(value))
    return *known;
  auto dynamic = cast<Value>(value);
  if (!dynamic.getType().isIndex())
    return Index(dynamic);
  constexpr int64_t farFromWrapping = int64_t{1} << 62;
  Index form = index.of(value);
  return isSmall(form) &&
                 index.facts(form).within(-farFromWrapping, farFromWrapping)
             ? form
             : Index(dynamic);
}

Indices Bounds::floorsOf(const Index::Term &term) {
  auto [value, factor] = term;
  bool rises = factor > 0;
  Indices floors;
  if (auto counter = dyn_cast<BlockArgument>(value)) {
    Operation *owner = counter.getOwner()->getParentOp();
    auto sequence = dyn_cast<scf::ForOp>(owner);
    if (!isa<scf::ForOp, scf::ForallOp, scf::ParallelOp>(owner) ||
        (sequence && sequence.getUnsignedCmp()))
      return {};
    auto loop = cast<LoopLikeOpInterface>(owner);
    SmallVector<OpFoldResult> ends =
        rises ? *loop.getLoopLowerBounds() : *loop.getLoopUpperBounds();
    if (counter.getArgNumber() < ends.size())
      floors.push_back((exactForm(ends[counter.getArgNumber()]) - !rises) *
                       factor);
    return floors;
  }
  Operation *op = value.getDefiningOp();
  auto operand = [&](unsigned i) { return exactForm(op->getOperand(i)); };
  if (rises ? isa<arith::MaxSIOp>(op) : isa<arith::MinSIOp>(op))
    return {operand(0) * factor, operand(1) * factor};
  if (op->getNumOperands() != 2 || index.facts(operand(0)).min < 0 ||
      index.facts(operand(1)).min < 0 || rises)
    return {};
  if (isa<arith::MinUIOp>(op))
    return {operand(0) * factor, operand(1) * factor};
  if (isa<arith::RemUIOp, arith::RemSIOp>(op))
    return {(operand(1) - 1) * factor};
  if (Index divisor = operand(1);
      isa<arith::DivUIOp, arith::DivSIOp, arith::FloorDivSIOp>(op) &&
      divisor.isConstant() && !divisor.is(0) &&
      factor % divisor.constant() == 0)
    return {operand(0) * (factor / divisor.constant())};
  return {};
}

bool Bounds::isNatural(const Index &value, unsigned depth) {
  if (index.facts(value).min >= 0)
    return true;
  if (value.isConstant() || !isSmall(value))
    return false;
  for (const Index &natural : ArrayRef(naturals).take_back(mostAssumptions))
    if (index.facts(value - natural).min >= 0)
      return true;
  if (depth == mostSubstitutions)
    return false;
  for (const Index::Term &term : value.terms()) {
    auto holdsWith = [&](const Index &other) {
      return isSmall(other) &&
             isNatural(value - Index(term.value) * term.factor + other,
                       depth + 1);
    };
    if (llvm::any_of(floorsOf(term), holdsWith))
      return true;
    // A minimum or maximum is one of its operands.
    Operation *op = Value(term.value).getDefiningOp();
    if (isa_and_nonnull<arith::MinSIOp, arith::MaxSIOp>(op) &&
        llvm::all_of(op->getOperands(), [&](Value operand) {
          return holdsWith(exactForm(operand) * term.factor);
        }))
      return true;
  }
  return false;
}

bool Bounds::proves(CmpIPredicate predicate, const Index &a, const Index &b) {
  auto atMost = [&](const Index &x, const Index &y, int64_t gap) {
    Facts low = index.facts(x), high = index.facts(y);
    if (gap == 0 ? low.max <= high.min : low.max < high.min)
      return true;
    return isSmall(x) && isSmall(y) && isNatural(y - x - gap, 0);
  };
  switch (predicate) {
  case CmpIPredicate::eq:
    return a == b;
  case CmpIPredicate::ne:
    return atMost(a, b, 1) || atMost(b, a, 1);
  case CmpIPredicate::slt:
    return atMost(a, b, 1);
  case CmpIPredicate::sle:
    return atMost(a, b, 0);
  case CmpIPredicate::sgt:
    return atMost(b, a, 1);
  case CmpIPredicate::sge:
    return atMost(b, a, 0);
  case CmpIPredicate::ult:
    return atMost(0, a, 0) && atMost(a, b, 1);
  case CmpIPredicate::ule:
    return atMost(0, a, 0) && atMost(a, b, 0);
  case CmpIPredicate::ugt:
    return atMost(0, b, 0) && atMost(b, a, 1);
  case CmpIPredicate::uge:
    return atMost(0, b, 0) && atMost(b, a, 0);
  }
  llvm_unreachable("all predicates are handled");
}

std::optional<bool> Bounds::decide(CmpIPredicate predicate, Value a, Value b) {
  Index left = exactForm(a), right = exactForm(b);
  if (proves(predicate, left, right))
    return true;
  if (proves(arith::invertPredicate(predicate), left, right))
    return false;
  return std::nullopt;
}

void Bounds::assume(Value condition, bool holds, unsigned depth) {
  Operation *op = condition.getDefiningOp();
  if (holds ? isa_and_nonnull<arith::AndIOp>(op)
            : isa_and_nonnull<arith::OrIOp>(op)) {
    if (depth < mostSubstitutions)
      for (Value part : op->getOperands())
        assume(part, holds, depth + 1);
    return;
  }
  auto compare = dyn_cast_or_null<arith::CmpIOp>(op);
  if (!compare || !compare.getLhs().getType().isIndex())
    return;
  CmpIPredicate predicate = compare.getPredicate();
  if (!holds)
    predicate = arith::invertPredicate(predicate);
  Index a = exactForm(compare.getLhs()), b = exactForm(compare.getRhs());
  using enum CmpIPredicate;
  if (llvm::is_contained({sgt, sge, ugt, uge}, predicate))
    std::swap(a, b);
  bool isUnsigned = llvm::is_contained({ult, ule, ugt, uge}, predicate);
  if (predicate == eq || predicate == ne ||
      (isUnsigned && index.facts(b).min < 0) || !isSmall(a) || !isSmall(b))
    return;
  if (isUnsigned)
    naturals.push_back(a);
  naturals.push_back(b - a -
                     llvm::is_contained({slt, sgt, ult, ugt}, predicate));
}

} // namespace lanewise
