// Views of memrefs, and the queries of sizes that tensors have too.

#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise::reference {

View sliceOf(Frame &frame, const View &whole, OffsetSizeAndStrideOpInterface op,
             Type part) {
  Sizes starts = frame.integers(op.getStaticOffsets(), op.getOffsets()),
        counts = frame.integers(op.getStaticSizes(), op.getSizes()),
        steps = frame.integers(op.getStaticStrides(), op.getStrides());
  bool isEmpty = llvm::is_contained(counts, 0);
  for (auto [dim, start, count, step, size] :
       llvm::enumerate(starts, counts, steps, whole.sizes)) {
    if (count < 0)
      frame.fault("takes a slice with a size of " + Twine(count));
    else if (!isEmpty && frame.checkIndex(dim, start, size))
      frame.checkIndex(
          dim, Format().wrap(start + (static_cast<uint64_t>(count - 1) * step)),
          size);
  }
  if (frame.halted)
    return whole;

  // Which of several dimensions of size 1 goes changes no element's address.
  View full = whole.slice(starts, counts, steps), kept = full;
  kept.sizes.clear();
  kept.strides.clear();
  Coords shape = cast<ShapedType>(part).getShape();
  for (auto [dim, stated] : llvm::enumerate(op.getStaticSizes()))
    if (kept.rank() < shape.size() && stated == shape[kept.rank()]) {
      kept.sizes.push_back(full.sizes[dim]);
      kept.strides.push_back(full.strides[dim]);
    }
  return kept;
}

namespace {

/// A dimension of size 1 may have any stride, so it takes its type's.
void setView(Frame &frame, TypedValue<MemRefType> result, View view) {
  if (result.getType().isStrided())
    for (auto [size, stride, stated] :
         llvm::zip(view.sizes, view.strides,
                   result.getType().getStridesAndOffset().first))
      if (size == 1 && ShapedType::isStatic(stated))
        stride = stated;
  frame.set(result, std::move(view));
}

void run(Frame &frame, memref::SubViewOp op) {
  setView(frame, op.getResult(),
          sliceOf(frame, frame.view(op.getSource()), op, op.getType()));
}

void run(Frame &frame, memref::TransposeOp op) {
  Sizes order;
  for (AffineExpr dim : op.getPermutation().getResults())
    order.push_back(cast<AffineDimExpr>(dim).getPosition());
  frame.set(op, frame.view(op.getIn()).permuted(order));
}

void run(Frame &frame, memref::CollapseShapeOp op) {
  View from = frame.view(op.getSrc()), to = from.reshaped({});
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    int64_t size = 1, stride = from.strides[group.back()];
    for (int64_t dim : llvm::reverse(group)) {
      if (from.sizes[dim] == 1)
        continue;
      if (size == 1)
        stride = from.strides[dim];
      else if (from.strides[dim] != size * stride && from.count() > 0)
        return frame.giveUp("joins dimensions that are not contiguous");
      size *= from.sizes[dim];
    }
    to.sizes.push_back(size);
    to.strides.push_back(stride);
  }
  setView(frame, op.getResult(), std::move(to));
}

void run(Frame &frame, memref::ExpandShapeOp op) {
  View from = frame.view(op.getSrc());
  View to = from.reshaped(
      frame.integers(op.getStaticOutputShape(), op.getOutputShape()));
  for (auto [source, group] : llvm::enumerate(op.getReassociationIndices())) {
    int64_t inner = 1;
    for (int64_t dim : llvm::reverse(group)) {
      to.strides[dim] = from.strides[source] * inner;
      inner *= to.sizes[dim];
    }
    frame.checkSize(from.sizes[source], inner);
  }
  setView(frame, op.getResult(), std::move(to));
}

void run(Frame &frame, memref::ReshapeOp op) {
  View from = frame.view(op.getSource());
  View to = from.reshaped(frame.integers(frame.view(op.getShape())));
  frame.checkSize(from.count(), to.count());
  frame.set(op, std::move(to));
}

void run(Frame &frame, memref::ReinterpretCastOp op) {
  View view = frame.view(op.getSource());
  view.offset = frame.integers(op.getStaticOffsets(), op.getOffsets()).front();
  view.sizes = frame.integers(op.getStaticSizes(), op.getSizes());
  view.strides = frame.integers(op.getStaticStrides(), op.getStrides());
  frame.set(op, std::move(view));
}

void run(Frame &frame, memref::ViewOp op) {
  View view =
      frame.view(op.getSource())
          .reshaped(frame.integers(op.getType().getShape(), op.getSizes()));
  view.storage = std::make_shared<Storage>(
      view.storage, frame.integer(op.getByteShift()), Format(op.getType()));
  view.width = frame.widthOf(op.getType());
  frame.set(op, std::move(view));
}

void run(Frame &frame, vector::TypeCastOp op) {
  View view = frame.view(op.getMemref()).reshaped(op.getType().getShape());
  view.width = frame.widthOf(op.getType());
  frame.set(op, std::move(view));
}

void run(Frame &frame, memref::ExtractStridedMetadataOp op) {
  View view = frame.view(op.getSource());
  frame.scalar(op.getOffset()) = Scalar::ofInteger(view.offset);
  for (auto [result, size] : llvm::zip_equal(op.getSizes(), view.sizes))
    frame.scalar(result) = Scalar::ofInteger(size);
  for (auto [result, stride] : llvm::zip_equal(op.getStrides(), view.strides))
    frame.scalar(result) = Scalar::ofInteger(stride);
  view.offset = 0;
  frame.set(op.getBaseBuffer(), view.reshaped({}));
}

void measureDimension(Frame &frame, Operation *op) {
  const View &array = frame.view(frame.slotOf(op->getOperand(0)));
  auto dim = static_cast<size_t>(frame.integer(op->getOperand(1)));
  frame.scalar(op->getResult(0)) =
      dim < array.rank() ? Scalar::ofInteger(array.sizes[dim]) : undefined;
}

void measureRank(Frame &frame, Operation *op) {
  frame.scalar(op->getResult(0)) =
      Scalar::ofInteger(frame.view(op->getOperand(0)).rank());
}

} // namespace

void addMemRefViewOps(OpTable &table) {
  table.addSteps<memref::SubViewOp, memref::TransposeOp,
                 memref::CollapseShapeOp, memref::ExpandShapeOp,
                 memref::ReshapeOp, memref::ReinterpretCastOp, memref::ViewOp,
                 vector::TypeCastOp, memref::ExtractStridedMetadataOp>(
      [](Frame &frame, auto op) { run(frame, op); });
  table.addForwarding<memref::CastOp, memref::MemorySpaceCastOp,
                      memref::AssumeAlignmentOp, memref::DistinctObjectsOp>();
  table.addSteps<memref::DimOp, tensor::DimOp>(measureDimension);
  table.addSteps<memref::RankOp, tensor::RankOp>(measureRank);
}

} // namespace lanewise::reference
