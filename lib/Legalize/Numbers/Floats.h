// The parts of an `f32` or `f64`, and the steps that math functions share.

#ifndef LANEWISE_LEGALIZE_NUMBERS_FLOATS_H
#define LANEWISE_LEGALIZE_NUMBERS_FLOATS_H

#include "Analysis/Num.h"

#include <limits>

namespace lanewise::numbers {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

/// The fields of a binary float type.
struct Format {
  explicit Format(mlir::Type element);

  uint64_t signBit() const { return uint64_t{1} << (width - 1); }
  /// The bits of the smallest normal number.
  uint64_t leastNormal() const { return uint64_t{1} << fraction; }
  /// The bits of infinity, which are also the exponent's mask.
  uint64_t infinite() const { return signBit() - leastNormal(); }
  uint64_t quietBit() const { return leastNormal() / 2; }

  int width;
  /// How many bits follow the binary point.
  int fraction;
  int bias;
};

/// Numbers that differ with the precision, such as a polynomial's coefficients
/// from the constant term up.
struct Table {
  llvm::ArrayRef<double> of(Num x) const { return x.width() == 32 ? f32 : f64; }

  llvm::ArrayRef<double> f32, f64;
};

Num bitsOf(Num x);
Num hasSignBit(Num x);
Num copySign(Num magnitude, Num sign);
/// `-x` where `sign` has its sign bit set, else `x`.
Num timesSign(Num x, Num sign);

/// These are constant where `fastmath` flags rule the case out, so that the
/// guards that use them fold away.
Num isNan(Num x);
Num eitherIsNan(Num a, Num b);
Num isInfinite(Num x);
/// `x` where it is NaN, else `result`.
Num keepNan(Num x, Num result);
/// `x` where it is zero of either sign, else `result`.
Num keepZero(Num x, Num result);

/// Two to the `i32` power `n`, which must be normal in the type of `like`.
Num powerOfTwo(Num n, Num like);
/// `x` times two to the `n`, for `n` up to twice the range of exponents.
Num scale(Num x, Num n);

/// A multiply-add that the device may fuse or not.
Num mulAdd(Num a, Num b, Num c);
Num polynomial(Num x, const Table &coefficients);
Num roundEven(Num x);

/// An unevaluated sum, which has about twice the precision of its type. None
/// of this needs a fused multiply-add, which Vulkan does not promise.
struct Twofold {
  Num high, low;
};

Twofold exactSum(Num a, Num b);
Twofold exactProduct(Num a, Num b);
Twofold operator+(const Twofold &a, const Twofold &b);
Twofold operator*(const Twofold &a, const Twofold &b);

} // namespace lanewise::numbers

#endif // LANEWISE_LEGALIZE_NUMBERS_FLOATS_H
