#include "Analysis/Index.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Index arithmetic wraps, and so must the compiler's copy of it.
int64_t wrappingAdd(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + b);
}
int64_t wrappingMul(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * b);
}

/// Whether sums of a few such values cannot wrap.
bool isModest(const Facts &facts) {
  return facts.within(-(int64_t{1} << 60), int64_t{1} << 60);
}

} // namespace

Index &Index::operator+=(const Index &other) {
  offset = wrappingAdd(offset, other.offset);
  for (const Term &term : other.parts) {
    auto *same = llvm::find_if(
        parts, [&](const Term &mine) { return mine.value == term.value; });
    if (same == parts.end())
      parts.push_back(term);
    else if (same->factor = wrappingAdd(same->factor, term.factor);
             same->factor == 0)
      parts.erase(same);
  }
  return *this;
}

Index Index::operator*(int64_t factor) const {
  Index product(wrappingMul(offset, factor));
  for (const Term &term : parts)
    if (int64_t scaled = wrappingMul(term.factor, factor))
      product.parts.push_back({term.value, scaled});
  return product;
}

bool Index::operator==(const Index &other) const {
  return offset == other.offset &&
         std::is_permutation(parts.begin(), parts.end(), other.parts.begin(),
                             other.parts.end());
}

Predicate::Predicate(Value value) {
  if (APInt bit; matchPattern(value, m_ConstantInt(&bit)))
    known = !bit.isZero();
  else
    dynamic = value;
}

template <typename Op, typename... Attributes>
Value IndexBuilder::binary(Value a, Value b, Attributes... attributes) {
  int variant = (0 + ... + static_cast<int>(attributes));
  Value &result =
      emitted[{builder.getInsertionBlock(), TypeID::get<Op>(), variant, a, b}];
  if (!result)
    result = Op::create(builder, loc, attributes..., a, b);
  return result;
}

Value IndexBuilder::constant(int64_t value) {
  Value &result = constants[{builder.getInsertionBlock(), value}];
  if (!result)
    result = arith::ConstantIndexOp::create(builder, loc, value);
  return result;
}

Index IndexBuilder::of(OpFoldResult value) {
  if (std::optional<int64_t> known = getConstantIntValue(value))
    return *known;
  auto dynamic = cast<Value>(value);
  if (dynamic.getType().isIndex())
    return decompose(dynamic, 0);
  return Index(arith::IndexCastOp::create(builder, loc, builder.getIndexType(),
                                          dynamic));
}

Indices IndexBuilder::of(ValueRange values) {
  return llvm::map_to_vector<4>(
      values, [&](Value value) { return of(OpFoldResult(value)); });
}

Index IndexBuilder::of(AffineExpr expression, ArrayRef<Index> dims,
                       ArrayRef<Index> symbols) {
  if (auto dim = dyn_cast<AffineDimExpr>(expression))
    return dims[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return symbols[symbol.getPosition()];
  if (auto number = dyn_cast<AffineConstantExpr>(expression))
    return number.getValue();
  auto both = cast<AffineBinaryOpExpr>(expression);
  Index a = of(both.getLHS(), dims, symbols);
  Index b = of(both.getRHS(), dims, symbols);
  switch (expression.getKind()) {
  case AffineExprKind::Add:
    return a + b;
  case AffineExprKind::Mul:
    return mul(a, b);
  case AffineExprKind::Mod:
    return mod(a, b);
  case AffineExprKind::FloorDiv:
    return floorDiv(a, b);
  default:
    return ceilDiv(a, b);
  }
}

Indices IndexBuilder::of(AffineMap map, ValueRange operands) {
  Indices all = of(operands);
  return llvm::map_to_vector<4>(map.getResults(), [&](AffineExpr each) {
    return of(each, all, ArrayRef(all).drop_front(map.getNumDims()));
  });
}

Index IndexBuilder::decompose(Value value, unsigned depth) {
  constexpr unsigned maxDepth = 24, maxTerms = 8;
  if (auto found = decomposed.find(value); found != decomposed.end())
    return found->second;
  Index result(value);
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) &&
      depth < maxDepth) {
    Index a = decompose(op->getOperand(0), depth + 1);
    Index b = decompose(op->getOperand(1), depth + 1);
    if (!isa<arith::MulIOp>(op))
      result = isa<arith::AddIOp>(op) ? a + b : a - b;
    else if (a.isConstant() || b.isConstant())
      result = mul(a, b);
    if (result.terms().size() > maxTerms)
      result = Index(value);
  } else if (Facts known = factCache.of(value); known.min == known.max) {
    result = known.min;
  }
  decomposed[value] = result;
  return result;
}

