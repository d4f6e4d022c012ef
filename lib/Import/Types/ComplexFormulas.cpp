// The `complex` dialect in real arithmetic. No formula has a branch, so all of
// them vectorize. docs/numbers.md gives their error bounds.

#include "Import/Types/Complex.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace lanewise::numbers;

namespace lanewise {
namespace {

struct Complex {
  Num re, im;
};

template <typename Op, typename... More>
Num call(Num x, More... more) {
  return x.builder()(
      Op::create(x.builder(), x.value(), x.like(more).value()...).getResult());
}

Num copySign(Num size, Num sign) {
  return call<math::CopySignOp>(sign.like(size), sign);
}

double largestOf(Num x) {
  return APFloat::getLargest(cast<FloatType>(x.type()).getFloatSemantics())
      .convertToDouble();
}

Complex choose(Num condition, Complex a, Complex b) {
  return {select(condition, a.re, b.re), select(condition, a.im, b.im)};
}

Num isZero(Complex z) { return (z.re == 0) & (z.im == 0); }

Complex operator+(Complex z, Complex w) { return {z.re + w.re, z.im + w.im}; }
Complex operator*(Complex z, Num factor) {
  return {z.re * factor, z.im * factor};
}
Complex operator*(Complex z, Complex w) {
  Num re = z.re * w.re - z.im * w.im;
  return {re, z.re * w.im + z.im * w.re};
}
Complex timesI(Complex z) { return {-z.im, z.re}; }
Complex overI(Complex z) { return {z.im, -z.re}; }

/// A zero factor wins over an infinite one, so real arguments stay real.
Num scaled(Num factor, Num large) {
  return select(factor == 0, factor * copySign(1, large), factor * large);
}

/// `|z|` is `larger * sqrt(1 + ratio^2)`, in which nothing overflows.
struct Size {
  explicit Size(Complex z) {
    Num x = abs(z.re), y = abs(z.im), isWide = x > y;
    Num isInfinite = (x == INFINITY) | (y == INFINITY);
    larger = select(isInfinite, INFINITY, select(isWide, x, y));
    ratio = select(isInfinite | isZero(z), 0, select(isWide, y, x) / larger);
  }

  Num modulus() const { return larger * call<math::SqrtOp>(1 + ratio * ratio); }

