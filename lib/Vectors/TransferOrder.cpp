#include "Vectors/TransferOrder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {

SmallVector<int64_t> memoryOrder(AffineMap map) {
  SmallVector<int64_t> order;
  for (unsigned dim = 0; dim < map.getNumDims(); ++dim)
    if (auto at =
            map.getResultPosition(getAffineDimExpr(dim, map.getContext())))
      order.push_back(*at);
  return order;
}

VectorType selectDims(VectorType type, ArrayRef<int64_t> dims) {
  SmallVector<int64_t> shape;
  SmallVector<bool> scalable;
  for (int64_t dim : dims) {
    shape.push_back(type.getDimSize(dim));
    scalable.push_back(type.getScalableDims()[dim]);
  }
  return VectorType::get(shape, type.getElementType(), scalable);
}

Value transposed(OpBuilder &builder, Value vector,
                 ArrayRef<int64_t> permutation) {
  if (isIdentityPermutation(permutation))
    return vector;
  return vector::TransposeOp::create(builder, vector.getLoc(), vector,
                                     permutation);
}

Value spread(OpBuilder &builder, Value value, ArrayRef<int64_t> dims,
             VectorType type) {
  SmallVector<int64_t> order;
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    if (!llvm::is_contained(dims, dim))
      order.push_back(dim);
  llvm::append_range(order, dims);
  if (VectorType wide = selectDims(type, order); wide != value.getType())
    value = vector::BroadcastOp::create(builder, value.getLoc(), wide, value);
  return transposed(builder, value, invertPermutationVector(order));
}

MutableOperandRange maskOperand(VectorTransferOpInterface transfer) {
  if (auto read = dyn_cast<vector::TransferReadOp>(*transfer))
    return read.getMaskMutable();
  return cast<vector::TransferWriteOp>(*transfer).getMaskMutable();
}

void narrowMask(OpBuilder &builder, VectorTransferOpInterface transfer,
                Value mask) {
  if (Value own = transfer.getMask())
    mask = arith::AndIOp::create(builder, transfer.getLoc(), own, mask);
  maskOperand(transfer).assign(mask);
}

void unwrapMask(VectorTransferOpInterface transfer) {
  auto wrapper = dyn_cast<vector::MaskOp>(transfer->getParentOp());
  if (!wrapper)
    return;
  IRRewriter rewriter(wrapper);
  Value mask = wrapper.getMask();
  narrowMask(rewriter, transfer, mask);
  transfer->moveBefore(wrapper);
  if (!wrapper.hasPassthru())
    return rewriter.replaceOp(wrapper, transfer->getResults());

  SmallVector<int64_t> order = memoryOrder(transfer.getPermutationMap());
  if (order.empty())
    mask = vector::ExtractOp::create(rewriter, wrapper.getLoc(), mask, 0);
  mask = spread(rewriter, mask, order,
                transfer.getVectorType().clone(rewriter.getI1Type()));
  rewriter.replaceOpWithNewOp<arith::SelectOp>(
      wrapper, mask, transfer->getResult(0), wrapper.getPassthru());
}

} // namespace lanewise
