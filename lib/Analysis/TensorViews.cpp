#include "Analysis/TensorViews.h"

#include "Analysis/View.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {

/// Whether each group's elements are evenly spaced, whatever its sizes.
static bool liesTogether(MemRefType type,
                         ArrayRef<ReassociationIndices> groups) {
  if (type.getLayout().isIdentity())
    return true;
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  for (ReassociationIndices group : groups) {
    llvm::erase_if(group,
                   [&](int64_t dim) { return type.getDimSize(dim) == 1; });
    for (auto [outer, inner] : llvm::zip(group, llvm::drop_begin(group)))
      if (type.isDynamicDim(inner) || ShapedType::isDynamic(strides[inner]) ||
          strides[outer] != strides[inner] * type.getDimSize(inner))
        return false;
  }
  return memref::CollapseShapeOp::isGuaranteedCollapsible(type, groups);
}

Value sliceOfBuffer(OpBuilder &builder, OffsetSizeAndStrideOpInterface slice,
                    ArrayRef<int64_t> kept, Value buffer) {
  MemRefType full = memref::SubViewOp::inferResultType(
      cast<MemRefType>(buffer.getType()), slice.getStaticOffsets(),
      slice.getStaticSizes(), slice.getStaticStrides());
  auto [all, offset] = full.getStridesAndOffset();
  llvm::SmallBitVector dropped = droppedDims(slice.getStaticSizes(), kept);
  // Among several unit dimensions, a subview's verifier may pick the wrong one.
  if (dropped.any() && llvm::is_contained(kept, 1)) {
    SmallVector<ReassociationIndices> groups(1);
    for (int64_t dim = 0; dim < full.getRank(); ++dim) {
      if (!dropped[dim] && llvm::any_of(groups.back(), [&](int64_t other) {
            return !dropped[other];
          }))
        groups.emplace_back();
      groups.back().push_back(dim);
    }
    return memref::CollapseShapeOp::create(
        builder, slice.getLoc(),
        sliceOfBuffer(builder, slice, full.getShape(), buffer), groups);
  }
  SmallVector<int64_t> strides;
  for (auto [dim, stride] : llvm::enumerate(all))
    if (!dropped[dim])
      strides.push_back(stride);
  auto type = MemRefType::get(
      kept, full.getElementType(),
      StridedLayoutAttr::get(builder.getContext(), offset, strides));
  return memref::SubViewOp::create(
      builder, slice.getLoc(), type, buffer, slice.getMixedOffsets(),
      slice.getMixedSizes(), slice.getMixedStrides());
}

Value viewOfBuffer(OpBuilder &builder, Operation *op, Value buffer) {
  Location loc = op->getLoc();
  auto type = cast<MemRefType>(buffer.getType());
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](tensor::ExtractSliceOp slice) {
        return sliceOfBuffer(builder, slice, slice.getType().getShape(),
                             buffer);
      })
      .Case([&](tensor::CastOp other) -> Value {
        return memref::CastOp::create(
            builder, loc,
            MemRefType(
                MemRefType::Builder(type).setShape(other.getType().getShape())),
            buffer);
      })
      .Case([&](tensor::ExpandShapeOp split) -> Value {
        return memref::ExpandShapeOp::create(
            builder, loc, split.getResultType().getShape(), buffer,
            split.getReassociationIndices(), split.getMixedOutputShape());
      })
      .Case([&](tensor::CollapseShapeOp merge) -> Value {
        SmallVector<ReassociationIndices> groups =
            merge.getReassociationIndices();
        if (!liesTogether(type, groups))
          return {};
        if (!groups.empty())
          return memref::CollapseShapeOp::create(builder, loc, buffer, groups);
        int64_t offset = type.getStridesAndOffset().second;
        auto single = MemRefType::get(
            {}, type.getElementType(),
            type.getLayout().isIdentity()
                ? MemRefLayoutAttrInterface()
                : StridedLayoutAttr::get(type.getContext(), offset, {}));
        return memref::CollapseShapeOp::create(builder, loc, single, buffer,
                                               groups);
      })
      .Default(Value());
}

bool isSameSlice(Operation *a, Operation *b) {
  return cast<OffsetSizeAndStrideOpInterface>(a).isSameAs(
      cast<OffsetSizeAndStrideOpInterface>(b), isEqualConstantIntOrValue);
}

} // namespace lanewise
