// `vector.mask`, which each maskable op takes in its own way.

#include "Vectors/Decompose.h"
#include "Vectors/Rearrangement.h"
#include "Vectors/Reduction.h"
#include "Vectors/TransferOrder.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

Value select(OpBuilder &builder, Value mask, Value active, Value inactive) {
  return arith::SelectOp::create(builder, mask.getLoc(), mask, active,
                                 inactive);
}

Value orIdentity(OpBuilder &builder, Value mask, Value value,
                 vector::CombiningKind kind) {
  return select(builder, mask, value,
                emitIdentity(builder, mask.getLoc(), kind, value.getType()));
}

/// A box of live iterations zeroes each factor on its own, which keeps the
/// product a contraction. Results outside the box keep the accumulator.
Value maskSumByBox(OpBuilder &builder, vector::ContractionOp op,
                   const Reduction &reduction, vector::CreateMaskOp box) {
  Location loc = op.getLoc();
  SmallVector<Value> bounds(box.getOperands());
  auto maskOf = [&](const Reduction::Operand &operand) -> Value {
    return vector::CreateMaskOp::create(
        builder, loc,
        VectorType::get(shapeOf(operand.value), builder.getI1Type()),
        pick<Value>(bounds, operand.dims, {}));
  };
  for (auto [i, factor] : llvm::enumerate(reduction.factors)) {
    Value zero = arith::ConstantOp::create(
        builder, loc, builder.getZeroAttr(factor.value.getType()));
    op->setOperand(i, select(builder, maskOf(factor), factor.value, zero));
  }
  builder.setInsertionPointAfter(op);
  return select(builder, maskOf(reduction.accumulator), op, op.getAcc());
}

Value maskContraction(OpBuilder &builder, vector::ContractionOp op,
                      const Reduction &reduction, Value mask) {
  auto box = mask.getDefiningOp<vector::CreateMaskOp>();
  if (box && reduction.isMatrixProduct())
    return maskSumByBox(builder, op, reduction, box);
  Location loc = op.getLoc();
  Type element = getElementTypeOrSelf(op.getAcc());
  // The result's dimensions come first, in its order.
  DimMap order = reduction.accumulator.dims;
  order.append(reduction.reducedDims());
  Shape space = pick<int64_t>(reduction.space, order, 1);
  auto inSpace = [&](Value value, ArrayRef<int> dims) {
    DimMap moved;
    for (int dim : dims)
      moved.push_back(static_cast<int>(llvm::find(order, dim) - order.begin()));
    return spread(builder, value, moved, space);
  };
  SmallVector<Value> factors;
  for (const Reduction::Operand &factor : reduction.factors)
    factors.push_back(
        inSpace(widen(builder, factor.value, element), factor.dims));
  Value live =
      inSpace(mask, llvm::to_vector(llvm::seq<int>(std::ssize(order))));
  Value terms =
      orIdentity(builder, live, multiply(builder, loc, factors[0], factors[1]),
                 reduction.kind);
  return vector::MultiDimReductionOp::create(
      builder, loc, reduction.kind, terms, op.getAcc(),
      llvm::to_vector(llvm::seq<int64_t>(std::ssize(reduction.accumulator.dims),
                                         std::ssize(order))));
}

/// Returns what stands for the op's result, or null if that is the op's own.
Value maskOne(OpBuilder &builder, Operation *op, Value mask, Value passthru) {
  if (auto gather = dyn_cast<vector::GatherOp>(op)) {
    gather.getMaskMutable().assign(
        arith::AndIOp::create(builder, op->getLoc(), gather.getMask(), mask));
  } else if (auto reduce = dyn_cast<vector::ReductionOp>(op)) {
    op->setOperand(
        0, orIdentity(builder, mask, reduce.getVector(), reduce.getKind()));
  } else if (auto reduce = dyn_cast<vector::MultiDimReductionOp>(op)) {
    op->setOperand(
        0, orIdentity(builder, mask, reduce.getSource(), reduce.getKind()));
  } else if (auto contract = dyn_cast<vector::ContractionOp>(op)) {
    if (std::optional<Reduction> reduction = Reduction::of(op))
      return maskContraction(builder, contract, *reduction, mask);
  } else if (auto outer = dyn_cast<vector::OuterProductOp>(op)) {
    passthru = outer.getAcc();
  }
  if (!passthru)
    return {};
  builder.setInsertionPointAfter(op);
  return select(builder, mask, op->getResult(0), passthru);
}

} // namespace

void applyMask(RewriterBase &rewriter, vector::MaskOp op) {
  if (auto transfer =
          dyn_cast_or_null<VectorTransferOpInterface>(op.getMaskableOp()))
    return unwrapMask(transfer);
  SmallVector<Value> results(op.getMaskBlock()->getTerminator()->getOperands());
  if (Operation *inner = op.getMaskableOp()) {
    inner->moveBefore(op);
    rewriter.setInsertionPoint(inner);
    if (Value masked = maskOne(rewriter, inner, op.getMask(), op.getPassthru()))
      results = {masked};
  } else if (op.getPassthru()) {
    results = {select(rewriter, op.getMask(), results[0], op.getPassthru())};
  }
  rewriter.replaceOp(op, results);
}

} // namespace lanewise
