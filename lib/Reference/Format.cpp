#include "Reference/Format.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace lanewise::reference {
namespace {

constexpr int doubleFraction = 52, doubleBias = 1023;
constexpr uint64_t doubleExponent = 0x7ffULL << doubleFraction;

APFloat converted(APFloat value, const llvm::fltSemantics &to,
                  llvm::RoundingMode mode = APFloat::rmNearestTiesToEven) {
  bool isInexact = false;
  value.convert(to, mode, &isInexact);
  return value;
}

double asDouble(const APFloat &value) {
  return converted(value, APFloat::IEEEdouble()).convertToDouble();
}

int fractionBits(const llvm::fltSemantics &semantics) {
  return static_cast<int>(APFloat::semanticsPrecision(semantics)) - 1;
}

} // namespace

Type scalarTypeOf(Type type) {
  return TypeSwitch<Type, Type>(type)
      .Case<ShapedType, ComplexType, gpu::MMAMatrixType>(
          [](auto whole) { return scalarTypeOf(whole.getElementType()); })
      .Default(type);
}

Format::Format(Type type, Precision precision) {
  type = scalarTypeOf(type);
  if (type.isIntOrFloat())
    width = type.getIntOrFloatBitWidth();
  auto real = dyn_cast<FloatType>(type);
  if (!real)
    return;
  semantics = &real.getFloatSemantics();
  flushes = precision == Precision::Flushed;
  if (precision == Precision::Double || real.isF64())
    return;
  if (real.isF32())
    rounding = Rounding::Single;
  else
    rounding = width == 16 ? Rounding::Half : Rounding::Other;
}

bool Format::exists(Type type) {
  unsigned bits = Format(type).bits();
  return bits >= 1 && bits <= 64;
}

double Format::round(double value, llvm::RoundingMode mode) const {
  if (rounding == Rounding::None || std::isnan(value))
    return value;
  return asDouble(converted(APFloat(value), *semantics, mode));
}

Scalar Format::round(Scalar value) const {
  if (isFloat() && !std::isnan(value.real()))
    value.bits = Scalar::ofReal(round(value.real())).bits;
  return value;
}

double Format::roundNarrow(double value) const {
  int exponent =
      static_cast<int>((std::bit_cast<uint64_t>(value) & doubleExponent) >>
                       doubleFraction) -
      doubleBias;
  if (rounding == Rounding::Other ||
      exponent >= APFloat::semanticsMaxExponent(*semantics))
    return round(value, APFloat::rmNearestTiesToEven);
  // Many times faster: a sum with this power of two has the result's last
  // place.
  int lastPlace =
      std::max(exponent, APFloat::semanticsMinExponent(*semantics)) -
      fractionBits(*semantics);
  auto large = std::bit_cast<double>(
      static_cast<uint64_t>(lastPlace + doubleFraction + doubleBias)
      << doubleFraction);
  return std::copysign((std::abs(value) + large) - large, value);
}

double Format::flush(double value) const {
  return std::abs(value) < smallestNormal() ? std::copysign(0, value) : value;
}

double Format::roundInteger(uint64_t magnitude) const {
  if (rounding == Rounding::None || magnitude >> doubleFraction == 0)
    return round(static_cast<double>(magnitude));
  APFloat result(*semantics);
  result.convertFromAPInt(APInt(64, magnitude), /*IsSigned=*/false,
                          APFloat::rmNearestTiesToEven);
  return asDouble(result);
}

double Format::smallestNormal() const {
  return std::ldexp(1, APFloat::semanticsMinExponent(*semantics));
}

double Format::epsilon() const {
  return std::ldexp(1, -fractionBits(*semantics));
}

Format Format::forSums() const {
  Format wide = *this;
  if (rounding == Rounding::Half) {
    wide.semantics = &APFloat::IEEEsingle();
    wide.width = 32;
    wide.rounding = Rounding::Single;
  }
  return wide;
}

bool Format::isIeee() const { return APFloat::semanticsHasInf(*semantics); }

Scalar Format::decode(uint64_t bits) const {
  if (!isFloat() || width == 64)
    return Scalar::ofInteger(wrap(bits));
  double value =
      width == 32
          ? std::bit_cast<float>(static_cast<uint32_t>(bits))
          : asDouble(APFloat(*semantics, APInt(width, asUnsigned(bits))));
  if (!std::isnan(value) || !isIeee())
    return Scalar::ofReal(value);
  // A conversion would make a signaling NaN quiet.
  uint64_t payload = bits << (64 - fractionBits(*semantics));
  return Scalar::ofInteger((bits >> (width - 1) << 63) | doubleExponent |
                           (payload >> (64 - doubleFraction)));
}

uint64_t Format::encode(Scalar value) const {
  if (!isFloat() || width == 64)
    return asUnsigned(value.bits);
  uint64_t bits =
      width == 32 ? std::bit_cast<uint32_t>(static_cast<float>(value.real()))
                  : converted(APFloat(value.real()), *semantics)
                        .bitcastToAPInt()
                        .getZExtValue();
  if (!std::isnan(value.real()) || !isIeee())
    return bits;
  int fraction = fractionBits(*semantics);
  uint64_t payload = static_cast<uint64_t>(value.bits)
                         << (64 - doubleFraction) >>
                     (64 - fraction);
  return payload ? (bits >> fraction << fraction) | payload : bits;
}

} // namespace lanewise::reference