Facts IndexBuilder::facts(const Index &index) {
  Facts sum = Facts::exactly(index.constant());
  for (const Index::Term &term : index.terms())
    sum = sum + factCache.of(term.value) * Facts::exactly(term.factor);
  return sum;
}

Value IndexBuilder::emit(const Index &index) {
  Value sum;
  auto scaled = [&](Value value, int64_t factor) {
    return factor == 1 ? value : binary<arith::MulIOp>(value, constant(factor));
  };
  for (const auto &[value, factor] : index.terms())
    if (factor > 0)
      sum = sum ? binary<arith::AddIOp>(sum, scaled(value, factor))
                : scaled(value, factor);
  for (const auto &[value, factor] : index.terms())
    if (factor < 0)
      sum = binary<arith::SubIOp>(sum ? sum : constant(0),
                                  scaled(value, wrappingMul(factor, -1)));
  if (!sum)
    return constant(index.constant());
  if (index.constant() == 0)
    return sum;
  return binary<arith::AddIOp>(sum, constant(index.constant()));
}

SmallVector<Value> IndexBuilder::emitAll(ArrayRef<Index> indices) {
  return llvm::map_to_vector(indices,
                             [&](const Index &index) { return emit(index); });
}

OpFoldResult IndexBuilder::fold(const Index &index) {
  if (index.isConstant())
    return builder.getIndexAttr(index.constant());
  return emit(index);
}

Value IndexBuilder::emit(Predicate predicate) {
  if (predicate.value())
    return predicate.value();
  return arith::ConstantIntOp::create(builder, loc, predicate.isTrue(), 1);
}

Index IndexBuilder::mul(const Index &a, const Index &b) {
  if (a.isConstant())
    return b * a.constant();
  if (b.isConstant())
    return a * b.constant();
  // Neighbours share the product of the variable parts.
  Value left = emit(a.variable());
  return Index(binary<arith::MulIOp>(left, emit(b))) + b * a.constant();
}

/// Writes `a` as `divisor * first + second`, with `second` as small as it goes.
std::pair<Index, Index> IndexBuilder::splitMultiples(const Index &a,
                                                     int64_t divisor) {
  if (!a.isConstant() && !isModest(facts(a)))
    return {0, a};
  Index whole = llvm::divideFloorSigned(a.constant(), divisor);
  for (const auto &[value, factor] : a.terms())
    if (factor % divisor == 0)
      whole += Index(value) * (factor / divisor);
  return {whole, a - whole * divisor};
}

/// The part of the constant that is below the common alignment, and so cannot
/// carry into the quotient.
int64_t IndexBuilder::belowGrain(const Index &a, const Index &divisor) {
  return llvm::mod(a.constant(), std::min(facts(a.variable()).multiple,
                                          facts(divisor).multiple));
}

Index IndexBuilder::floorDiv(const Index &a, const Index &divisor) {
  auto divide = [&](const Index &dividend) {
    Value left = emit(dividend), right = emit(divisor);
    return Index(facts(dividend).min >= 0
                     ? binary<arith::DivUIOp>(left, right)
                     : binary<arith::FloorDivSIOp>(left, right));
  };
  if (!divisor.isConstant())
    return a.is(0) ? a : divide(a - belowGrain(a, divisor));
  // Nothing runs over an empty dimension, so any answer will do.
  if (divisor.constant() <= 1)
    return a;
  auto [whole, rest] = splitMultiples(a, divisor.constant());
  if (facts(rest).within(0, divisor.constant() - 1))
    return whole;
  return whole + divide(rest - belowGrain(rest, divisor));
}

Index IndexBuilder::mod(const Index &a, const Index &divisor) {
  auto reduce = [&](const Index &dividend) {
    Value left = emit(dividend);
    if (facts(dividend).min < 0)
      left = emit(Index(binary<arith::RemSIOp>(left, emit(divisor))) + divisor);
    return Index(binary<arith::RemUIOp>(left, emit(divisor)));
  };
  if (!divisor.isConstant()) {
    int64_t low = belowGrain(a, divisor);
    return a.is(0) ? a : reduce(a - low) + low;
  }
  if (divisor.constant() <= 1)
    return 0;
  Index rest = splitMultiples(a, divisor.constant()).second;
  if (facts(rest).within(0, divisor.constant() - 1))
    return rest;
  int64_t low = belowGrain(rest, divisor);
  return facts(rest.variable()).multiple % divisor.constant() == 0
             ? Index(low)
             : reduce(rest - low) + low;
}

