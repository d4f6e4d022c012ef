#include "Analysis/Evaluate.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace lanewise {
namespace {

using Bits = std::optional<APInt>;
using Rounding = APInt::Rounding;
constexpr auto toNearest = APFloat::rmNearestTiesToEven;

const llvm::fltSemantics &formatOf(Type type) {
  return cast<FloatType>(type).getFloatSemantics();
}

APFloat converted(APFloat value, const llvm::fltSemantics &format) {
  bool inexact = false;
  value.convert(format, toNearest, &inexact);
  return value;
}

Bits divide(Operation *op, const APInt &a, const APInt &b) {
  using namespace llvm::APIntOps;
  if (b.isZero() || (a.isMinSignedValue() && b.isAllOnes()))
    return std::nullopt;
  return TypeSwitch<Operation *, Bits>(op)
      .Case([&](arith::DivSIOp) { return a.sdiv(b); })
      .Case([&](arith::DivUIOp) { return a.udiv(b); })
      .Case([&](arith::RemSIOp) { return a.srem(b); })
      .Case([&](arith::RemUIOp) { return a.urem(b); })
      .Case(
          [&](arith::CeilDivSIOp) { return RoundingSDiv(a, b, Rounding::UP); })
      .Case(
          [&](arith::CeilDivUIOp) { return RoundingUDiv(a, b, Rounding::UP); })
      .Case([&](arith::FloorDivSIOp) {
        return RoundingSDiv(a, b, Rounding::DOWN);
      })
      .Default(std::nullopt);
}

Bits onIntegers(Operation *op, const APInt &a, const APInt &b) {
  using namespace llvm::APIntOps;
  Type type = getElementTypeOrSelf(op->getResult(0));
  auto shifted = [&](const APInt &result) {
    return b.ult(a.getBitWidth()) ? Bits(result) : std::nullopt;
  };
  auto toFloat = [&](bool isSigned) {
    APFloat result(formatOf(type));
    result.convertFromAPInt(a, isSigned, toNearest);
    return result.bitcastToAPInt();
  };
  return TypeSwitch<Operation *, Bits>(op)
      .Case([&](arith::AddIOp) { return a + b; })
      .Case([&](arith::SubIOp) { return a - b; })
      .Case([&](arith::MulIOp) { return a * b; })
      .Case([&](arith::AndIOp) { return a & b; })
      .Case([&](arith::OrIOp) { return a | b; })
      .Case([&](arith::XOrIOp) { return a ^ b; })
      .Case([&](arith::MinSIOp) { return smin(a, b); })
      .Case([&](arith::MaxSIOp) { return smax(a, b); })
      .Case([&](arith::MinUIOp) { return umin(a, b); })
      .Case([&](arith::MaxUIOp) { return umax(a, b); })
      .Case([&](arith::ShLIOp) { return shifted(a.shl(b)); })
      .Case([&](arith::ShRSIOp) { return shifted(a.ashr(b)); })
      .Case([&](arith::ShRUIOp) { return shifted(a.lshr(b)); })
      .Case([&](math::AbsIOp) { return a.abs(); })
      .Case([&](arith::CmpIOp compare) {
        return APInt(1, arith::applyCmpPredicate(compare.getPredicate(), a, b));
      })
      .Case<arith::ExtSIOp, arith::TruncIOp, arith::IndexCastOp>(
          [&](auto) { return a.sextOrTrunc(bitWidth(type)); })
      .Case<arith::ExtUIOp, arith::IndexCastUIOp>(
          [&](auto) { return a.zextOrTrunc(bitWidth(type)); })
      .Case([&](arith::SIToFPOp) { return toFloat(true); })
      .Case([&](arith::UIToFPOp) { return toFloat(false); })
      .Default([&](Operation *) { return divide(op, a, b); });
}

/// In `double`, which is within the documented error of every function.
std::optional<double> mathFunction(Operation *op, double a, double b) {
  return TypeSwitch<Operation *, std::optional<double>>(op)
      .Case([&](math::SqrtOp) { return std::sqrt(a); })
      .Case([&](math::RsqrtOp) { return 1 / std::sqrt(a); })
      .Case([&](math::ExpOp) { return std::exp(a); })
      .Case([&](math::Exp2Op) { return std::exp2(a); })
      .Case([&](math::LogOp) { return std::log(a); })
      .Case([&](math::Log2Op) { return std::log2(a); })
      .Case([&](math::SinOp) { return std::sin(a); })
      .Case([&](math::CosOp) { return std::cos(a); })
      .Case([&](math::TanhOp) { return std::tanh(a); })
      .Case([&](math::ErfOp) { return std::erf(a); })
      .Case([&](math::FloorOp) { return std::floor(a); })
      .Case([&](math::CeilOp) { return std::ceil(a); })
      .Case([&](math::PowFOp) { return std::pow(a, b); })
      .Default(std::nullopt);
}

Bits onFloats(Operation *op, const APFloat &a, const APFloat &b) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  auto bits = [](const APFloat &value) { return Bits(value.bitcastToAPInt()); };
  auto toInteger = [&](bool isUnsigned) {
    llvm::APSInt result(bitWidth(type), isUnsigned);
    bool exact = false;
    return a.convertToInteger(result, APFloat::rmTowardZero, &exact) &
                   APFloat::opInvalidOp
               ? std::nullopt
               : Bits(result);
  };
  return TypeSwitch<Operation *, Bits>(op)
      .Case([&](arith::AddFOp) { return bits(a + b); })
      .Case([&](arith::SubFOp) { return bits(a - b); })
      .Case([&](arith::MulFOp) { return bits(a * b); })
      .Case([&](arith::DivFOp) { return bits(a / b); })
      .Case([&](arith::NegFOp) { return bits(-a); })
      .Case([&](math::AbsFOp) { return bits(abs(a)); })
      .Case([&](arith::MaximumFOp) { return bits(maximum(a, b)); })
      .Case([&](arith::MinimumFOp) { return bits(minimum(a, b)); })
      .Case([&](arith::MaxNumFOp) { return bits(maximumnum(a, b)); })
      .Case([&](arith::MinNumFOp) { return bits(minimumnum(a, b)); })
      .Case([&](arith::CmpFOp compare) {
        return APInt(1, arith::applyCmpPredicate(compare.getPredicate(), a, b));
      })
      .Case([&](arith::ExtFOp) { return bits(converted(a, formatOf(type))); })
      .Case([&](arith::TruncFOp narrowing) {
        return narrowing.getRoundingmode() ? std::nullopt
                                           : bits(converted(a, formatOf(type)));
      })
      .Case([&](arith::FPToSIOp) { return toInteger(false); })
      .Case([&](arith::FPToUIOp) { return toInteger(true); })
      .Default([&](Operation *) -> Bits {
        if (std::optional<double> result =
                mathFunction(op, a.convertToDouble(), b.convertToDouble()))
          return bits(converted(APFloat(*result), formatOf(type)));
        return std::nullopt;
      });
}

} // namespace

