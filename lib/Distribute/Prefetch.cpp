// A staged product would wait for its operands in every step. Read a step
// ahead into registers, they arrive while the step before multiplies.

#include "Analysis/Effects.h"
#include "Analysis/Facts.h"
#include "Distribute/Distribute.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace lanewise {
namespace {

using Slice = llvm::SetVector<Operation *>;

/// Adds the ops of the loop's body that compute `value`, operands first. Fails
/// unless any step could run them.
LogicalResult collect(Value value, scf::ForOp loop, const Effects &effects,
                      Slice &slice) {
  Operation *op = value.getDefiningOp();
  if (loop.isDefinedOutsideOfLoop(value) || value == loop.getInductionVar() ||
      slice.contains(op))
    return success();
  if (!op || op->getNumRegions() > 0 || Reduction::of(op) ||
      !(isMemoryEffectFree(op) || hasSingleEffect<MemoryEffects::Read>(op)) ||
      Effects::of(op).conflictsWith(effects))
    return failure();
  for (Value operand : op->getOperands())
    if (failed(collect(operand, loop, effects, slice)))
      return failure();
  slice.insert(op);
  return success();
}

} // namespace

void prefetch(ArrayRef<Operation *> copies, Operation *product,
              bool alwaysInRange) {
  auto loop = dyn_cast<scf::ForOp>(product->getParentOp());
  FactCache facts;
  if (!loop || copies.empty() || loop.getUnsignedCmp() ||
      !facts.of(loop.getInductionVar()).fitsInt32() ||
      (!alwaysInRange && facts.of(loop.getUpperBound()).min <=
                             facts.of(loop.getLowerBound()).max))
    return;
  Effects effects = Effects::of(loop);
  Slice slice;
  SmallVector<Value> values;
  // Widening would have to wait for the read.
  for (Operation *copy : copies)
    if (failed(collect(values.emplace_back(beforeWidening(copy->getOperand(0))),
                       loop, effects, slice)))
      return;

  IRRewriter rewriter(loop);
  Location loc = product->getLoc();
  auto readAt = [&](OpBuilder &builder, Value counter) {
    IRMapping copied;
    copied.map(loop.getInductionVar(), counter);
    for (Operation *op : slice)
      if (Operation *copy = builder.clone(*op, copied);
          isa<vector::TransferReadOp>(copy))
        copy->setAttr(prefetchedAttr, builder.getUnitAttr());
    return llvm::map_to_vector(
        values, [&](Value value) { return copied.lookupOrDefault(value); });
  };
  SmallVector<Value> first = readAt(rewriter, loop.getLowerBound());

  // The last step reads its own operands again, which needs no branch.
  rewriter.setInsertionPoint(product);
  Value ahead = arith::AddIOp::create(rewriter, loc, loop.getInductionVar(),
                                      loop.getStep());
  Value more = arith::CmpIOp::create(rewriter, loc, arith::CmpIPredicate::slt,
                                     ahead, loop.getUpperBound());
  SmallVector<Value> next =
      readAt(rewriter, arith::SelectOp::create(rewriter, loc, more, ahead,
                                               loop.getInductionVar()));
  (void)loop.replaceWithAdditionalYields(
      rewriter, first, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
        for (auto [value, argument] : llvm::zip_equal(values, carried))
          value.replaceUsesWithIf(argument, [&](OpOperand &use) {
            return loop->isProperAncestor(use.getOwner());
          });
        return next;
      });
}

} // namespace lanewise
