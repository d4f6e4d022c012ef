#include "Legalize/Numbers/Numbers.h"

#include "Dialect/Dialect.h"
#include "Legalize/Numbers/Floats.h"
#include "Legalize/Numbers/Hidden.h"
#include "Legalize/Numbers/Steps.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise {
namespace numbers {
namespace {

void allowFastMath(Block &kernel) {
  kernel.walk([](arith::ArithFastMathInterface op) {
    op->setAttr(
        op.getFastMathAttrName(),
        arith::FastMathFlagsAttr::get(op->getContext(), FastMathFlags::fast));
  });
}

/// A scale counts as `f8E8M0FNU`, which has only the exponent of an `f32`.
Num scaleFactor(Num scale, Type element) {
  Type f32 = scale.builder().getF32Type();
  uint64_t mask = Format(f32).infinite();
  Num exponent = bitsOf(convert(scale, f32)) & mask;
  return convert(select(exponent == mask, notANumber, bitcast(exponent, f32)),
                 element);
}

/// These two are made of other ops in their own types, so they go first.
Nums expandScaling(NumBuilder &b, Operation *op) {
  if (auto extend = dyn_cast<arith::ScalingExtFOp>(op)) {
    Type element = getElementTypeOrSelf(extend.getType());
    return {convert(b(extend.getIn()), element) *
            scaleFactor(b(extend.getScale()), element)};
  }
  auto truncate = dyn_cast<arith::ScalingTruncFOp>(op);
  if (!truncate)
    return {};
  Num in = b(truncate.getIn());
  Num quotient = in / scaleFactor(b(truncate.getScale()), in.element());
  return {b.fold<arith::TruncFOp>(truncate.getType(), quotient.value(),
                                  truncate.getRoundingmodeAttr(),
                                  truncate.getFastmathAttr())};
}

/// Without float controls a driver takes `x - x` and `x * 0` for 0, even if `x`
/// is infinite.
Nums expandZeroResults(NumBuilder &b, Operation *op) {
  if (!isa<arith::SubFOp, arith::MulFOp>(op))
    return {};
  Num x = b(op->getOperand(0)), y = b(op->getOperand(1));
  if (x.asReal() == 0)
    std::swap(x, y);
  bool isProduct = isa<arith::MulFOp>(op);
  if (isProduct ? y.asReal() != 0 : x.value() != y.value())
    return {};
  return {select(x.apply<math::IsFiniteOp>(),
                 isProduct ? timesSign(y, x) : x.like(0.0),
                 x.like(notANumber))};
}

/// Pairs of words cannot stand in for a 64-bit atomic, or the bits of an `f64`.
bool needsInt64(Block &kernel) {
  return kernel
      .walk([](Operation *op) {
        bool needs = llvm::any_of(op->getResultTypes(), [&](Type type) {
          Type element = getElementTypeOrSelf(type);
          return element.isF64() || (element.isInteger(64) &&
                                     isa<LanewiseDialect>(op->getDialect()));
        });
        return needs ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Mesa splits a 64-bit op whose constant leaves one half alone, and lavapipe
/// overruns its stack when it joins the halves for 16 lanes.
void hideLongConstants(Block &kernel) {
  Hidden hidden(kernel);
  replaceOps(kernel, [&](NumBuilder &builder, Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (numberType(operand.get()).isInteger(64) &&
          matchPattern(operand.get(), m_Constant()))
        operand.set(hidden.copyOf(builder(operand.get())).value());
    return Nums();
  });
}

} // namespace
} // namespace numbers

LogicalResult legalizeNumbers(gpu::GPUFuncOp kernel, const Target &target,
                              bool fastMath) {
  using namespace numbers;
  Block &body = kernel.getBody().front();
  if (fastMath)
    allowFastMath(body);
  replaceOps(body, expandScaling);
  if (!target.has(Feature::PreserveFloat16) ||
      !target.has(Feature::PreserveFloat32) ||
      (target.has(Feature::Float64) && !target.has(Feature::PreserveFloat64)))
    replaceOps(body, expandZeroResults);
  simplifyDivisions(body);
  narrowIndices(body);
  emulateNarrowTypes(body, target);
  expandOps(body, target);
  // AVX2 holds 256 bits.
  if (target.has(Quirk::BrokenRounding))
    expandWholeNumbers(body, target.subgroupSize > 8 ? 32 : 64);
  testSpecialValuesByBits(body, target);
  bool isBroken = target.has(Quirk::BrokenInt64);
  if (!target.has(Feature::Int64) || (isBroken && !needsInt64(body)))
    return splitIntoWords(body);
  if (isBroken)
    hideLongConstants(body);
  return success();
}

} // namespace lanewise
