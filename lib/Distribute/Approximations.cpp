// The device's `exp` errs by a few units of an `f32`, which rounding to 16 bits
// hides, and takes a tenth of the instructions of an exact one. `erf` and
// `tanh` can be made from it.

#include "Analysis/Phis.h"
#include "Distribute/Steps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {

static bool roundsTo16Bits(Operation *op) {
  return isa<arith::TruncFOp>(op) &&
         getElementTypeOrSelf(op->getResult(0)).getIntOrFloatBitWidth() <= 16;
}

void allowApproximations(Block &kernel, const Target &target) {
  SmallVector<Operation *> exponentials;
  // Everything that an effect or the flow of control depends on at full width.
  llvm::SetVector<Value> exact;
  DenseMap<Value, SmallVector<OpOperand *, 2>> sources;
  DenseSet<OpOperand *> carried;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if ((isa<math::ExpOp, math::Exp2Op>(op) ||
         (isa<math::ErfOp, math::TanhOp>(op) &&
          policyOf(target).hasFastPowers)) &&
        getElementTypeOrSelf(op->getResult(0)).isF32())
      exponentials.push_back(op);
    for (const Phi &phi : phisOf(op)) {
      carried.insert_range(phi.sources);
      for (Value target : phi.targets)
        sources[target] = phi.sources;
    }
    if (op->getNumRegions() > 0 || op->hasTrait<OpTrait::IsTerminator>() ||
        !isMemoryEffectFree(op))
      for (OpOperand &operand : op->getOpOperands())
        if (!carried.contains(&operand))
          exact.insert(operand.get());
  });
  if (exponentials.empty())
    return;
  for (size_t i = 0; i < exact.size(); ++i) {
    Value value = exact[i];
    Operation *op = value.getDefiningOp();
    for (OpOperand *source : sources.lookup(value))
      exact.insert(source->get());
    if (op && op->getNumRegions() == 0 && !roundsTo16Bits(op))
      exact.insert_range(op->getOperands());
  }
  for (Operation *op : exponentials) {
    auto flagged = cast<arith::ArithFastMathInterface>(op);
    if (!exact.contains(op->getResult(0)))
      op->setAttr(
          flagged.getFastMathAttrName(),
          arith::FastMathFlagsAttr::get(
              op->getContext(), flagged.getFastMathFlagsAttr().getValue() |
                                    arith::FastMathFlags::afn));
  }
}

} // namespace lanewise
