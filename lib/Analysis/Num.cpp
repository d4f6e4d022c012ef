#include "Analysis/Num.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

namespace lanewise::numbers {
namespace {

/// Gives a literal the type of the other.
void unify(Num &a, Num &b) {
  if (a.value())
    b = a.like(b);
  else
    a = b.like(a);
}

template <typename IntegerOp, typename FloatOp = IntegerOp>
Num binary(Num a, Num b) {
  unify(a, b);
  return a.isFloat() ? a.apply<FloatOp>(b) : a.apply<IntegerOp>(b);
}

Num compareEither(CmpIPredicate integers, CmpFPredicate floats, Num a, Num b) {
  unify(a, b);
  return a.isFloat() ? compare(floats, a, b) : compare(integers, a, b);
}

std::optional<unsigned> exactLog2(Num x) {
  std::optional<int64_t> value = x.asInteger();
  if (!value || *value <= 0 || !llvm::isPowerOf2_64(*value))
    return std::nullopt;
  return llvm::Log2_64(*value);
}

template <typename Op>
Num castTo(Num x, Type type) {
  return x.builder().fold<Op>(type, x.value());
}

Num convertInteger(Num x, Type type, Sign sign) {
  if (getElementTypeOrSelf(type).getIntOrFloatBitWidth() > x.width())
    return sign == Sign::Signed ? castTo<arith::ExtSIOp>(x, type)
                                : castTo<arith::ExtUIOp>(x, type);
  Operation *source = x.value().getDefiningOp();
  if (isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(source) &&
      source->getOperand(0).getType() == type)
    return x.builder()(source->getOperand(0));
  return castTo<arith::TruncIOp>(x, type);
}

Value anyElement(Num condition) {
  auto type = dyn_cast<VectorType>(condition.type());
  if (!type)
    return condition.value();
  NumBuilder &b = condition.builder();
  Num any = b.integer(b.getI1Type(), 0);
  for (int64_t i = 0; i < type.getNumElements(); ++i)
    any =
        any | b(vector::ExtractOp::create(b, condition.value(), i).getResult());
  return any.value();
}

TypedAttr splat(Type type, TypedAttr element) {
  if (auto vector = dyn_cast<VectorType>(type))
    return SplatElementsAttr::get(vector, element);
  return element;
}

} // namespace

unsigned Num::width() const {
  return element().isIndex() ? 64 : element().getIntOrFloatBitWidth();
}

bool Num::allows(FastMathFlags flags) const {
  return arith::bitEnumContainsAll(owner->flags, flags);
}

Num Num::like(Num other) const {
  if (other.ssa)
    return other;
  return isFloat() ? owner->real(type(), other.real)
                   : owner->integer(type(), other.integer);
}

Type Num::shaped(Type element) const {
  auto vector = dyn_cast<VectorType>(type());
  return vector ? vector.clone(element) : element;
}

Type Num::shapedInteger(unsigned width) const {
  return shaped(owner->getIntegerType(width));
}

std::optional<int64_t> Num::asInteger() const {
  APInt constant;
  if (!matchPattern(ssa, m_ConstantInt(&constant)))
    return std::nullopt;
  return constant.getSExtValue();
}

std::optional<double> Num::asReal() const {
  APFloat constant(0.0);
  if (!matchPattern(ssa, m_ConstantFloat(&constant)))
    return std::nullopt;
  return constant.convertToDouble();
}

NumBuilder::NumBuilder(Block &entry)
    : ImplicitLocOpBuilder(entry.getParentOp()->getLoc(),
                           entry.getParentOp()->getContext()),
      entry(entry) {}

void NumBuilder::moveTo(Operation *op) {
  setInsertionPoint(op);
  setLoc(op->getLoc());
  auto fast = dyn_cast<arith::ArithFastMathInterface>(op);
  arith::FastMathFlagsAttr own = fast ? fast.getFastMathFlagsAttr() : nullptr;
  flags = own ? own.getValue() : FastMathFlags::none;
}

Nums NumBuilder::operator()(ValueRange values) {
  Nums nums;
  for (Value value : values)
    nums.emplace_back(*this, value);
  return nums;
}

Num NumBuilder::constant(TypedAttr attribute) {
  Value &value = constants[attribute];
  if (!value) {
    OpBuilder start = OpBuilder::atBlockBegin(&entry);
    value = arith::ConstantOp::create(start, getLoc(), attribute);
  }
  return {*this, value};
}

Num NumBuilder::integer(Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  unsigned width = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  APInt bits = APInt(64, static_cast<uint64_t>(value)).trunc(width);
  return constant(splat(type, getIntegerAttr(element, bits)));
}

Num NumBuilder::real(Type type, double value) {
  return constant(splat(type, getFloatAttr(getElementTypeOrSelf(type), value)));
}

SmallVector<Value> valuesOf(ArrayRef<Num> nums) {
  return llvm::map_to_vector(nums, [](Num num) { return num.value(); });
}

Num operator+(Num a, Num b) {
  return binary<arith::AddIOp, arith::AddFOp>(a, b);
}
Num operator-(Num a, Num b) {
  return binary<arith::SubIOp, arith::SubFOp>(a, b);
}
Num operator*(Num a, Num b) {
  return binary<arith::MulIOp, arith::MulFOp>(a, b);
}
Num operator&(Num a, Num b) { return binary<arith::AndIOp>(a, b); }
Num operator|(Num a, Num b) { return binary<arith::OrIOp>(a, b); }
Num operator^(Num a, Num b) { return binary<arith::XOrIOp>(a, b); }
Num operator<<(Num a, Num b) { return binary<arith::ShLIOp>(a, b); }
Num operator>>(Num a, Num b) { return binary<arith::ShRUIOp>(a, b); }
Num shiftSigned(Num a, Num b) { return binary<arith::ShRSIOp>(a, b); }
Num operator-(Num a) { return a.isFloat() ? a.apply<arith::NegFOp>() : 0 - a; }
Num operator~(Num a) { return a ^ -1; }

Num operator/(Num a, Num b) {
  unify(a, b);
  if (std::optional<unsigned> shift = exactLog2(b))
    return a >> *shift;
  return binary<arith::DivUIOp, arith::DivFOp>(a, b);
}

Num operator%(Num a, Num b) {
  unify(a, b);
  return exactLog2(b) ? a & (b - 1) : binary<arith::RemUIOp>(a, b);
}

std::pair<Num, Num> multiplyWords(Num a, Num b) {
  unify(a, b);
  if (a.asInteger() == 0 || b.asInteger() == 0)
    return {a.like(0), a.like(0)};
  auto words =
      arith::MulUIExtendedOp::create(a.builder(), a.value(), b.value());
  return {a.builder()(words.getLow()), a.builder()(words.getHigh())};
}

Num compare(CmpIPredicate predicate, Num a, Num b) {
  unify(a, b);
  return a.builder().fold<arith::CmpIOp>(predicate, a.value(), b.value());
}

Num compare(CmpFPredicate predicate, Num a, Num b) {
  unify(a, b);
  return a.builder().fold<arith::CmpFOp>(predicate, a.value(), b.value());
}

Num operator<(Num a, Num b) {
  return compareEither(CmpIPredicate::slt, CmpFPredicate::OLT, a, b);
}
Num operator<=(Num a, Num b) {
  return compareEither(CmpIPredicate::sle, CmpFPredicate::OLE, a, b);
}
Num operator==(Num a, Num b) {
  return compareEither(CmpIPredicate::eq, CmpFPredicate::OEQ, a, b);
}
Num operator!=(Num a, Num b) {
  return compareEither(CmpIPredicate::ne, CmpFPredicate::UNE, a, b);
}
Num operator>(Num a, Num b) { return b < a; }
Num operator>=(Num a, Num b) { return b <= a; }
Num below(Num a, Num b) { return compare(CmpIPredicate::ult, a, b); }

Num min(Num a, Num b) { return binary<arith::MinSIOp, arith::MinNumFOp>(a, b); }
Num max(Num a, Num b) { return binary<arith::MaxSIOp, arith::MaxNumFOp>(a, b); }
Num clamp(Num x, Num low, Num high) { return min(max(x, low), high); }

Num abs(Num a) {
  return a.isFloat() ? a.apply<math::AbsFOp>() : a.apply<math::AbsIOp>();
}

Num select(Num condition, Num a, Num b) {
  unify(a, b);
  return a.builder().fold<arith::SelectOp>(condition.value(), a.value(),
                                           b.value());
}

Num convert(Num x, Type element, Sign sign) {
  Type type = x.shaped(element);
  if (type == x.type())
    return x;
  bool isSigned = sign == Sign::Signed;
  if (!isa<FloatType>(element)) {
    if (!x.isFloat())
      return convertInteger(x, type, sign);
    return isSigned ? castTo<arith::FPToSIOp>(x, type)
                    : castTo<arith::FPToUIOp>(x, type);
  }
  if (!x.isFloat())
    return isSigned ? castTo<arith::SIToFPOp>(x, type)
                    : castTo<arith::UIToFPOp>(x, type);
  return element.getIntOrFloatBitWidth() > x.width()
             ? castTo<arith::ExtFOp>(x, type)
             : castTo<arith::TruncFOp>(x, type);
}

Num resize(Num x, unsigned width, Sign sign) {
  return convert(x, x.builder().getIntegerType(width), sign);
}

Num bitcast(Num x, Type element) {
  Type type = x.shaped(element);
  auto source = x.value().getDefiningOp<arith::BitcastOp>();
  if (source && source.getIn().getType() == type)
    return x.builder()(source.getIn());
  return type == x.type() ? x : castTo<arith::BitcastOp>(x, type);
}

Nums ifAny(Num condition, function_ref<Nums()> rare, const Nums &usual) {
  NumBuilder &b = condition.builder();
  SmallVector<Value> otherwise = valuesOf(usual);
  auto branch = scf::IfOp::create(b, ValueRange(otherwise).getTypes(),
                                  anyElement(condition), true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b, valuesOf(rare()));
  b.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(b, otherwise);
  return b(branch.getResults());
}

Nums whileAny(const Nums &start, function_ref<Num(const Nums &)> condition,
              function_ref<void(Nums &)> step, unsigned unroll) {
  NumBuilder &b = start.front().builder();
  SmallVector<Value> first = valuesOf(start);
  auto loop = scf::WhileOp::create(b, ValueRange(first).getTypes(), first,
                                   nullptr, nullptr);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBeforeBody());
  ValueRange tested = loop.getBeforeArguments();
  scf::ConditionOp::create(b, anyElement(condition(b(tested))), tested);
  b.setInsertionPointToEnd(loop.getAfterBody());
  Nums state = b(ValueRange(loop.getAfterArguments()));
  for (unsigned i = 0; i < unroll; ++i)
    step(state);
  scf::YieldOp::create(b, valuesOf(state));
  return b(loop.getResults());
}

} // namespace lanewise::numbers