  Num larger, ratio;
};

/// Smith's method. Operands near the largest float are scaled down first, since
/// it adds their parts.
Complex operator/(Complex z, Complex w) {
  auto scaleOf = [](Complex of) {
    Num isHuge = max(abs(of.re), abs(of.im)) > largestOf(of.re) / 4;
    return select(isHuge, of.re.like(0.25), 1);
  };
  Num above = scaleOf(z), beneath = scaleOf(w), isByZero = isZero(w);
  Num back = select(above == beneath, above.like(1),
                    select(above == 1, above.like(0.25), 4));
  z = z * above;
  w = w * beneath;
  // Turning both by a right angle makes the divisor's real part the larger.
  Num isTall = abs(w.re) < abs(w.im);
  z = choose(isTall, overI(z), z);
  w = choose(isTall, overI(w), w);
  Num ratio = select(isByZero, 0, w.im / w.re);
  Num divisor = select(isByZero, 0, w.re + w.im * ratio);
  Num re = (z.re + z.im * ratio) / divisor;
  return Complex{re, (z.im - z.re * ratio) / divisor} * back;
}

Complex squareRoot(Complex z) {
  // An even power of two keeps the sum from overflow and from underflow.
  Num isLarge = max(abs(z.re), abs(z.im)) > 1;
  Complex near = z * select(isLarge, z.re.like(0.25), 4);
  Num root = call<math::SqrtOp>((abs(near.re) + Size(near).modulus()) * 0.5) *
             select(isLarge, z.re.like(2), 0.5);
  Num isVertical = abs(z.im) == INFINITY;
  root = select(isVertical, INFINITY, root);
  Num other = select(isVertical | isZero(z), root, abs(z.im) / (root * 2));
  Num isLeft = z.re < 0;
  Num re = select(isLeft, other, root);
  return {re, copySign(select(isLeft, root, other), z.im)};
}

Complex sign(Complex z) {
  Size size(z);
  Num rest = call<math::SqrtOp>(1 + size.ratio * size.ratio);
  Num re = z.re / size.larger / rest;
  return choose(isZero(z), z, {re, z.im / size.larger / rest});
}

/// Past this, `exp(x)` may overflow where its product with a sine does not.
Num isNearOverflow(Num x) { return x > std::log(largestOf(x)) - 1; }

Complex exponential(Complex z) {
  Num halves = isNearOverflow(z.re);
  Num first = call<math::ExpOp>(select(halves, z.re * 0.5, z.re));
  Num second = select(halves, first, 1);
  Num re = call<math::CosOp>(z.im) * first * second;
  return {re, scaled(scaled(call<math::SinOp>(z.im), first), second)};
}

Complex exponentialMinusOne(Complex z) {
  Complex plain = exponential(z);
  Num half = call<math::SinOp>(z.im * 0.5);
  Num rising = call<math::ExpM1Op>(z.re) * call<math::CosOp>(z.im);
  return {select(isNearOverflow(z.re), plain.re, rising - half * half * 2),
          plain.im};
}

Num angle(Complex z) { return call<math::Atan2Op>(z.im, z.re); }

Complex logarithm(Complex z) {
  Size size(z);
  Num most = call<math::LogOp>(size.larger);
  Num re = most + call<math::Log1pOp>(size.ratio * size.ratio) * 0.5;
  return {re, angle(z)};
}

Complex logarithmOfOnePlus(Complex z) {
  Complex plain = logarithm({z.re + 1, z.im});
  Num isSmall = max(abs(z.re), abs(z.im)) < 0.5;
  Num excess = z.re * (z.re + 2) + z.im * z.im;
  return {select(isSmall, call<math::Log1pOp>(excess) * 0.5, plain.re),
          plain.im};
}

Complex sine(Complex z) {
  Num re = scaled(call<math::SinOp>(z.re), call<math::CoshOp>(z.im));
  return {re, call<math::CosOp>(z.re) * call<math::SinhOp>(z.im)};
}

Complex cosine(Complex z) {
  Num re = call<math::CosOp>(z.re) * call<math::CoshOp>(z.im);
  return {re, -scaled(call<math::SinOp>(z.re), call<math::SinhOp>(z.im))};
}

/// Kahan's form, in which nothing cancels near the poles.
Complex hyperbolicTangent(Complex z) {
  // From here on the real part rounds to 1.
  double far = z.re.type().isF64() ? 22 : 10;
  Num t = call<math::TanOp>(z.im), s = call<math::SinhOp>(z.re);
  Num beta = 1 + t * t, divisor = 1 + beta * s * s;
  Num re = beta * call<math::SqrtOp>(1 + s * s) * s / divisor;
  Num fading = t / beta * 4 * call<math::ExpOp>(abs(z.re) * -2);
  return choose(abs(z.re) > far, {copySign(1, z.re), fading},
                {re, t / divisor});
}

Complex one(Complex like) { return {like.re.like(1), like.re.like(0)}; }

Complex power(Complex z, Complex w) {
  Num ofZero = select(w.re > 0, z.re.like(0), NAN);
  Complex general =
      choose(isZero(z), {ofZero, ofZero}, exponential(w * logarithm(z)));
  return choose(isZero(w), one(z), general);
}

/// By squaring, if the exponent is known.
Complex integerPower(Complex z, Num exponent) {
  std::optional<int64_t> known = exponent.asInteger();
  if (!known)
    return power(z, {convert(exponent, z.re.type()), z.re.like(0)});
  std::optional<Complex> product;
  for (uint64_t left = llvm::AbsoluteValue(*known); left; left >>= 1, z = z * z)
    if (left & 1)
      product = product ? *product * z : z;
  return *known < 0 ? one(z) / *product : product.value_or(one(z));
}

Complex angleOfQuotient(Complex y, Complex x) {
  Complex radius = squareRoot(x * x + y * y);
  return overI(logarithm((x + timesI(y)) / radius));
}

/// The real part has the low bits.
Nums castBits(const Nums &from, Type type) {
  NumBuilder &builder = from[0].builder();
  auto complex = dyn_cast<ComplexType>(type);
  if (from.size() == (complex ? 2 : 1))
    return from;
  if (complex) {
    Type part = complex.getElementType();
    unsigned width = part.getIntOrFloatBitWidth();
    Num bits = bitcast(from[0], builder.getIntegerType(2 * width));
    return {bitcast(resize(bits, width), part),
            bitcast(resize(bits >> width, width), part)};
  }
  unsigned width = from[0].width();
  auto bitsOf = [&](Num part) {
    return resize(bitcast(part, builder.getIntegerType(width)), 2 * width);
  };
  Num bits = bitsOf(from[0]);
  return {bitcast(bits | (bitsOf(from[1]) << width), type)};
}

/// Empty unless the op needs no wider type.
Nums computeExactly(Operation *op, const Nums &x) {
  return TypeSwitch<Operation *, Nums>(op)
      .Case([&](complex::CreateOp) { return x; })
      .Case([&](complex::ReOp) { return Nums{x[0]}; })
      .Case([&](complex::ImOp) { return Nums{x[1]}; })
      .Case([&](complex::NegOp) { return Nums{-x[0], -x[1]}; })
      .Case([&](complex::ConjOp) { return Nums{x[0], -x[1]}; })
      .Case([&](complex::AddOp) { return Nums{x[0] + x[2], x[1] + x[3]}; })
      .Case([&](complex::SubOp) { return Nums{x[0] - x[2], x[1] - x[3]}; })
      .Case([&](complex::EqualOp) {
        return Nums{(x[0] == x[2]) & (x[1] == x[3])};
      })
      .Case([&](complex::NotEqualOp) {
        return Nums{(x[0] != x[2]) | (x[1] != x[3])};
      })
      .Case(
          [&](complex::BitcastOp cast) { return castBits(x, cast.getType()); })
      .Default(Nums());
}

Nums computeWide(Operation *op, const Nums &x) {
  Complex z = {x[0], x[1]}, w = {x[x.size() - 2], x.back()};
  if (isa<complex::AbsOp>(op))
    return {Size(z).modulus()};
  if (isa<complex::AngleOp>(op))
    return {angle(z)};
  Complex result =
      TypeSwitch<Operation *, Complex>(op)
          .Case([&](complex::MulOp) { return z * w; })
          .Case([&](complex::DivOp) { return z / w; })
          .Case([&](complex::SignOp) { return sign(z); })
          .Case([&](complex::SqrtOp) { return squareRoot(z); })
          .Case([&](complex::RsqrtOp) { return one(z) / squareRoot(z); })
          .Case([&](complex::ExpOp) { return exponential(z); })
          .Case([&](complex::Expm1Op) { return exponentialMinusOne(z); })
          .Case([&](complex::LogOp) { return logarithm(z); })
          .Case([&](complex::Log1pOp) { return logarithmOfOnePlus(z); })
          .Case([&](complex::PowOp) { return power(z, w); })
          .Case([&](complex::PowiOp) { return integerPower(z, x.back()); })
          .Case([&](complex::SinOp) { return sine(z); })
          .Case([&](complex::CosOp) { return cosine(z); })
          .Case([&](complex::TanhOp) { return hyperbolicTangent(z); })
          .Case([&](complex::TanOp) {
            return overI(hyperbolicTangent(timesI(z)));
          })
          .Case([&](complex::Atan2Op) { return angleOfQuotient(z, w); })
          .DefaultUnreachable("a complex op has no formula");
  return {result.re, result.im};
}

} // namespace

Nums computeComplex(Operation *op, const Nums &operands) {
  if (Nums exact = computeExactly(op, operands); !exact.empty())
    return exact;
  Type part = operands[0].type();
  Type wide = part.isF64() ? part : Float32Type::get(op->getContext());
  auto convertAll = [](Nums numbers, Type type) {
    for (Num &number : numbers)
      number = number.isFloat() ? convert(number, type) : number;
    return numbers;
  };
  return convertAll(computeWide(op, convertAll(operands, wide)), part);
}

} // namespace lanewise
