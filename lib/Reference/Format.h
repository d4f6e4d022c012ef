// Numbers as the interpreter holds them: any integer sign-extended to 64 bits,
// and any float as the `double` of the same value.

#ifndef LANEWISE_REFERENCE_FORMAT_H
#define LANEWISE_REFERENCE_FORMAT_H

#include "mlir/IR/Types.h"
#include "llvm/ADT/APFloat.h"

#include <bit>
#include <cstdint>

namespace lanewise::reference {

struct Scalar {
  int64_t bits = 0;
  /// False for poison, uninitialized memory and whatever is made from them.
  bool defined = false;

  static Scalar ofInteger(int64_t value) { return {value, true}; }
  /// Like any integer, an `i1` is extended by its sign.
  static Scalar ofTruth(bool value) { return {value ? -1 : 0, true}; }
  static Scalar ofReal(double value) {
    return {std::bit_cast<int64_t>(value), true};
  }
  double real() const { return std::bit_cast<double>(bits); }
};

constexpr Scalar undefined;

enum class Precision : uint8_t {
  AsWritten,
  /// No result is rounded to less than an `f64`.
  Double,
  /// Inputs and results that would be denormal are zero.
  Flushed,
};

/// The scalars that `type` is made of, through any arrays and complex numbers.
mlir::Type scalarTypeOf(mlir::Type type);

/// How one type of scalar wraps, rounds and lies in memory.
class Format {
public:
  /// That of `index`.
  Format() = default;
  /// That of the scalars of `type`.
  explicit Format(mlir::Type type, Precision precision = Precision::AsWritten);

  /// Whether the scalars of `type` fit a `Scalar`.
  static bool exists(mlir::Type type);

  bool isFloat() const { return semantics; }
  unsigned bits() const { return width; }
  /// In a buffer: 1, 2, 4 or 8.
  int64_t bytes() const { return std::bit_ceil((width + 7) / 8); }

  int64_t wrap(uint64_t value) const {
    return static_cast<int64_t>(value << (64 - width)) >> (64 - width);
  }
  uint64_t asUnsigned(int64_t value) const {
    return static_cast<uint64_t>(value) & (~0ULL >> (64 - width));
  }

  /// To the nearest, ties to even.
  double round(double value) const {
    if (rounding == Rounding::Single)
      value = static_cast<float>(value);
    else if (rounding != Rounding::None)
      value = roundNarrow(value);
    return flushes ? flush(value) : value;
  }
  /// Leaves an integer, and the bits of a NaN, as they are.
  Scalar round(Scalar value) const;
  double round(double value, llvm::RoundingMode mode) const;
  /// Rounds once, where a conversion through `double` would round twice.
  double roundInteger(uint64_t magnitude) const;
  double smallestNormal() const;
  /// The distance from 1 to the next float.
  double epsilon() const;

  /// `f32` in place of `f16` and `bf16`, whose sums round only at the end.
  Format forSums() const;

  /// From and to the type's own bits. A NaN keeps all of them.
  Scalar decode(uint64_t bits) const;
  uint64_t encode(Scalar value) const;
  /// There an odd width is extended by its sign, but an `i1` is 0 or 1.
  uint64_t encodeForMemory(Scalar value) const {
    return isFloat() || width == 1 ? encode(value) : value.bits;
  }

private:
  enum class Rounding : uint8_t { None, Single, Half, Other };

  double roundNarrow(double value) const;
  double flush(double value) const;
  /// Whether it has infinities and NaNs with payloads, as in IEEE 754.
  bool isIeee() const;

  const llvm::fltSemantics *semantics = nullptr;
  unsigned width = 64;
  Rounding rounding = Rounding::None;
  bool flushes = false;
};

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_FORMAT_H
