// Circular functions and their inverses, accurate for every finite argument.

#include "Legalize/Numbers/Coefficients.h"
#include "Legalize/Numbers/Functions.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using std::numbers::pi;

namespace lanewise::numbers {
namespace {

/// An angle as `quadrant * pi / 2 + rest`, with `|rest| <= pi / 4`. Only the
/// two low bits of the `i32` quadrant count.
struct Angle {
  Num quadrant, rest;
};

/// Cody and Waite's way: takes off a multiple of pi / 2 in exact pieces.
Angle reduceSmall(Num a) {
  Num count = roundEven(a * (2 / pi));
  for (double piece : tables::halfPi.of(a))
    a = a - count * piece;
  return {resize(count, 32, Sign::Signed), a};
}

/// `count` words of `twoOverPi` from the bit `start`, which is below
/// `32 << stages`, least significant first. A barrel shifter needs no memory.
Nums windowOfTwoOverPi(Num start, size_t count, unsigned stages) {
  Nums words;
  for (size_t i = 0; i < count + (size_t{1} << stages); ++i)
    words.push_back(start.like(tables::twoOverPi[i]));
  for (size_t stride = size_t{1} << (stages - 1); stride > 0; stride /= 2) {
    Num skip = (start & (32 * stride)) != 0;
    for (size_t i = 0; i + stride < words.size(); ++i)
      words[i] = select(skip, words[i + stride], words[i]);
    words.pop_back_n(stride);
  }
  Num shift = start & 31;
  Nums window;
  for (size_t i = count; i-- > 0;)
    window.push_back((words[i] << shift) | (words[i + 1] >> 1 >> (31 - shift)));
  return window;
}

/// The product of two numbers in words, cut to the length of `a`.
Nums multiplyLong(const Nums &a, const Nums &b) {
  Num zero = a[0].like(0);
  Nums product(a.size(), zero);
  for (size_t j = 0; j < b.size(); ++j) {
    Num carry = zero;
    for (size_t i = 0; i + j < a.size(); ++i) {
      auto [low, high] = multiplyWords(a[i], b[j]);
      for (Num addend : {carry, product[i + j]}) {
        low = low + addend;
        high = select(below(low, addend), high + 1, high);
      }
      product[i + j] = low;
      carry = high;
    }
  }
  return product;
}

/// Payne and Hanek's way: multiplies the significand by just those bits of
/// 2 / pi that affect the product modulo 4.
Angle reduceLarge(Num a) {
  Format format(a.element());
  bool single = format.width == 32;
  Num exponent = resize(bitsOf(a) >> format.fraction, 32);
  Num significand =
      (bitsOf(a) & (format.leastNormal() - 1)) | format.leastNormal();
  Nums factor{resize(significand, 32)};
  if (!single)
    factor.push_back(resize(significand >> 32, 32));
  Num start = exponent - (format.bias + format.fraction - 32);
  Nums turns = multiplyLong(
      windowOfTwoOverPi(start, single ? 3 : 6, single ? 3 : 5), factor);

  // The top two bits count quadrants. The others, read as signed, are the rest.
  Num quadrant = (turns.back() + (1 << 29)) >> 30;
  turns.back() = turns.back() - (quadrant << 30);
  Num sign = shiftSigned(turns.back(), 31);
  Num sum = a.like(0);
  for (Num word : turns)
    sum = sum * 0x1p-32 + convert(word ^ sign, a.element(), Sign::Unsigned);
  Num rest = sum * (0x1p-30 * pi / 2);
  return {quadrant, select(sign < 0, -rest, rest)};
}

Angle reduce(Num a) {
  Angle small = reduceSmall(a);
  Num isLarge = a >= (a.width() == 32 ? 0x1p12 : 0x1p20);
  Nums chosen = ifAny(isLarge,
                      [&]() -> Nums {
                        Angle large = reduceLarge(a);
                        Num rest =
                            select(isInfinite(a), notANumber, large.rest);
                        return {select(isLarge, large.quadrant, small.quadrant),
                                select(isLarge, rest, small.rest)};
                      },
                      {small.quadrant, small.rest});
  return {chosen[0], chosen[1]};
}

Nums deviceSinCos(Num x) {
  Num rest = mulAdd(roundEven(x * (0.5 / pi)), -2 * pi, x);
  return {rest.apply<math::SinOp>(), rest.apply<math::CosOp>()};
}

/// `x + x^3 P(x^2)`.
Num oddSeries(Num x, const Table &tail) {
  Num z = x * x;
  return mulAdd(x * z, polynomial(z, tail), x);
}

/// `sqrt(1 - x^2)` without cancellation.
Num otherLeg(Num x) { return sqrt((1 - x) * (1 + x)); }

} // namespace

Nums sinCos(Num x) {
  if (mayApproximate(x))
    return deviceSinCos(x);
  auto [quadrant, rest] = reduce(abs(x));
  Num z = rest * rest;
  Num sine = oddSeries(rest, tables::sinTail);
  Num cosine = mulAdd(z, polynomial(z, tables::cosTail), 1);
  auto sineIn = [&](Num turned) {
    Num value = select((turned & 1) != 0, cosine, sine);
    return select((turned & 2) != 0, -value, value);
  };
  return {timesSign(sineIn(quadrant), x), sineIn(quadrant + 1)};
}

Num sin(Num x) { return sinCos(x)[0]; }
Num cos(Num x) { return sinCos(x)[1]; }

Num tan(Num x) {
  Nums both = sinCos(x);
  return both[0] / both[1];
}

Num atan2(Num y, Num x) {
  Num larger = max(abs(x), abs(y));
  Num smaller = min(abs(x), abs(y));
  Num ratio = select(isInfinite(smaller), 1, divide(smaller, larger));
  Num angle = oddSeries(select(larger == 0, 0, ratio), tables::atanTail);
  angle = select(abs(y) > abs(x), pi / 2 - angle, angle);
  angle = select(hasSignBit(x), pi - angle, angle);
  return select(eitherIsNan(x, y), notANumber, copySign(angle, y));
}

Num atan(Num x) { return atan2(x, x.like(1)); }
Num asin(Num x) { return atan2(x, otherLeg(x)); }
Num acos(Num x) { return atan2(otherLeg(x), x); }

} // namespace lanewise::numbers
