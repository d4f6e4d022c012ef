// Without float controls, a driver may assume that no float is NaN or infinite,
// and then folds the tests for them away. It cannot fold a test of the bits.

#include "Legalize/Numbers/Floats.h"
#include "Legalize/Numbers/Steps.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using arith::CmpFPredicate;

namespace lanewise::numbers {
namespace {

/// The bits of `|x|` less those of infinity, which is positive for a NaN.
Num pastInfinity(Num x) {
  if (x.width() < 32)
    x = convert(x, x.builder().getF32Type());
  Format format(x.element());
  return (bitsOf(x) & ~format.signBit()) - format.infinite();
}

bool holdsForNan(CmpFPredicate predicate) {
  return predicate >= CmpFPredicate::UEQ;
}

Nums testBits(NumBuilder &builder, Operation *op) {
  Num x = builder(op->getOperand(0));
  if (isa<math::IsNaNOp>(op))
    return {pastInfinity(x) > 0};
  if (isa<math::IsInfOp>(op))
    return {pastInfinity(x) == 0};
  if (x.allows(FastMathFlags::nnan))
    return {};
  Num y = builder(op->getOperand(1));
  CmpFPredicate predicate = cast<arith::CmpFOp>(op).getPredicate();
  Num unordered = max(pastInfinity(x), pastInfinity(y)) > 0;
  Num plain = compare(predicate, x, y);
  return {holdsForNan(predicate) ? plain | unordered : plain & ~unordered};
}

} // namespace

void testSpecialValuesByBits(Block &kernel, const Target &target) {
  replaceOps(kernel, [&](NumBuilder &builder, Operation *op) -> Nums {
    if (!isa<math::IsNaNOp, math::IsInfOp, arith::CmpFOp>(op))
      return {};
    unsigned width = builder(op->getOperand(0)).width();
    bool isPreserved = target.has(width == 16   ? Feature::PreserveFloat16
                                  : width == 32 ? Feature::PreserveFloat32
                                                : Feature::PreserveFloat64);
    return isPreserved ? Nums() : testBits(builder, op);
  });
}

} // namespace lanewise::numbers
