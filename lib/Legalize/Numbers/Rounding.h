// Conversions to and from narrower floats by integer arithmetic, since Vulkan
// leaves open how its own conversions round. Narrow floats are bits in an
// `i32`.

#ifndef LANEWISE_LEGALIZE_NUMBERS_ROUNDING_H
#define LANEWISE_LEGALIZE_NUMBERS_ROUNDING_H

#include "Legalize/Numbers/Floats.h"

namespace lanewise::numbers {

using mlir::arith::RoundingMode;

/// The bits of the `f32` or `f64` `x`, rounded once to a narrower format.
Num roundToBits(Num x, Format to,
                RoundingMode mode = RoundingMode::to_nearest_even);

/// The `f32` equal to the `f16` or `bf16` in the low half of `bits`.
Num widenBits(Num bits, Format from);

/// An `f32` that rounds to a 16-bit float just as the integer `x` would.
Num integerToStickyFloat(Num x, Sign sign);

/// Between a native `f16` and its bits, without a 16-bit integer. The high half
/// of an `i32` that holds them is arbitrary.
Num bitsOfHalf(Num half);
Num halfFromBits(Num bits);

/// Sets the bits of the `i32` `word` in each pair of `halves`. Unlike a flip,
/// doing so twice does not cancel.
Num mixIntoHalves(Num halves, Num word);

} // namespace lanewise::numbers

#endif // LANEWISE_LEGALIZE_NUMBERS_ROUNDING_H
