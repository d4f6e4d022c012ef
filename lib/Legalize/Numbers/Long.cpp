#include "Legalize/Numbers/Long.h"

#include "Legalize/Numbers/Functions.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using arith::CmpIPredicate;

namespace lanewise::numbers {
namespace {

Num asWord(Num condition, Num like) {
  return select(condition, like.like(1), 0);
}

Long negateIf(Num condition, const Long &a) {
  Num zero = a.low.like(0);
  return select(condition, Long{zero, zero} - a, a);
}

/// Rounds once in `f64`, and up to twice in `f32`.
Num sumOfWords(const Long &a, Type element) {
  return convert(a.high, element, Sign::Unsigned) * 0x1p32 +
         convert(a.low, element, Sign::Unsigned);
}

Num unsignedToFloat(const Long &a, Type element) {
  if (element.isF64())
    return sumOfWords(a, element);
  // Keep the top word's worth of bits, and note in the last if any was lost.
  Num zeros = countLeadingZeros(a.high);
  Long top = shiftLeft(a, zeros);
  Num sticky = top.high | asWord(top.low != 0, a.low);
  Num real = convert(sticky, element, Sign::Unsigned);
  return real * powerOfTwo(32 - zeros, real);
}

Long floatToUnsigned(Num x) {
  Num high = resize(x * 0x1p-32, 32);
  return {resize(x - convert(high, x.element(), Sign::Unsigned) * 0x1p32, 32),
          high};
}

Nums elementsOf(Num x) {
  auto type = dyn_cast<VectorType>(x.type());
  if (!type)
    return {x};
  Nums elements;
  for (int64_t i = 0; i < type.getNumElements(); ++i)
    elements.push_back(x.builder()(
        vector::ExtractOp::create(x.builder(), x.value(), i).getResult()));
  return elements;
}

/// One element gives a scalar.
Num fromElements(const Nums &elements) {
  if (elements.size() == 1)
    return elements[0];
  NumBuilder &b = elements[0].builder();
  auto type = VectorType::get(std::ssize(elements), elements[0].type());
  return b(
      vector::FromElementsOp::create(b, type, valuesOf(elements)).getResult());
}

/// Kernels have no vector of one element, so casts go by 128 bits.
Nums recast(const Nums &elements, int64_t count, Type element) {
  NumBuilder &b = elements[0].builder();
  return elementsOf(
      b(vector::BitCastOp::create(b, VectorType::get(count, element),
                                  fromElements(elements).value())
            .getResult()));
}

} // namespace

Long extendWord(Num word, Sign sign) {
  return {word, sign == Sign::Signed ? shiftSigned(word, 31) : word.like(0)};
}

Long select(Num condition, const Long &a, const Long &b) {
  return {select(condition, a.low, b.low), select(condition, a.high, b.high)};
}

Num compare(CmpIPredicate predicate, Long a, Long b) {
  // The high words decide unless they are equal. Low words have no sign.
  CmpIPredicate onLow = predicate;
  if (predicate >= CmpIPredicate::slt && predicate <= CmpIPredicate::sge)
    onLow = static_cast<CmpIPredicate>(static_cast<int>(predicate) -
                                       static_cast<int>(CmpIPredicate::slt) +
                                       static_cast<int>(CmpIPredicate::ult));
  return select(a.high == b.high, compare(onLow, a.low, b.low),
                compare(predicate, a.high, b.high));
}

Long operator+(const Long &a, const Long &b) {
  Num low = a.low + b.low;
  return {low, a.high + b.high + asWord(below(low, a.low), low)};
}

Long operator-(const Long &a, const Long &b) {
  return {a.low - b.low, a.high - b.high - asWord(below(a.low, b.low), a.low)};
}

Long operator*(const Long &a, const Long &b) {
  auto [low, high] = multiplyWords(a.low, b.low);
  return {low, high + a.low * b.high + a.high * b.low};
}

Long abs(const Long &a) { return negateIf(a.high < 0, a); }

// Bits cross between the words in two shifts, as one by 32 is undefined.
Long shiftLeft(const Long &a, Num amount) {
  Num within = amount & 31;
  Num low = a.low << within;
  Num high = (a.high << within) | (a.low >> 1 >> (31 - within));
  return select((amount & 32) != 0, Long{low.like(0), low}, Long{low, high});
}

Long shiftRight(const Long &a, Num amount, Sign sign) {
  Num within = amount & 31;
  Num low = (a.low >> within) | (a.high << 1 << (31 - within));
  Num high =
      sign == Sign::Signed ? shiftSigned(a.high, within) : a.high >> within;
  return select((amount & 32) != 0, extendWord(high, sign), Long{low, high});
}

/// Each round estimates the remaining quotient in `f32`, from below by more
/// than any device's error, and so gains 18 bits. Four leave at most one.
std::pair<Long, Long> divideUnsigned(const Long &a, const Long &b) {
  Type f32 = a.low.builder().getF32Type();
  Num inverse = (1 - 0x1p-19) / sumOfWords(b, f32);
  Long quotient = extendWord(a.low.like(0), Sign::Unsigned);
  Long rest = a;
  for (int round = 0; round < 4; ++round) {
    Long estimate = floatToUnsigned(sumOfWords(rest, f32) * inverse);
    quotient = quotient + estimate;
    rest = rest - estimate * b;
  }
  Num oneMore = compare(CmpIPredicate::uge, rest, b);
  return {quotient + extendWord(asWord(oneMore, a.low), Sign::Unsigned),
          select(oneMore, rest - b, rest)};
}

Long divideSigned(const Long &a, const Long &b) {
  return negateIf((a.high ^ b.high) < 0, divideUnsigned(abs(a), abs(b)).first);
}

Num longToFloat(const Long &a, Type element, Sign sign) {
  if (sign == Sign::Unsigned)
    return unsignedToFloat(a, element);
  Num magnitude = unsignedToFloat(abs(a), element);
  return select(a.high < 0, -magnitude, magnitude);
}

Long floatToLong(Num x, Sign sign) {
  return sign == Sign::Unsigned ? floatToUnsigned(x)
                                : negateIf(x < 0, floatToUnsigned(abs(x)));
}

Long bitsOfDouble(Num x) {
  Nums low;
  Nums high;
  for (Num element : elementsOf(x)) {
    Nums words = recast({element, element}, 4, x.builder().getI32Type());
    low.push_back(words[0]);
    high.push_back(words[1]);
  }
  return {fromElements(low), fromElements(high)};
}

Num doubleFromBits(const Long &bits) {
  Type f64 = bits.low.builder().getF64Type();
  Nums elements;
  for (auto [low, high] :
       llvm::zip(elementsOf(bits.low), elementsOf(bits.high)))
    elements.push_back(recast({low, high, low, high}, 2, f64)[0]);
  return fromElements(elements);
}

} // namespace lanewise::numbers
