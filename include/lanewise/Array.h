// Values on the host: what a program takes and gives. Free of LLVM and Vulkan.
// Nothing declared here throws, so code built without exceptions may use it.

#ifndef LANEWISE_ARRAY_H
#define LANEWISE_ARRAY_H

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lanewise {

struct ElementType {
  /// `iN`, `siN`, `uiN`, `index`, `fN`, `bf16`, `f8E4M3FN` and `f8E5M2`.
  enum class Kind : uint8_t {
    Int,
    Signed,
    Unsigned,
    Index,
    Float,
    BFloat,
    E4M3FN,
    E5M2
  };

  /// Of a complex number, these describe each of its two parts.
  Kind kind = Kind::Float;
  int bits = 32;
  bool isComplex = false;

  /// From MLIR's spelling.
  static std::optional<ElementType> parse(std::string_view name);
  std::string name() const;

  bool isFloat() const { return kind >= Kind::Float; }
  bool isBool() const { return bits == 1; }
  /// Itself, or the type of a complex number's parts.
  ElementType scalar() const { return {kind, bits}; }
  /// 1, 2, 4 or 8, and twice that for a complex number.
  int64_t bytes() const;

  bool operator==(const ElementType &) const = default;
};

/// A row-major array, laid out as in a device's buffer: `i1` is a byte of 0 or
/// 1, `bf16` takes 2 bytes, `index` 8, and an odd width is sign-extended to the
/// next size. A complex number is its real and then its imaginary part. A
/// scalar has an empty shape.
struct Array {
  ElementType element;
  std::vector<int64_t> shape;
  std::vector<uint8_t> bytes;

  static Array zeros(ElementType element, std::vector<int64_t> shape);

  /// The number of elements.
  int64_t size() const;
  /// The same, but that each part of a complex number counts. So it does for
  /// the position `i` in the functions below.
  int64_t scalars() const { return size() * (element.isComplex ? 2 : 1); }
  /// As in `2x3xf32`.
  std::string typeName() const;

  /// Element `i` as stored, sign-extended from its 1, 2, 4 or 8 bytes.
  int64_t bitsAt(int64_t i) const;
  /// Element `i` of an integer array: zero-extended for `uiN` and `i1`, else
  /// sign-extended.
  int64_t integerAt(int64_t i) const;
  /// Element `i` of any array.
  double numberAt(int64_t i) const;

  /// Stores the low bits of `bits`, as many as the element type has.
  void setBits(int64_t i, int64_t bits);
  /// Stores in a float array, rounding to the nearest, ties to even.
  void setFloat(int64_t i, double value);

  bool operator==(const Array &) const = default;
};

/// What a call leaves behind.
struct Outputs {
  std::vector<Array> results;
  /// For each argument, its final contents if it is a memref.
  std::vector<std::optional<Array>> arguments;
};

} // namespace lanewise

#endif // LANEWISE_ARRAY_H
