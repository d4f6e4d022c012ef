// 64-bit integer arithmetic on pairs of `i32`, without branches or loops.

#ifndef LANEWISE_LEGALIZE_NUMBERS_LONG_H
#define LANEWISE_LEGALIZE_NUMBERS_LONG_H

#include "Analysis/Num.h"

namespace lanewise::numbers {

struct Long {
  Num low, high;
};

Long extendWord(Num word, Sign sign);
Long select(Num condition, const Long &a, const Long &b);
Num compare(mlir::arith::CmpIPredicate predicate, Long a, Long b);

Long operator+(const Long &a, const Long &b);
Long operator-(const Long &a, const Long &b);
Long operator*(const Long &a, const Long &b);
Long abs(const Long &a);
Long shiftLeft(const Long &a, Num amount);
Long shiftRight(const Long &a, Num amount, Sign sign);

/// The unsigned quotient and remainder; arbitrary for a divisor of zero.
std::pair<Long, Long> divideUnsigned(const Long &a, const Long &b);
Long divideSigned(const Long &a, const Long &b);

/// Rounds once.
Num longToFloat(const Long &a, mlir::Type element, Sign sign);
Long floatToLong(Num x, Sign sign);

/// Between an `f64` and its bits.
Long bitsOfDouble(Num x);
Num doubleFromBits(const Long &bits);

} // namespace lanewise::numbers

#endif // LANEWISE_LEGALIZE_NUMBERS_LONG_H
