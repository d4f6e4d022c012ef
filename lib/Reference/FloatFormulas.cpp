// Ops on floats, computed in `double` and then rounded. For the basic ops on
// narrower types that gives the correctly rounded result.

#include "Reference/Formula.h"

#include <cmath>

using namespace mlir;

namespace lanewise::reference {
namespace {

using In = const Operands &;

template <double (*function)(double)>
Scalar ofOne(In v) {
  return v.rounded(function(v.x()));
}

template <double (*function)(double, double)>
Scalar ofTwo(In v) {
  return v.rounded(function(v.x(), v.y()));
}

/// NaN wins, and -0 is less than +0.
double maximum(double x, double y) {
  if (std::isnan(x) || std::isnan(y))
    return NAN;
  return x > y || (x == y && std::signbit(y)) ? x : y;
}

double minimum(double x, double y) { return -maximum(-x, -y); }

/// NaN loses.
template <double (*pick)(double, double)>
double ofNumbers(double x, double y) {
  if (std::isnan(x))
    return y;
  return std::isnan(y) ? x : pick(x, y);
}

bool compare(In v) {
  using Predicate = arith::CmpFPredicate;
  double x = v.x(), y = v.y();
  auto predicate = static_cast<Predicate>(v.op.kind);
  if (v.op.nanIsGreatest && std::isunordered(x, y) &&
      predicate != Predicate::ORD && predicate != Predicate::UNO) {
    x = std::isnan(x);
    y = std::isnan(y);
  }
  switch (predicate) {
  case Predicate::AlwaysFalse:
    return false;
  case Predicate::OEQ:
    return x == y;
  case Predicate::OGT:
    return x > y;
  case Predicate::OGE:
    return x >= y;
  case Predicate::OLT:
    return x < y;
  case Predicate::OLE:
    return x <= y;
  case Predicate::ONE:
    return std::islessgreater(x, y);
  case Predicate::ORD:
    return !std::isunordered(x, y);
  case Predicate::UEQ:
    return !std::islessgreater(x, y);
  case Predicate::UGT:
    return !(x <= y);
  case Predicate::UGE:
    return !(x < y);
  case Predicate::ULT:
    return !(x >= y);
  case Predicate::ULE:
    return !(x > y);
  case Predicate::UNE:
    return x != y;
  case Predicate::UNO:
    return std::isunordered(x, y);
  case Predicate::AlwaysTrue:
    return true;
  }
  llvm_unreachable("every predicate is listed");
}

Scalar narrow(In v, double value) {
  using Mode = llvm::RoundingMode;
  switch (static_cast<arith::RoundingMode>(v.op.kind)) {
  case arith::RoundingMode::to_nearest_even:
    return v.rounded(value);
  case arith::RoundingMode::downward:
    return Scalar::ofReal(v.op.to.round(value, Mode::TowardNegative));
  case arith::RoundingMode::upward:
    return Scalar::ofReal(v.op.to.round(value, Mode::TowardPositive));
  case arith::RoundingMode::toward_zero:
    return Scalar::ofReal(v.op.to.round(value, Mode::TowardZero));
  case arith::RoundingMode::to_nearest_away:
    return Scalar::ofReal(v.op.to.round(value, Mode::NearestTiesToAway));
  }
  llvm_unreachable("every mode is listed");
}

/// A scale counts as an `f8E8M0FNU`, which is an exponent and nothing else.
double scaleOf(double scale) {
  if (!std::isfinite(scale))
    return NAN;
  constexpr int leastExponent = -127;
  return std::ldexp(1, std::max(std::ilogb(scale), leastExponent));
}

/// Poison unless the whole part lies from `low` up to, but not at, `high`.
Scalar toInteger(In v, double low, double high) {
  double whole = std::trunc(v.x());
  if (!(whole >= low && whole < high))
    return undefined;
  auto magnitude = static_cast<uint64_t>(std::abs(whole));
  return v.wrapped(whole < 0 ? -magnitude : magnitude);
}

Scalar fromSigned(In v) {
  auto bits = static_cast<uint64_t>(v.a);
  return Scalar::ofReal(v.a < 0 ? -v.op.to.roundInteger(-bits)
                                : v.op.to.roundInteger(bits));
}

Scalar multiplyAdd(In v) { return v.rounded(std::fma(v.x(), v.y(), v.z())); }

/// A `double` cannot tell whether a large exponent is odd.
Scalar integerPower(In v) {
  double magnitude = std::pow(std::abs(v.x()), static_cast<double>(v.b));
  return v.rounded(v.b & 1 ? std::copysign(magnitude, v.x()) : magnitude);
}

constexpr FormulaRow rows[] = {
    {"arith.addf", [](In v) { return v.rounded(v.x() + v.y()); }},
    {"arith.subf", [](In v) { return v.rounded(v.x() - v.y()); }},
    {"arith.mulf", [](In v) { return v.rounded(v.x() * v.y()); }},
    {"arith.divf", [](In v) { return v.rounded(v.x() / v.y()); }},
    {"arith.remf", ofTwo<std::fmod>},
    {"math.fma", multiplyAdd},
    {"vector.fma", multiplyAdd},

    {"arith.cmpf", [](In v) { return Scalar::ofTruth(compare(v)); }},
    {"arith.maximumf", ofTwo<maximum>},
    {"arith.minimumf", ofTwo<minimum>},
    {"arith.maxnumf", ofTwo<ofNumbers<maximum>>},
    {"arith.minnumf", ofTwo<ofNumbers<minimum>>},
    // MLIR's own formula for it has the limits swapped.
    {"math.clampf",
     [](In v) { return v.rounded(maximum(minimum(v.x(), v.z()), v.y())); }},

    {"arith.extf", [](In v) { return v.rounded(v.x()); }},
    {"arith.truncf", [](In v) { return narrow(v, v.x()); }},
    {"arith.scaling_extf",
     [](In v) { return v.rounded(v.x() * v.op.to.round(scaleOf(v.y()))); }},
    {"arith.scaling_truncf",
     [](In v) {
       return narrow(v,
                     v.op.from.round(v.x() / v.op.from.round(scaleOf(v.y()))));
     }},
    {"arith.sitofp", fromSigned},
    {"arith.uitofp",
     [](In v) { return Scalar::ofReal(v.op.to.roundInteger(v.ua())); }},
    {"arith.fptosi",
     [](In v) {
       double half = std::ldexp(0.5, v.op.to.bits());
       return toInteger(v, -half, half);
     }},
    {"arith.fptoui",
     [](In v) { return toInteger(v, 0, std::ldexp(1, v.op.to.bits())); }},

    // These keep the other bits, a NaN's too.
    {"arith.negf", [](In v) { return Scalar::ofReal(-v.x()); }},
    {"math.absf", [](In v) { return Scalar::ofReal(std::abs(v.x())); }},
    {"math.copysign",
     [](In v) { return Scalar::ofReal(std::copysign(v.x(), v.y())); }},

    {"math.ceil", ofOne<std::ceil>},
    {"math.floor", ofOne<std::floor>},
    {"math.round", ofOne<std::round>},
    {"math.roundeven", ofOne<std::nearbyint>},
    {"math.trunc", ofOne<std::trunc>},

    {"math.isfinite",
     [](In v) { return Scalar::ofTruth(std::isfinite(v.x())); }},
    {"math.isinf", [](In v) { return Scalar::ofTruth(std::isinf(v.x())); }},
    {"math.isnan", [](In v) { return Scalar::ofTruth(std::isnan(v.x())); }},
    {"math.isnormal",
     [](In v) {
       return Scalar::ofTruth(std::isfinite(v.x()) &&
                              std::abs(v.x()) >= v.op.from.smallestNormal());
     }},

    {"math.sqrt", ofOne<std::sqrt>},
    {"math.rsqrt", [](In v) { return v.rounded(1 / std::sqrt(v.x())); }},
    {"math.cbrt", ofOne<std::cbrt>},
    {"math.powf", ofTwo<std::pow>},
    {"math.fpowi", integerPower},
    {"math.exp", ofOne<std::exp>},
    {"math.exp2", ofOne<std::exp2>},
    {"math.expm1", ofOne<std::expm1>},
    {"math.log", ofOne<std::log>},
    {"math.log2", ofOne<std::log2>},
    {"math.log10", ofOne<std::log10>},
    {"math.log1p", ofOne<std::log1p>},
    {"math.erf", ofOne<std::erf>},
    {"math.erfc", ofOne<std::erfc>},

    {"math.sin", ofOne<std::sin>},
    {"math.cos", ofOne<std::cos>},
    {"math.sincos", ofOne<std::sin>},
    {"math.sincos", ofOne<std::cos>},
    {"math.tan", ofOne<std::tan>},
    {"math.asin", ofOne<std::asin>},
    {"math.acos", ofOne<std::acos>},
    {"math.atan", ofOne<std::atan>},
    {"math.atan2", ofTwo<std::atan2>},
    {"math.sinh", ofOne<std::sinh>},
    {"math.cosh", ofOne<std::cosh>},
    {"math.tanh", ofOne<std::tanh>},
    {"math.asinh", ofOne<std::asinh>},
    {"math.acosh", ofOne<std::acosh>},
    {"math.atanh", ofOne<std::atanh>},
};

} // namespace

ArrayRef<FormulaRow> floatFormulas() { return rows; }

} // namespace lanewise::reference