unsigned bitWidth(Type scalar) {
  return scalar.isIndex() ? 64 : scalar.getIntOrFloatBitWidth();
}

std::optional<APInt> evaluate(Operation *op, ArrayRef<APInt> operands) {
  if (op->getNumResults() != 1 || operands.empty() ||
      !getElementTypeOrSelf(op->getResult(0)).isIntOrIndexOrFloat())
    return std::nullopt;
  if (isa<arith::SelectOp>(op))
    return operands[operands[0].isZero() ? 2 : 1];
  if (isa<arith::BitcastOp>(op))
    return operands[0];
  Type type = getElementTypeOrSelf(op->getOperand(0));
  if (operands.size() > 2 ||
      getElementTypeOrSelf(op->getOperands().back()) != type)
    return std::nullopt;
  if (type.isIntOrIndex())
    return onIntegers(op, operands.front(), operands.back());
  return onFloats(op, APFloat(formatOf(type), operands.front()),
                  APFloat(formatOf(type), operands.back()));
}

std::optional<APFloat> constantFloat(Value value) {
  auto constant = value.getDefiningOp<arith::ConstantOp>();
  auto real = constant ? dyn_cast<FloatAttr>(constant.getValue()) : nullptr;
  return real ? std::optional(real.getValue()) : std::nullopt;
}

std::optional<APInt> constantBits(Value value) {
  if (std::optional<APFloat> real = constantFloat(value))
    return real->bitcastToAPInt();
  auto constant = value.getDefiningOp<arith::ConstantOp>();
  auto whole = constant ? dyn_cast<IntegerAttr>(constant.getValue()) : nullptr;
  return whole ? Bits(whole.getValue()) : std::nullopt;
}

Value emitConstant(OpBuilder &builder, Location loc, Type scalar,
                   const APInt &bits) {
  TypedAttr value =
      isa<FloatType>(scalar)
          ? TypedAttr(FloatAttr::get(scalar, APFloat(formatOf(scalar), bits)))
          : IntegerAttr::get(scalar, bits);
  return arith::ConstantOp::create(builder, loc, value);
}

} // namespace lanewise
