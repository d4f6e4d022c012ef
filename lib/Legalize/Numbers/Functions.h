// What each op that is no single instruction computes, in final ops. Floats are
// `f32` or `f64`, integers `i32` or `i64`. docs/numbers.md has the error
// bounds.

#ifndef LANEWISE_LEGALIZE_NUMBERS_FUNCTIONS_H
#define LANEWISE_LEGALIZE_NUMBERS_FUNCTIONS_H

#include "Legalize/Numbers/Floats.h"

namespace lanewise::numbers {

// IntegerArithmetic.cpp
Num remainderSigned(Num a, Num b);
Num floorDivideSigned(Num a, Num b);
Num ceilDivideSigned(Num a, Num b);
Num ceilDivideUnsigned(Num a, Num b);
Nums addWithCarry(Num a, Num b);
Nums multiplyUnsignedExtended(Num a, Num b);
Nums multiplySignedExtended(Num a, Num b);
Num countOnes(Num x);
Num countLeadingZeros(Num x);
Num countTrailingZeros(Num x);
Num integerPower(Num base, Num exponent);

// FloatArithmetic.cpp
Num divide(Num a, Num b);
/// Leaves no quotient with a zero to the driver.
Num divideGuardingZeros(Num a, Num b);
Num remainder(Num a, Num b);
Num maximum(Num a, Num b);
Num minimum(Num a, Num b);
Num clampKeepingNan(Num x, Num low, Num high);
Num roundAway(Num x);
Num isFinite(Num x);
Num isNormal(Num x);

// Exponentials.cpp
Num exp(Num x);
/// Of a sum that is no NaN.
Num expTwofold(const Twofold &x);
Num exp2(Num x);
Num expm1(Num x);
Num sinh(Num x);
Num cosh(Num x);
Num tanh(Num x);
Num erf(Num x);
Num erfc(Num x);

// Logarithms.cpp
Num log(Num x);
/// Of a positive normal number.
Twofold logTwofold(Num x);
Num log2(Num x);
Num log10(Num x);
Num log1p(Num x);
Num asinh(Num x);
Num acosh(Num x);
Num atanh(Num x);

// Powers.cpp
Num sqrt(Num x);
Num rsqrt(Num x);
Num cbrt(Num x);
Num pow(Num x, Num y);
Num powInteger(Num x, Num n);

// Trigonometry.cpp
Nums sinCos(Num x);
Num sin(Num x);
Num cos(Num x);
Num tan(Num x);
Num atan2(Num y, Num x);
Num atan(Num x);
Num asin(Num x);
Num acos(Num x);

/// Whether the device's own approximation of a function may stand for it.
inline bool mayApproximate(Num x) {
  return x.width() == 32 && x.allows(FastMathFlags::afn);
}

} // namespace lanewise::numbers

#endif // LANEWISE_LEGALIZE_NUMBERS_FUNCTIONS_H
