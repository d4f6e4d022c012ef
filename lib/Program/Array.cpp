#include "lanewise/Array.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

using namespace lanewise;

static_assert(std::endian::native == std::endian::little);

namespace {

using Kind = ElementType::Kind;

constexpr std::array<std::pair<std::string_view, Kind>, 5> prefixes = {
    {{"i", Kind::Int},
     {"si", Kind::Signed},
     {"ui", Kind::Unsigned},
     {"f", Kind::Float},
     {"bf", Kind::BFloat}}};

int64_t signExtend(int64_t value, int64_t bits) {
  int64_t spare = 64 - bits;
  return static_cast<int64_t>(static_cast<uint64_t>(value) << spare) >> spare;
}

constexpr std::array<std::pair<std::string_view, ElementType>, 3> namedTypes = {
    {{"index", {Kind::Index, 64}},
     {"f8E4M3FN", {Kind::E4M3FN, 8}},
     {"f8E5M2", {Kind::E5M2, 8}}}};

/// A float of 8 or 16 bits.
class NarrowFormat {
public:
  explicit NarrowFormat(ElementType type)
      : signBit(1 << (type.bits - 1)), fraction(fractionOf(type.kind)),
        minExponent(2 - (signBit >> (fraction + 1))),
        hasInfinity(type.kind != Kind::E4M3FN),
        overflow(hasInfinity ? signBit - (1 << fraction) : signBit - 1) {}

  double decode(int64_t bits) const {
    int magnitude = static_cast<int>(bits & (signBit - 1));
    int binade = std::max((magnitude >> fraction) - 1, 0);
    double value = std::ldexp(magnitude - (binade << fraction),
                              binade + minExponent - fraction);
    if (magnitude >= overflow)
      value = hasInfinity && magnitude == overflow ? INFINITY : NAN;
    return (bits & signBit) ? -value : value;
  }

  int64_t encode(double value) const {
    int sign = std::signbit(value) ? signBit : 0;
    if (!std::isfinite(value))
      return sign | overflow | (std::isnan(value) ? 1 << (fraction - 1) : 0);
    int exponent = std::max(std::ilogb(value), minExponent);
    // A significand that rounds up to 2 carries into the exponent by itself.
    int significand = static_cast<int>(
        std::nearbyint(std::ldexp(std::abs(value), fraction - exponent)));
    int magnitude = ((exponent - minExponent) << fraction) + significand;
    return sign | std::min(magnitude, overflow);
  }

private:
  static int fractionOf(Kind kind) {
    switch (kind) {
    case Kind::BFloat:
      return 7;
    case Kind::E4M3FN:
      return 3;
    case Kind::E5M2:
      return 2;
    default:
      return 10;
    }
  }

  int signBit, fraction, minExponent;
  bool hasInfinity;
  /// The bits after those of the largest number: infinity, or else NaN.
  int overflow;
};

} // namespace

std::optional<ElementType> ElementType::parse(std::string_view name) {
  constexpr std::string_view complex = "complex<";
  bool isComplex = name.starts_with(complex) && name.ends_with('>');
  std::string_view own = isComplex ? name.substr(complex.size()) : name;
  for (auto [spelling, type] : namedTypes)
    if (name == spelling)
      return type;
  for (auto [prefix, kind] : prefixes) {
    if (!own.starts_with(prefix))
      continue;
    ElementType type{kind, 0, isComplex};
    std::from_chars(own.begin() + prefix.size(), own.end(), type.bits);
    bool validFloat = type.bits == 16 || (kind == Kind::Float &&
                                          (type.bits == 32 || type.bits == 64));
    bool validInteger = type.bits > 0 && type.bits <= 64 && !isComplex;
    if ((type.isFloat() ? validFloat : validInteger) && type.name() == name)
      return type;
  }
  return std::nullopt;
}

std::string ElementType::name() const {
  if (isComplex)
    return "complex<" + scalar().name() + ">";
  for (auto [prefix, prefixKind] : prefixes)
    if (prefixKind == kind)
      return std::string(prefix) + std::to_string(bits);
  return std::string(std::ranges::find(namedTypes, kind, [](const auto &named) {
                       return named.second.kind;
                     })->first);
}

int64_t ElementType::bytes() const {
  return std::bit_ceil(static_cast<unsigned>(bits + 7) / 8) << isComplex;
}

Array Array::zeros(ElementType element, std::vector<int64_t> shape) {
  Array array{element, std::move(shape), {}};
  array.bytes.resize(array.size() * element.bytes());
  return array;
}

int64_t Array::size() const {
  return static_cast<int64_t>(std::accumulate(shape.begin(), shape.end(),
                                              uint64_t{1}, std::multiplies()));
}

std::string Array::typeName() const {
  std::string text;
  for (int64_t size : shape)
    text += (size < 0 ? "?" : std::to_string(size)) + "x";
  return text + element.name();
}

int64_t Array::bitsAt(int64_t i) const {
  int64_t width = element.scalar().bytes(), bits = 0;
  std::memcpy(&bits, &bytes[i * width], width);
  return signExtend(bits, 8 * width);
}

int64_t Array::integerAt(int64_t i) const {
  if (element.kind == Kind::Unsigned || element.isBool())
    return static_cast<int64_t>(bitsAt(i) & (~0ULL >> (64 - element.bits)));
  return signExtend(bitsAt(i), element.bits);
}

double Array::numberAt(int64_t i) const {
  if (element.kind == Kind::Unsigned)
    return static_cast<double>(static_cast<uint64_t>(integerAt(i)));
  if (!element.isFloat())
    return static_cast<double>(integerAt(i));
  if (element.bits <= 16)
    return NarrowFormat(element).decode(bitsAt(i));
  if (element.bits == 32)
    return std::bit_cast<float>(static_cast<int32_t>(bitsAt(i)));
  return std::bit_cast<double>(bitsAt(i));
}

void Array::setBits(int64_t i, int64_t bits) {
  bits = element.isBool() ? bits & 1 : signExtend(bits, element.bits);
  int64_t width = element.scalar().bytes();
  std::memcpy(&bytes[i * width], &bits, width);
}

void Array::setFloat(int64_t i, double value) {
  if (element.bits <= 16)
    setBits(i, NarrowFormat(element).encode(value));
  else if (element.bits == 32)
    setBits(i, std::bit_cast<int32_t>(static_cast<float>(value)));
  else
    setBits(i, std::bit_cast<int64_t>(value));
}
