#include "Vectors/LaneReduction.h"

#include "Dialect/Dialect.h"

using namespace mlir;
using arith::AtomicRMWKind;
using vector::CombiningKind;

namespace lanewise {
namespace {

/// Vulkan leaves NaN and signed zeros open in the minimum and maximum of
/// floats. Flipping a negative float's other bits gives an integer in the same
/// order, and both ends of the integers' range are NaNs.
Value reduceByOrder(ImplicitLocOpBuilder &builder, Value value, int64_t cluster,
                    bool isMaximum, bool nanWins) {
  auto word = [&](int64_t bits) -> Value {
    return arith::ConstantIntOp::create(builder, bits, 32);
  };
  auto flip = [&](Value bits) -> Value {
    Value sign = arith::ShRSIOp::create(builder, bits, word(31));
    return arith::XOrIOp::create(
        builder, bits, arith::AndIOp::create(builder, sign, word(INT32_MAX)));
  };
  Value key =
      flip(arith::BitcastOp::create(builder, builder.getI32Type(), value));
  Value isNan =
      arith::CmpFOp::create(builder, arith::CmpFPredicate::UNO, value, value);
  key = arith::SelectOp::create(
      builder, isNan, word(isMaximum == nanWins ? INT32_MAX : INT32_MIN), key);
  key = ReduceLanesOp::create(
      builder, key.getType(),
      isMaximum ? AtomicRMWKind::maxs : AtomicRMWKind::mins, key, cluster);
  return arith::BitcastOp::create(builder, value.getType(), flip(key));
}

} // namespace

Value reduceLanes(OpBuilder &outer, Location loc, CombiningKind kind,
                  Value value, int64_t cluster) {
  ImplicitLocOpBuilder builder(loc, outer);
  bool isFloat = value.getType().isF32();
  auto plain = [&](AtomicRMWKind own) -> Value {
    return ReduceLanesOp::create(builder, value.getType(), own, value, cluster);
  };
  switch (kind) {
  case CombiningKind::ADD:
    return plain(isFloat ? AtomicRMWKind::addf : AtomicRMWKind::addi);
  case CombiningKind::MUL:
    return plain(isFloat ? AtomicRMWKind::mulf : AtomicRMWKind::muli);
  case CombiningKind::MINUI:
    return plain(AtomicRMWKind::minu);
  case CombiningKind::MINSI:
    return plain(AtomicRMWKind::mins);
  case CombiningKind::MAXUI:
    return plain(AtomicRMWKind::maxu);
  case CombiningKind::MAXSI:
    return plain(AtomicRMWKind::maxs);
  case CombiningKind::AND:
    return plain(AtomicRMWKind::andi);
  case CombiningKind::OR:
    return plain(AtomicRMWKind::ori);
  case CombiningKind::XOR:
    return plain(AtomicRMWKind::xori);
  default:
    return reduceByOrder(builder, value, cluster,
                         /*isMaximum=*/kind == CombiningKind::MAXIMUMF ||
                             kind == CombiningKind::MAXNUMF,
                         /*nanWins=*/kind == CombiningKind::MAXIMUMF ||
                             kind == CombiningKind::MINIMUMF);
  }
}

} // namespace lanewise
