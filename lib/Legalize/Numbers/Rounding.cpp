#include "Legalize/Numbers/Rounding.h"

#include "Legalize/Numbers/Functions.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;

namespace lanewise::numbers {
namespace {

/// Where a directed mode makes the magnitude larger.
Num roundsOutward(Num negative, RoundingMode mode) {
  if (mode == RoundingMode::toward_zero)
    return negative.like(0);
  return mode == RoundingMode::downward ? negative : ~negative;
}

/// The elements of `x` at `positions`, with the last standing in for any past
/// the end. One position gives a scalar.
Num pick(Num x, ArrayRef<int64_t> positions) {
  NumBuilder &b = x.builder();
  auto type = dyn_cast<VectorType>(x.type());
  auto count = static_cast<int64_t>(positions.size());
  if (!type)
    return b.fold<vector::BroadcastOp>(VectorType::get(count, x.type()),
                                       x.value());
  SmallVector<int64_t> mask;
  for (int64_t position : positions)
    mask.push_back(std::min(position, type.getNumElements() - 1));
  if (count == 1)
    return b(vector::ExtractOp::create(b, x.value(), mask[0]).getResult());
  return b(
      vector::ShuffleOp::create(b, x.value(), x.value(), mask).getResult());
}

/// Back from four elements to the shape of `like`.
Num firstOfFour(Num four, Num like) {
  auto type = dyn_cast<VectorType>(like.type());
  int64_t count = type ? type.getNumElements() : 1;
  return count == 4 ? four : pick(four, llvm::to_vector(llvm::seq(count)));
}

Num bitcastVector(Num x, int64_t count, Type element) {
  NumBuilder &b = x.builder();
  return b(
      vector::BitCastOp::create(b, VectorType::get(count, element), x.value())
          .getResult());
}

} // namespace

Num roundToBits(Num x, Format to, RoundingMode mode) {
  Format from(x.element());

  // With the same exponents, a carry reaches infinity by itself.
  if (from.bias == to.bias && mode == RoundingMode::to_nearest_even) {
    int64_t dropped = from.fraction - to.fraction;
    Num bits = bitsOf(x);
    Num increment = ((bits >> dropped) & 1) + llvm::maxUIntN(dropped - 1);
    return select(isNan(x), bits | from.quietBit(), bits + increment) >>
           dropped;
  }
  Num magnitude = bitsOf(x) & ~from.signBit();

  // Line the exponent up with the new bias. Below the new normal range, it
  // stays at the bottom and more of the significand is dropped instead.
  Num aligned = magnitude;
  Num dropped = magnitude.like(from.fraction - to.fraction);
  if (int leastNormal = from.bias - to.bias + 1; leastNormal > 1) {
    Num exponent = clamp(magnitude >> from.fraction, 1, leastNormal);
    aligned = magnitude - ((exponent - 1) << from.fraction);
    dropped = min(dropped + leastNormal - exponent, from.fraction + 2);
  }

  // A carry out of the fraction steps the exponent, up to infinity.
  Num unit = 1 << dropped;
  Num increment = unit >> 1;
  Num limit = magnitude.like(to.infinite());
  if (mode == RoundingMode::to_nearest_even) {
    increment = increment - 1 + ((aligned >> dropped) & 1);
  } else if (mode != RoundingMode::to_nearest_away) {
    Num outward = roundsOutward(hasSignBit(x), mode);
    increment = select(outward, unit - 1, 0);
    limit = select(outward | (magnitude == from.infinite()), limit, limit - 1);
  }
  Num rounded = resize(min((aligned + increment) >> dropped, limit), 32);
  rounded = select(magnitude > from.infinite(), to.infinite() | to.quietBit(),
                   rounded);
  Num top = resize(bitsOf(x) >> (from.width - to.width), 32);
  return rounded | (top & to.signBit());
}

Num widenBits(Num bits, Format from) {
  Type f32 = bits.builder().getF32Type();
  Format to(f32);
  Num top = bits << (to.width - from.width);
  if (from.bias == to.bias)
    return bitcast(top, f32);
  Num magnitude = bits & (from.signBit() - 1);
  Num shifted = magnitude << (to.fraction - from.fraction);
  Num normal = select(magnitude >= from.infinite(), shifted | to.infinite(),
                      shifted + (to.bias - from.bias) * to.leastNormal());
  Num denormal =
      convert(magnitude, f32) * std::ldexp(1.0, 1 - from.bias - from.fraction);
  Num wide = select(magnitude < from.leastNormal(), bitsOf(denormal), normal);
  return bitcast(wide | (top & to.signBit()), f32);
}

/// Keeps 24 bits, and sets the last if any below it was set.
Num integerToStickyFloat(Num x, Sign sign) {
  Num magnitude = sign == Sign::Signed ? abs(x) : x;
  Num excess = max(x.width() - 24 - countLeadingZeros(magnitude), 0);
  Num lost = (1 << excess) - 1;
  Num sticky = (magnitude | ((magnitude & lost) + lost)) & ~lost;
  Num real = convert(sticky, x.builder().getF32Type(), Sign::Unsigned);
  return sign == Sign::Signed ? select(x < 0, -real, real) : real;
}

Num bitsOfHalf(Num half) {
  NumBuilder &b = half.builder();
  Num words = bitcastVector(pick(half, {0, 1, 2, 3}), 2, b.getI32Type());
  Num shifts = b.constant(b.getI32VectorAttr({0, 16, 0, 16}));
  return firstOfFour(pick(words, {0, 0, 1, 1}) >> shifts, half);
}

Num mixIntoHalves(Num halves, Num word) {
  NumBuilder &b = halves.builder();
  Num words = bitcastVector(pick(halves, {0, 1, 2, 3}), 2, b.getI32Type());
  return firstOfFour(
      bitcastVector(words | pick(word, {0, 0}), 4, b.getF16Type()), halves);
}

Num halfFromBits(Num bits) {
  Num words = pick(bits, {0, 2});
  if (isa<VectorType>(bits.type()))
    words = (words & 0xffff) | (pick(bits, {1, 3}) << 16);
  return firstOfFour(bitcastVector(words, 4, bits.builder().getF16Type()),
                     bits);
}

} // namespace lanewise::numbers
