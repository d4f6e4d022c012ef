// `exp` and the functions made of it. None has a branch.

#include "Legalize/Numbers/Coefficients.h"
#include "Legalize/Numbers/Functions.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using std::numbers::ln2;
using std::numbers::log2e;

namespace lanewise::numbers {
namespace {

/// Past this, one is lost beside `exp` in either precision.
constexpr double swamped = 40;

/// An exponential, as `2^n * (1 + excess)`.
struct Exponential {
  Num n, excess;

  Num value() const { return scale(excess + 1, n); }
  Num half() const { return scale(excess + 1, n - 1); }
  /// Only where `2^n` is normal.
  Num minusOne() const {
    Num power = powerOfTwo(n, excess);
    return mulAdd(power, excess, power - 1);
  }
};

/// The whole number nearest to a small float, in both forms.
struct Whole {
  Num real, integer;
};

/// The sum has no bits left for a fraction, and ends in the integer's. A
/// conversion would be slower on GPUs, and lavapipe does it lane by lane.
Whole nearestWhole(Num x) {
  Num shift = x.like(std::ldexp(1.5, Format(x.element()).fraction));
  Num sum = x + shift;
  return {sum - shift, resize(bitsOf(sum), 32) - resize(bitsOf(shift), 32)};
}

/// `2^n * exp(r)` for a small `r`.
Exponential fromReduced(Num n, Num r) {
  return {n, mulAdd(r * r, polynomial(r, tables::expTail), r)};
}

/// A power of two that overflows, and whose inverse underflows.
double saturatingPower(Num x) {
  Format format(x.element());
  return format.bias + format.fraction + 2;
}

Num saturate(Num x) {
  double limit = saturatingPower(x) * ln2;
  return clamp(x, -limit, limit);
}

/// `exp(x + low)` for a saturated `x`. Adding -0 folds away.
Exponential exponential(Num x, Num low = -0.0) {
  ArrayRef<double> pieces = tables::ln2.of(x);
  auto [n, power] = nearestWhole(x * log2e);
  return fromReduced(power, x - n * pieces[0] - n * pieces[1] + low);
}

Num deviceExp2(Num x) {
  Num power = x.apply<math::Exp2Op>();
  return select(isInfinite(x), max(x, 0), power);
}

} // namespace

Num exp(Num x) {
  if (mayApproximate(x))
    return deviceExp2(x * log2e);
  return keepNan(x, exponential(saturate(x)).value());
}

Num expTwofold(const Twofold &x) {
  // The low part is large only when the high part saturates.
  return exponential(saturate(x.high), clamp(x.low, -0.01, 0.01)).value();
}

Num exp2(Num x) {
  if (mayApproximate(x))
    return deviceExp2(x);
  Num bounded = clamp(x, -saturatingPower(x), saturatingPower(x));
  auto [n, power] = nearestWhole(bounded);
  return keepNan(x, fromReduced(power, (bounded - n) * ln2).value());
}

Num expm1(Num x) {
  Exponential e = exponential(saturate(max(x, -swamped)));
  return keepNan(x, keepZero(x, select(x > swamped, e.value(), e.minusOne())));
}

Num sinh(Num x) {
  Exponential e = exponential(saturate(abs(x)));
  Num t = e.minusOne();
  Num magnitude = select(abs(x) > swamped, e.half(), (t + t / (t + 1)) * 0.5);
  return keepNan(x, copySign(magnitude, x));
}

Num cosh(Num x) {
  Num half = exponential(saturate(abs(x))).half();
  return keepNan(x, half + 0.25 / half);
}

/// Below this, 1 minus a power would lose too many digits.
constexpr double endOfSeries = 0.125;

/// `first x + second x^3 + third x^5` for a small `x` or NaN, else `magnitude`
/// with the sign of `x`.
static Num oddFunction(Num x, double first, double second, double third,
                       Num magnitude) {
  Num square = x * x;
  Num series = x * mulAdd(square, mulAdd(square, third, second), first);
  return select(abs(x) >= endOfSeries, copySign(magnitude, x), series);
}

Num tanh(Num x) {
  if (mayApproximate(x)) {
    Num power = (min(abs(x), swamped) * (-2 * log2e)).apply<math::Exp2Op>();
    return oddFunction(x, 1, -1.0 / 3, 2.0 / 15, (1 - power) / (1 + power));
  }
  Num a = abs(x);
  Num t = exponential(min(a + a, swamped)).minusOne();
  // A device's t / t need not be exactly one.
  Num ratio = select(t > 1, 2, t) / (t + 2);
  Num magnitude = select(t > 1, 1 - ratio, ratio);
  return keepNan(x, copySign(magnitude, x));
}

Num erf(Num x) {
  double end = tables::erfEnd.of(x)[0];
  Num a = abs(x);
  if (mayApproximate(x)) {
    constexpr double slope = 2 * std::numbers::inv_sqrtpi;
    a = min(a, end);
    Num tail = (a * polynomial(a, tables::erfExponent)).apply<math::Exp2Op>();
    return oddFunction(x, slope, -slope / 3, slope / 10, 1 - tail);
  }
  Num near = mulAdd(a, polynomial(a * a, tables::erfNear), a);
  Num far = 1 - polynomial(a - (1 + end) / 2, tables::erfFar);
  // A NaN fails both tests and passes through the polynomial.
  return copySign(select(a >= end, 1, select(a < 1, near, far)), x);
}

Num erfc(Num x) {
  Num a = min(abs(x), swamped);
  Num scaled = polynomial((a - 3) / (a + 3), tables::erfcScaled);
  Num tail = scaled / mulAdd(a, 2, 1) * expTwofold(exactProduct(a, -a));
  return keepNan(x, select(x < 0, 2 - tail, tail));
}

} // namespace lanewise::numbers
