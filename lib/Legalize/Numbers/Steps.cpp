#include "Legalize/Numbers/Steps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise::numbers {

void replaceOps(Block &kernel,
                function_ref<Nums(NumBuilder &, Operation *)> formula) {
  NumBuilder builder(kernel);
  // Erasing last keeps what `formula` remembers about values valid.
  SmallVector<Operation *> replaced;
  kernel.walk([&](Operation *op) {
    if (!isArithmetic(op))
      return;
    builder.moveTo(op);
    Nums results = formula(builder, op);
    if (results.empty())
      return;
    op->replaceAllUsesWith(valuesOf(results));
    replaced.push_back(op);
  });
  for (Operation *op : replaced)
    op->erase();
}

Type numberType(Value value) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.getElementType() : value.getType();
}

bool isArithmetic(Operation *op) {
  return isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
         isa<vector::FMAOp>(op);
}

bool onlyMoves(Operation *op) {
  return isa<arith::SelectOp, ub::PoisonOp, vector::ExtractOp, vector::InsertOp,
             vector::FromElementsOp, vector::BroadcastOp, vector::ShuffleOp>(
      op);
}

bool isControl(Operation *op) {
  return isa<scf::ForOp, scf::IfOp, scf::WhileOp, scf::YieldOp,
             scf::ConditionOp>(op);
}

} // namespace lanewise::numbers
