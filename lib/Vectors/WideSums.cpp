#include "Vectors/WideSums.h"

#include "Vectors/Decompose.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

bool isSum(Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case<vector::ContractionOp, vector::MultiDimReductionOp, vector::ScanOp>(
          [](auto op) { return op.getKind() == vector::CombiningKind::ADD; })
      .Case<gpu::SubgroupReduceOp, gpu::AllReduceOp>(
          [](auto op) { return op.getOp() == gpu::AllReduceOperation::ADD; })
      .Default(false);
}

class Widener {
public:
  explicit Widener(MLIRContext *context) : builder(context) {}

  void widenSum(Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      widenUse(operand, isTotal(operand));
    for (Value result : op->getResults())
      widenValue(result);
  }

  void widenCarried(scf::ForOp loop) {
    for (auto [init, argument, next, result] :
         llvm::zip_equal(loop.getInitArgsMutable(), loop.getRegionIterArgs(),
                         *loop.getYieldedValuesMutable(), loop.getResults())) {
      if (!roundings.contains(next.get()) || !argument.hasOneUse() ||
          !totals.contains(*argument.user_begin()))
        continue;
      Operation *widening = *argument.user_begin();
      totals.erase(widening);
      argument.setType(widening->getResult(0).getType());
      widening->getResult(0).replaceAllUsesWith(argument);
      widening->erase();
      widenUse(next, /*isTotal=*/true);
      widenUse(init, /*isTotal=*/true);
      widenValue(result);
    }
  }

private:
  static bool isTotal(OpOperand &operand) {
    Operation *op = operand.getOwner();
    return Reduction::of(op) &&
           operand.getOperandNumber() + 1 == op->getNumOperands();
  }

  void widenUse(OpOperand &use, bool isTotal) {
    if (isTotal && roundings.contains(use.get()))
      return use.set(use.get().getDefiningOp()->getOperand(0));
    builder.setInsertionPoint(use.getOwner());
    use.set(widen(builder, use.get(), builder.getF32Type()));
    if (isTotal)
      totals.insert(use.get().getDefiningOp());
  }

  void widenValue(Value value) {
    Type narrow = getElementTypeOrSelf(value);
    value.setType(withElement(value, builder.getF32Type()));
    if (value.use_empty())
      return;
    builder.setInsertionPointAfterValue(value);
    Value rounded = widen(builder, value, narrow);
    value.replaceAllUsesExcept(rounded, rounded.getDefiningOp());
    roundings.insert(rounded);
  }

  OpBuilder builder;
  /// The ops made here: those that widen a running total, and those that round
  /// a sum.
  DenseSet<Operation *> totals;
  DenseSet<Value> roundings;
};

} // namespace

void widenSums(Operation *kernel) {
  Widener widener(kernel->getContext());
  kernel->walk([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      widener.widenCarried(loop);
    else if (isSum(op) && isa<Float16Type, BFloat16Type>(
                              getElementTypeOrSelf(op->getResult(0))))
      widener.widenSum(op);
  });
}

} // namespace lanewise