Index IndexBuilder::ceilDiv(const Index &a, const Index &divisor) {
  return floorDiv(a + divisor - 1, divisor);
}

Index IndexBuilder::min(const Index &a, const Index &b) {
  Facts left = facts(a), right = facts(b);
  if (left.max <= right.min || a == b)
    return a;
  if (right.max <= left.min)
    return b;
  Value first = emit(a);
  return Index(binary<arith::MinSIOp>(first, emit(b)));
}

Index IndexBuilder::max(const Index &a, const Index &b) {
  Facts left = facts(a), right = facts(b);
  if (left.min >= right.max || a == b)
    return a;
  if (right.min >= left.max)
    return b;
  Value first = emit(a);
  return Index(binary<arith::MaxSIOp>(first, emit(b)));
}

Index IndexBuilder::select(Predicate condition, const Index &a,
                           const Index &b) {
  if (condition.isTrue() || a == b)
    return a;
  if (condition.isFalse())
    return b;
  Value first = emit(a), second = emit(b);
  return Index(
      arith::SelectOp::create(builder, loc, condition.value(), first, second));
}

Predicate IndexBuilder::less(const Index &a, const Index &b) {
  if (a.isConstant() && b.isConstant())
    return a.constant() < b.constant();
  Facts left = facts(a), right = facts(b);
  if (left.max < right.min || left.min >= right.max)
    return left.max < right.min;
  auto compare = [&](const Index &x, const Index &y) {
    Value first = emit(x);
    return Predicate(
        binary<arith::CmpIOp>(first, emit(y), arith::CmpIPredicate::slt));
  };
  if (!isModest(left) || !isModest(right))
    return compare(a, b);
  Index gap = (a - b).variable();
  Facts known = facts(gap);
  int64_t bound = b.constant() - a.constant();
  if (known.max < bound || known.min >= bound)
    return known.max < bound;
  return compare(gap, llvm::divideCeilSigned(bound, known.multiple) *
                          known.multiple);
}

Predicate IndexBuilder::equal(const Index &a, const Index &b) {
  Index gap = a - b;
  if (gap.isConstant())
    return gap.is(0);
  if (Facts known = facts(gap); known.min > 0 || known.max < 0)
    return false;
  Value left = emit(gap.variable());
  return Predicate(
      binary<arith::CmpIOp>(left, constant(wrappingMul(gap.constant(), -1)),
                            arith::CmpIPredicate::eq));
}

Predicate IndexBuilder::inRange(const Index &a, const Index &size) {
  Predicate belowEnd = less(a, size);
  return belowEnd.isFalse() ? belowEnd : both(less(-1, a), belowEnd);
}

Predicate IndexBuilder::both(Predicate a, Predicate b) {
  if (a.isFalse() || b.isTrue() || a == b)
    return a;
  if (b.isFalse() || a.isTrue())
    return b;
  return Predicate(binary<arith::AndIOp>(a.value(), b.value()));
}

Predicate IndexBuilder::either(Predicate a, Predicate b) {
  if (a.isTrue() || b.isFalse() || a == b)
    return a;
  if (b.isTrue() || a.isFalse())
    return b;
  return Predicate(binary<arith::OrIOp>(a.value(), b.value()));
}

Index IndexBuilder::linearize(ArrayRef<Index> coords, ArrayRef<Index> sizes) {
  Index position;
  for (auto [coord, size] : llvm::zip_equal(coords, sizes))
    position = mul(position, size) + coord;
  return position;
}

Indices IndexBuilder::delinearize(Index position, ArrayRef<Index> sizes) {
  Indices coords(sizes.size());
  for (size_t dim = sizes.size(); dim-- > 1;) {
    coords[dim] = mod(position, sizes[dim]);
    position = floorDiv(position, sizes[dim]);
  }
  if (!sizes.empty() && !sizes[0].is(1))
    coords[0] = position;
  return coords;
}

} // namespace lanewise
