// `log` and the functions made of it. None has a branch.

#include "Legalize/Numbers/Coefficients.h"
#include "Legalize/Numbers/Functions.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using std::numbers::ln2;
using std::numbers::log10e;
using std::numbers::log2e;

namespace lanewise::numbers {
namespace {

/// Past this, one is lost beside a number's square in either precision.
constexpr double huge = 0x1p28;

/// A positive number as `2^exponent * m`, with `m` within a factor sqrt(2) of
/// one. Then log(m) = 2 atanh(s) for the small s = (m - 1) / (m + 1).
struct Normalized {
  explicit Normalized(Num x) {
    int fraction = Format(x.element()).fraction;
    Num offset = bitsOf(x) - bitsOf(x.like(std::numbers::sqrt2 / 2));
    Num whole = shiftSigned(offset, fraction);
    exponent = convert(resize(whole, 32), x.element());
    m = bitcast(bitsOf(x) - (whole << fraction), x.element());
  }

  /// As 2 s = f - s f, the rounding of `s` touches only a small term.
  Num logM() const {
    Num f = m - 1;
    Num s = f / (m + 1);
    Num z = s * s;
    return f - s * (f - z * polynomial(z, tables::logTail));
  }

  Num log(Num correction = -0.0) const {
    ArrayRef<double> pieces = tables::ln2.of(m);
    return exponent * pieces[0] +
           mulAdd(exponent, pieces[1], logM() + correction);
  }

  Num exponent, m;
};

/// `result` where `x` is positive and finite. A denormal counts as zero.
Num guardLogarithm(Num x, Num result) {
  if (x.allows(FastMathFlags::nnan | FastMathFlags::ninf))
    return result;
  double least = std::ldexp(1.0, 1 - Format(x.element()).bias);
  Num special = select(abs(x) < least, -infinity, select(x < 0, notANumber, x));
  return select((x >= least) & (x < infinity), result, special);
}

Num deviceLog2(Num x) { return guardLogarithm(x, x.apply<math::Log2Op>()); }

} // namespace

Num log(Num x) {
  if (mayApproximate(x))
    return deviceLog2(x) * ln2;
  return guardLogarithm(x, Normalized(x).log());
}

Twofold logTwofold(Num x) {
  auto [exponent, m] = Normalized(x);
  Num f = m - 1;
  Twofold sum = exactSum(m, 1);
  Num quotient = f / sum.high;
  Twofold back = exactProduct(quotient, sum.high);
  Twofold s{quotient,
            (f - back.high - back.low - quotient * sum.low) / sum.high};

  Twofold z = s * s;
  ArrayRef<double> third = tables::twoThirds.of(x);
  Twofold tail =
      exactSum(third[0], z.high * polynomial(z.high, tables::logFineTail));
  tail.low = tail.low + third[1];
  Twofold logM = Twofold{s.high * 2, s.low * 2} + s * z * tail;

  ArrayRef<double> pieces = tables::ln2.of(x);
  return Twofold{exponent * pieces[0], exponent * pieces[1]} + logM;
}

Num log2(Num x) {
  if (mayApproximate(x))
    return deviceLog2(x);
  Normalized parts(x);
  return guardLogarithm(x, mulAdd(parts.logM(), log2e, parts.exponent));
}

Num log10(Num x) { return log(x) * log10e; }

Num log1p(Num x) {
  Num sum = x + 1;
  // What the sum lost, over the sum, is what the logarithm lacks.
  Num correction = (x - (sum - 1)) / sum;
  return keepZero(x, guardLogarithm(sum, Normalized(sum).log(correction)));
}

Num asinh(Num x) {
  Num a = abs(x);
  Num large = a > huge;
  Num t = a + a * a / (1 + mulAdd(a, a, 1).apply<math::SqrtOp>());
  Num partial = log1p(select(large, a - 1, t));
  return copySign(select(large, partial + ln2, partial), x);
}

Num acosh(Num x) {
  Num t = x - 1;
  Num large = x > huge;
  Num partial = log1p(select(large, t, t + sqrt(t * (t + 2))));
  return select(x < 1, notANumber, select(large, partial + ln2, partial));
}

Num atanh(Num x) {
  Num a = abs(x);
  Num inside = log1p((a + a) / (1 - a)) * 0.5;
  Num outside = select(a == 1, x.like(infinity), notANumber);
  return copySign(select(a < 1, inside, outside), x);
}

} // namespace lanewise::numbers
