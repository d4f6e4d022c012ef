// Loops merge, and reshapes cancel, only where equal sizes are one value.

#include "Analysis/Levels.h"
#include "Analysis/ShapeQueries.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Tile/Buffers/Buffers.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Computes `value` again at the builder's place, from the arguments.
Value recompute(OpBuilder &builder, Value value, IRMapping &copies) {
  SmallVector<Value> pending = {value};
  while (!pending.empty()) {
    Value next = pending.back();
    Operation *op = next.getDefiningOp();
    size_t before = pending.size();
    if (op && !copies.contains(next))
      for (Value operand : op->getOperands())
        if (operand.getDefiningOp() && !copies.contains(operand))
          pending.push_back(operand);
    if (pending.size() > before)
      continue;
    if (op && !copies.contains(next))
      builder.clone(*op, copies);
    pending.pop_back();
  }
  return copies.lookupOrDefault(value);
}

} // namespace

void nameSizes(func::FuncOp entry) {
  Block &body = entry.front();
  resolveShapeQueries(body);

  // What the arguments alone decide is checked first, so that it holds for the
  // whole function.
  auto builder = OpBuilder::atBlockBegin(&body);
  Operation *start = arith::ConstantIndexOp::create(builder, entry.getLoc(), 0);
  builder.setInsertionPoint(start);
  DenseMap<Value, bool> known;
  IRMapping copies;
  for (cf::AssertOp check : llvm::to_vector(body.getOps<cf::AssertOp>())) {
    Operation *quote = check.getArg().getDefiningOp<QuoteOp>();
    if (!llvm::all_of(quote ? quote->getOperands() : check->getOperands(),
                      [&](Value each) { return isKnownOnHost(each, known); }))
      continue;
    check.getArgMutable().assign(recompute(builder, check.getArg(), copies));
    check->moveBefore(start);
  }

  FactCache facts;
  IndexBuilder index(builder, entry.getLoc(), facts);
  for (BlockArgument argument : body.getArguments()) {
    auto type = dyn_cast<MemRefType>(argument.getType());
    if (!type || type.hasStaticShape())
      continue;
    Value sized = viewAs(index, type, argument, resolveView(index, argument));
    argument.replaceUsesWithIf(sized, [&](OpOperand &use) {
      Operation *user = use.getOwner();
      return user != sized.getDefiningOp() &&
             !isa<memref::DimOp, func::ReturnOp>(user);
    });
  }
}

} // namespace lanewise
