// The table from each op that is no single instruction to its formula.

#include "Legalize/Numbers/Functions.h"
#include "Legalize/Numbers/Hidden.h"
#include "Legalize/Numbers/Long.h"
#include "Legalize/Numbers/Steps.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <functional>

using namespace mlir;

namespace lanewise::numbers {
namespace {

using Formulas = DenseMap<TypeID, std::function<Nums(const Nums &)>>;

Nums asResults(Num result) { return {result}; }
Nums asResults(Nums results) { return results; }

template <typename Op, typename Result, typename... Operands>
Formulas::value_type entry(Result (*function)(Operands...)) {
  return {TypeID::get<Op>(), [function](const Nums &operands) {
            std::array<Num, sizeof...(Operands)> fixed;
            llvm::copy(operands, fixed.begin());
            return asResults(std::apply(function, fixed));
          }};
}

const Formulas &formulas() {
  static const Formulas table{
      entry<arith::AddUIExtendedOp>(addWithCarry),
      entry<arith::CeilDivSIOp>(ceilDivideSigned),
      entry<arith::CeilDivUIOp>(ceilDivideUnsigned),
      entry<arith::DivFOp>(divide),
      entry<arith::FloorDivSIOp>(floorDivideSigned),
      entry<arith::MaximumFOp>(maximum),
      entry<arith::MinimumFOp>(minimum),
      entry<arith::MulSIExtendedOp>(multiplySignedExtended),
      entry<arith::MulUIExtendedOp>(multiplyUnsignedExtended),
      entry<arith::RemFOp>(remainder),
      entry<arith::RemSIOp>(remainderSigned),
      entry<math::AcosOp>(acos),
      entry<math::AcoshOp>(acosh),
      entry<math::AsinOp>(asin),
      entry<math::AsinhOp>(asinh),
      entry<math::Atan2Op>(atan2),
      entry<math::AtanOp>(atan),
      entry<math::AtanhOp>(atanh),
      entry<math::CbrtOp>(cbrt),
      entry<math::ClampFOp>(clampKeepingNan),
      entry<math::CopySignOp>(copySign),
      entry<math::CosOp>(cos),
      entry<math::CoshOp>(cosh),
      entry<math::CountLeadingZerosOp>(countLeadingZeros),
      entry<math::CountTrailingZerosOp>(countTrailingZeros),
      entry<math::CtPopOp>(countOnes),
      entry<math::ErfOp>(erf),
      entry<math::ErfcOp>(erfc),
      entry<math::Exp2Op>(exp2),
      entry<math::ExpM1Op>(expm1),
      entry<math::ExpOp>(exp),
      entry<math::FPowIOp>(powInteger),
      entry<math::IPowIOp>(integerPower),
      entry<math::IsFiniteOp>(isFinite),
      entry<math::IsNormalOp>(isNormal),
      entry<math::Log10Op>(log10),
      entry<math::Log1pOp>(log1p),
      entry<math::Log2Op>(log2),
      entry<math::LogOp>(log),
      entry<math::PowFOp>(pow),
      entry<math::RoundOp>(roundAway),
      entry<math::RsqrtOp>(rsqrt),
      entry<math::SinOp>(sin),
      entry<math::SincosOp>(sinCos),
      entry<math::SinhOp>(sinh),
      entry<math::SqrtOp>(sqrt),
      entry<math::TanOp>(tan),
      entry<math::TanhOp>(tanh),
  };
  return table;
}

/// NVIDIA's driver saturates the low word of its own conversion when that word
/// is used alone, so each word is converted from a value that fits it.
Num floatToWords(Num x, Sign sign) {
  Long words = floatToLong(x, sign);
  return (resize(words.high, 64) << 32) | resize(words.low, 64);
}

/// Mesa merges this with a narrowing that follows, even if both are exact, and
/// so rounds once for twice.
Num longToDouble(Num x, Sign sign, Hidden &hidden) {
  Num real = convert(x, x.builder().getF64Type(), sign);
  return real + hidden.copyOf(real.like(0.0));
}

Nums expand(NumBuilder &builder, Operation *op, Hidden &hidden) {
  if (isa<arith::BitcastOp>(op) &&
      op->getOperand(0).getType() == op->getResult(0).getType())
    return builder(op->getOperands());
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op) &&
      builder(op->getResult(0)).width() == 64)
    return {floatToWords(builder(op->getOperand(0)), isa<arith::FPToSIOp>(op)
                                                         ? Sign::Signed
                                                         : Sign::Unsigned)};
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op) &&
      builder(op->getOperand(0)).width() == 64 &&
      builder(op->getResult(0)).width() == 64)
    return {longToDouble(
        builder(op->getOperand(0)),
        isa<arith::SIToFPOp>(op) ? Sign::Signed : Sign::Unsigned, hidden)};
  auto found = formulas().find(op->getName().getTypeID());
  if (found == formulas().end())
    return {};
  return found->second(builder(op->getOperands()));
}

/// A driver may know of more zeros than we do. A program for a target without
/// float controls may meet any driver.
bool mayMeetBrokenZero(NumBuilder &builder, Operation *op,
                       const Target &target) {
  return target.has(Quirk::BrokenZeroDivision) ||
         !target.has(Feature::PreserveFloat32) ||
         llvm::any_of(builder(op->getOperands()),
                      [](Num operand) { return operand.asReal() == 0; });
}

} // namespace

void expandOps(Block &kernel, const Target &target) {
  Hidden hidden(kernel);
  replaceOps(kernel, [&](NumBuilder &builder, Operation *op) {
    // The guards for infinity are all that this flag drops from an exponential.
    if (isa<math::ExpOp, math::Exp2Op>(op) && target.hardware.exp2TakesInfinity)
      builder.flags = builder.flags | FastMathFlags::ninf;
    if (isa<arith::DivFOp>(op) && mayMeetBrokenZero(builder, op, target))
      return Nums{divideGuardingZeros(builder(op->getOperand(0)),
                                      builder(op->getOperand(1)))};
    return expand(builder, op, hidden);
  });
}

} // namespace lanewise::numbers
