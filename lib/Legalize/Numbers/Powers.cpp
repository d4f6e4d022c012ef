// Roots and powers, with the special cases of C's `sqrt`, `cbrt` and `pow`.

#include "Legalize/Numbers/Functions.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace lanewise::numbers {
namespace {

constexpr FastMathFlags finiteOnly = FastMathFlags::nnan | FastMathFlags::ninf;

/// True for denormals too.
Num isTiny(Num magnitude) {
  return magnitude < std::ldexp(1.0, 1 - Format(magnitude.element()).bias);
}

/// Vulkan defines roots only for positive, finite numbers.
Num guardRoot(Num x, Num root, Num special) {
  if (x.allows(finiteOnly))
    return root;
  return select((x > 0) & (x < infinity), root,
                select(x >= 0, special, notANumber));
}

/// Up to here, multiplying is as accurate as the general way.
std::optional<Num> smallPower(Num x, double exponent) {
  if (exponent == 0)
    return x.like(1);
  if (exponent == 1)
    return x;
  if (exponent == 2)
    return x * x;
  if (exponent == 3)
    return x * x * x;
  if (exponent == -1)
    return divide(x.like(1), x);
  return std::nullopt;
}

/// `x` to the finite power `y`. `odd` says where a negative sign stays.
Num power(Num x, const Twofold &y, Num odd) {
  Num a = abs(x);
  Num magnitude = mayApproximate(x)
                      ? (y.high * a.apply<math::Log2Op>()).apply<math::Exp2Op>()
                      : expTwofold(y * logTwofold(a));
  Num extreme = select(isTiny(a) ^ (y.high > 0), x.like(infinity), 0);
  magnitude = select(isTiny(a) | isInfinite(a), extreme, magnitude);
  return keepNan(x, select(odd, timesSign(magnitude, x), magnitude));
}

} // namespace

Num sqrt(Num x) { return guardRoot(x, x.apply<math::SqrtOp>(), x); }

Num rsqrt(Num x) {
  Num special = select(x == 0, copySign(infinity, x), 0);
  return guardRoot(x, x.apply<math::RsqrtOp>(), special);
}

/// A third of the bits is a guess within 6%, and each step of Newton's method
/// squares that error.
Num cbrt(Num x) {
  Format format(x.element());
  Num a = abs(x);
  uint64_t one = format.bias * format.leastNormal();
  Num y = bitcast(bitsOf(a) / 3 + one / 3 * 2, x.element());
  for (int i = 0, steps = format.width == 32 ? 3 : 4; i < steps; ++i)
    y = y - (y - a / (y * y)) * (1.0 / 3);
  return select(isNormal(x), copySign(y, x), x);
}

Num pow(Num x, Num y) {
  if (std::optional<double> known = y.asReal())
    if (std::optional<Num> product = smallPower(x, *known))
      return *product;
  // So large an exponent is even, and saturates for every base but one.
  Num bounded = clamp(y, -0x1p70, 0x1p70);
  Num whole = roundEven(bounded) == bounded;
  Num half = bounded * 0.5;
  Num result =
      power(x, {bounded, y.like(0)}, whole & (roundEven(half) != half));
  Num complex = (x < 0) & ~isInfinite(x) & ~whole;
  result = select(complex | isNan(y), notANumber, result);
  return select((x == 1) | (y == 0), 1, result);
}

Num powInteger(Num x, Num n) {
  if (std::optional<int64_t> known = n.asInteger())
    if (std::optional<Num> product = smallPower(x, static_cast<double>(*known)))
      return *product;
  // Both parts convert exactly, unless the power saturates anyway.
  Num low = n & 2047;
  Twofold y =
      exactSum(convert(n - low, x.element()), convert(low, x.element()));
  return select(n == 0, 1, power(x, y, (n & 1) != 0));
}

} // namespace lanewise::numbers
