#include "Legalize/Numbers/Floats.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace lanewise::numbers {
namespace {

Num never(Num like) { return like.builder().integer(like.shapedInteger(1), 0); }

/// Halves whose products are exact.
Twofold split(Num x) {
  int lowBits = Format(x.element()).fraction / 2 + 1;
  Num high = bitcast(bitsOf(x) & -(int64_t{1} << lowBits), x.element());
  return {high, x - high};
}

} // namespace

Format::Format(Type element) {
  auto type = cast<FloatType>(element);
  width = static_cast<int>(type.getWidth());
  fraction = static_cast<int>(type.getFPMantissaWidth()) - 1;
  bias = (1 << (width - fraction - 2)) - 1;
}

Num bitsOf(Num x) { return bitcast(x, x.builder().getIntegerType(x.width())); }

Num hasSignBit(Num x) { return bitsOf(x) < 0; }

Num copySign(Num magnitude, Num sign) {
  magnitude = sign.like(magnitude);
  uint64_t signBit = Format(sign.element()).signBit();
  return bitcast((bitsOf(magnitude) & ~signBit) | (bitsOf(sign) & signBit),
                 sign.element());
}

Num timesSign(Num x, Num sign) {
  uint64_t signBit = Format(sign.element()).signBit();
  return bitcast(bitsOf(x) ^ (bitsOf(sign) & signBit), x.element());
}

Num isNan(Num x) {
  return x.allows(FastMathFlags::nnan) ? never(x) : x.apply<math::IsNaNOp>();
}

Num eitherIsNan(Num a, Num b) { return isNan(a) | isNan(b); }

Num isInfinite(Num x) {
  return x.allows(FastMathFlags::ninf) ? never(x) : x.apply<math::IsInfOp>();
}

Num keepNan(Num x, Num result) { return select(isNan(x), x, result); }

Num keepZero(Num x, Num result) {
  return x.allows(FastMathFlags::nsz) ? result : select(x == 0, x, result);
}

Num powerOfTwo(Num n, Num like) {
  Format format(like.element());
  return bitcast(resize(n + format.bias, format.width) << format.fraction,
                 like.element());
}

Num scale(Num x, Num n) {
  Num half = shiftSigned(n, 1);
  return x * powerOfTwo(half, x) * powerOfTwo(n - half, x);
}

Num mulAdd(Num a, Num b, Num c) { return a.apply<math::FmaOp>(b, c); }

Num polynomial(Num x, const Table &coefficients) {
  ArrayRef<double> terms = coefficients.of(x);
  Num sum = terms.back();
  for (double term : llvm::reverse(terms.drop_back()))
    sum = mulAdd(x, sum, term);
  return sum;
}

Num roundEven(Num x) { return x.apply<math::RoundEvenOp>(); }

Twofold exactSum(Num a, Num b) {
  Num sum = a + b;
  Num fromB = sum - a;
  return {sum, (a - (sum - fromB)) + (b - fromB)};
}

Twofold exactProduct(Num a, Num b) {
  Num product = a * b;
  Twofold x = split(a);
  Twofold y = split(b);
  return {product, x.high * y.high - product + x.high * y.low + x.low * y.high +
                       x.low * y.low};
}

Twofold operator+(const Twofold &a, const Twofold &b) {
  Twofold sum = exactSum(a.high, b.high);
  Num low = sum.low + a.low + b.low;
  Num high = sum.high + low;
  return {high, low - (high - sum.high)};
}

Twofold operator*(const Twofold &a, const Twofold &b) {
  Twofold product = exactProduct(a.high, b.high);
  return {product.high,
          mulAdd(a.high, b.low, mulAdd(a.low, b.high, product.low))};
}

} // namespace lanewise::numbers
