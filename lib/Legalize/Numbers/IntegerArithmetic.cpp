// The integer ops that SPIR-V lacks, or that Vulkan leaves undefined.

#include "Legalize/Numbers/Functions.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace lanewise::numbers {
namespace {

Num lowWord(Num x) { return resize(x, 32); }
Num highWord(Num x) { return resize(x >> 32, 32); }

Num divideSigned(Num a, Num b) { return a.apply<arith::DivSIOp>(b); }

Num constantPower(Num base, uint64_t exponent) {
  Num result = base.like(1);
  for (; exponent != 0; exponent /= 2, base = base * base)
    if (exponent % 2 != 0)
      result = result * base;
  return result;
}

} // namespace

Num remainderSigned(Num a, Num b) { return a - divideSigned(a, b) * b; }

Num floorDivideSigned(Num a, Num b) {
  Num quotient = divideSigned(a, b);
  return select((quotient * b != a) & ((a ^ b) < 0), quotient - 1, quotient);
}

Num ceilDivideSigned(Num a, Num b) {
  Num quotient = divideSigned(a, b);
  return select((quotient * b != a) & ((a ^ b) >= 0), quotient + 1, quotient);
}

Num ceilDivideUnsigned(Num a, Num b) {
  return select(a == 0, a, (a - 1) / b + 1);
}

Nums addWithCarry(Num a, Num b) {
  Num sum = a + b;
  return {sum, below(sum, a)};
}

Nums multiplyUnsignedExtended(Num a, Num b) {
  if (a.width() == 32) {
    auto [low, high] = multiplyWords(a, b);
    return {low, high};
  }
  Num aLow = a & UINT32_MAX;
  Num bLow = b & UINT32_MAX;
  Num first = (a >> 32) * bLow + (aLow * bLow >> 32);
  Num second = aLow * (b >> 32) + (first & UINT32_MAX);
  return {a * b, (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32)};
}

Nums multiplySignedExtended(Num a, Num b) {
  Nums product = multiplyUnsignedExtended(a, b);
  return {product[0], product[1] - select(a < 0, b, 0) - select(b < 0, a, 0)};
}

Num countOnes(Num x) {
  if (x.width() == 32)
    return x.apply<math::CtPopOp>();
  return resize(countOnes(lowWord(x)) + countOnes(highWord(x)), 64);
}

Num countLeadingZeros(Num x) {
  if (x.width() == 32)
    return x.apply<math::CountLeadingZerosOp>();
  Num high = highWord(x);
  return resize(select(high == 0, countLeadingZeros(lowWord(x)) + 32,
                       countLeadingZeros(high)),
                64);
}

Num countTrailingZeros(Num x) { return countOnes(~x & (x - 1)); }

Num integerPower(Num base, Num exponent) {
  std::optional<int64_t> known = exponent.asInteger();
  if (known && *known >= 0)
    return constantPower(base, *known);
  // Only 1 and -1 have negative powers other than zero, and those go by parity.
  Num negative = exponent < 0;
  Num first = select(negative & (abs(base) != 1), base.like(0), 1);
  Num bits = select(negative, exponent & 1, exponent);
  return whileAny(
      {first, base, bits}, [](const Nums &state) { return state[2] != 0; },
      [](Nums &state) {
        Num result = state[0];
        Num square = state[1];
        state = {select((state[2] & 1) != 0, result * square, result),
                 square * square, state[2] >> 1};
      },
      /*unroll=*/8)[0];
}

} // namespace lanewise::numbers
