// The float ops with exact answers that no Vulkan instruction gives, and
// division over its whole range.

#include "Legalize/Numbers/Functions.h"
#include "Legalize/Numbers/Steps.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using arith::CmpFPredicate;

namespace lanewise::numbers {
namespace {

/// A magnitude, as `significand * 2^(exponent - bias - fraction)`.
struct Unpacked {
  Num significand, exponent;
};

Unpacked unpack(Num x) {
  Format format(x.element());
  Num bits = bitsOf(x) & ~format.signBit();
  Num exponent = max(resize(bits >> format.fraction, 32), 1);
  return {bits - (resize(exponent - 1, format.width) << format.fraction),
          exponent};
}

/// Against a constant that is no NaN, one comparison decides.
Num extremeWithConstant(Num x, Num constant, double value, bool isMaximum) {
  // On a tie, which shows only for zeros, keep `x` if the constant's sign
  // loses.
  bool keepTie = std::signbit(value) == isMaximum;
  CmpFPredicate above = keepTie ? CmpFPredicate::UGE : CmpFPredicate::UGT;
  return select(isMaximum ? compare(above, x, constant)
                          : compare(above, constant, x),
                x, constant);
}

Num extreme(Num a, Num b, bool isMaximum) {
  if (a.asReal())
    std::swap(a, b);
  std::optional<double> known = b.asReal();
  if (known && !std::isnan(*known))
    return extremeWithConstant(a, b, *known, isMaximum);
  Num result = isMaximum ? max(a, b) : min(a, b);
  if (!a.allows(FastMathFlags::nsz)) {
    Num tie = isMaximum ? bitsOf(a) & bitsOf(b) : bitsOf(a) | bitsOf(b);
    result = select(a == b, bitcast(tie, a.element()), result);
  }
  return select(eitherIsNan(a, b), notANumber, result);
}

} // namespace

Num divide(Num a, Num b) {
  if (std::optional<double> known = b.asReal();
      known && APFloat(static_cast<float>(*known)).getExactInverse(nullptr) &&
      static_cast<float>(*known) == *known)
    return a * (1 / *known);
  if (a.allows(FastMathFlags::arcp) || a.allows(FastMathFlags::afn))
    return a / b;
  // Devices multiply by the reciprocal, which must stay a normal number.
  double limit = std::ldexp(1.0, Format(a.element()).bias - 1);
  Num shrink = select(abs(b) > limit, b.like(0.25), 1);
  return (a * shrink) / (b * shrink);
}

Num divideGuardingZeros(Num a, Num b) {
  if (b.asReal().value_or(0) != 0 ||
      (a.allows(FastMathFlags::nnan) && a.allows(FastMathFlags::ninf)))
    return divide(a, b);
  Num divides = abs(b) > 0;
  if (a.asReal() == 0)
    return select(divides, timesSign(a, b), notANumber);
  // Adding `b` passes a NaN on.
  Num inverse = copySign(b.like(INFINITY), b) + b;
  return select(divides, divide(a, b), a * inverse);
}

/// Long division of the significands, as many bits a step as the integer has
/// to spare.
Num remainder(Num a, Num b) {
  Format format(a.element());
  Unpacked x = unpack(a);
  Unpacked y = unpack(b);
  Num divisor = max(y.significand, 1);
  Num rest = whileAny(
      {x.significand % divisor, max(x.exponent - y.exponent, 0)},
      [](const Nums &state) { return state[1] > 0; },
      [&](Nums &state) {
        Num shift = min(state[1], format.width - format.fraction - 1);
        state = {(state[0] << resize(shift, format.width)) % divisor,
                 state[1] - shift};
      },
      /*unroll=*/4)[0];
  Num magnitude = scale(convert(rest, a.element()),
                        y.exponent - (format.bias + format.fraction));
  Num result = select(abs(a) < abs(b), a, copySign(magnitude, a));
  return select(eitherIsNan(a, b) | isInfinite(a) | (b == 0), notANumber,
                result);
}

Num maximum(Num a, Num b) { return extreme(a, b, true); }
Num minimum(Num a, Num b) { return extreme(a, b, false); }

Num clampKeepingNan(Num x, Num low, Num high) {
  return maximum(minimum(x, high), low);
}

Num roundAway(Num x) {
  Num whole = x.apply<math::TruncOp>();
  return select(abs(x - whole) >= 0.5, whole + copySign(1, x), whole);
}

void expandWholeNumbers(Block &kernel, unsigned width) {
  using namespace math;
  replaceOps(kernel, [&](NumBuilder &builder, Operation *op) -> Nums {
    if (!isa<RoundEvenOp, TruncOp, FloorOp, CeilOp>(op))
      return {};
    Num x = builder(op->getOperand(0));
    if (x.width() < width)
      return {};
    // From here on floats have no fraction, so the sum rounds it off.
    double whole = std::ldexp(1.0, Format(x.element()).fraction);
    Num size = abs(x),
        nearest = select(size < whole, size + whole - whole, size);
    if (isa<TruncOp>(op))
      nearest = select(nearest > size, nearest - 1, nearest);
    nearest = copySign(nearest, x);
    if (isa<FloorOp>(op))
      return {select(nearest > x, nearest - 1, nearest)};
    if (isa<CeilOp>(op))
      return {copySign(select(nearest < x, nearest + 1, nearest), x)};
    return {nearest};
  });
}

Num isFinite(Num x) {
  uint64_t infinite = Format(x.element()).infinite();
  return (bitsOf(x) & infinite) != infinite;
}

Num isNormal(Num x) {
  return isFinite(x) & ((bitsOf(x) & Format(x.element()).infinite()) != 0);
}

} // namespace lanewise::numbers
