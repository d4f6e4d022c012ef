// Cheaper and safer divisions, by what is known of their operands.

#include "Analysis/Facts.h"
#include "Legalize/Numbers/Steps.h"

using namespace mlir;

namespace lanewise::numbers {
namespace {

Nums simplify(NumBuilder &builder, Operation *op, FactCache &facts) {
  bool isUnsigned = isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op);
  if (!isUnsigned && !isa<arith::DivSIOp, arith::RemSIOp, arith::FloorDivSIOp,
                          arith::CeilDivSIOp>(op)) {
    // Asking in order keeps the analysis from recursing deeply.
    if (getElementTypeOrSelf(op->getResult(0)).isIntOrIndex())
      facts.of(op->getResult(0));
    return {};
  }
  Num a = builder(op->getOperand(0));
  Num b = builder(op->getOperand(1));
  bool natural = facts.of(a.value()).min >= 0 && facts.of(b.value()).min >= 0;
  // Lanes past an edge divide their padding, and a driver may assume of a whole
  // kernel that it never divides by zero.
  if (Facts known = facts.of(b.value()); known.min <= 0 && known.max >= 0) {
    b = known.min == 0 && b.width() > 1 ? max(b, 1) : select(b == 0, 1, b);
    op->setOperand(1, b.value());
  }
  bool roundsUp = isa<arith::CeilDivSIOp, arith::CeilDivUIOp>(op);
  if (roundsUp)
    // The sum of two numbers without a sign bit cannot wrap.
    return natural ? Nums{(a + (b - 1)) / b} : Nums{};
  if (natural || isUnsigned) {
    // All divisors above the dividend are alike. A product of sizes then needs
    // no 64-bit division, which takes a GPU hundreds of instructions.
    if (b.width() > 32 && facts.of(a.value()).within(0, INT32_MAX) &&
        !facts.of(b.value()).within(0, UINT32_MAX))
      b = b.apply<arith::MinUIOp>(int64_t{INT32_MAX} + 1);
    return {isa<arith::RemSIOp, arith::RemUIOp>(op) ? a % b : a / b};
  }
  int64_t divisor = b.asInteger().value_or(0);
  if (isa<arith::FloorDivSIOp>(op) && divisor > 0 &&
      llvm::isPowerOf2_64(divisor))
    return {shiftSigned(a, llvm::Log2_64(divisor))};
  return {};
}

} // namespace

void simplifyDivisions(Block &kernel) {
  FactCache facts;
  replaceOps(kernel, [&](NumBuilder &builder, Operation *op) {
    return simplify(builder, op, facts);
  });
}

} // namespace lanewise::numbers
