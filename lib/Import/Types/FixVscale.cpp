#include "Import/Types/FixVscale.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

bool isScalable(Type type) {
  if (auto container = dyn_cast<ShapedType>(type);
      container && !isa<VectorType>(type))
    type = container.getElementType();
  auto vector = dyn_cast<VectorType>(type);
  return vector && vector.isScalable();
}

bool definesScalable(Operation *op) {
  for (Region &region : op->getRegions())
    for (Block &block : region)
      if (llvm::any_of(block.getArgumentTypes(), isScalable))
        return true;
  return llvm::any_of(op->getResultTypes(), isScalable);
}

/// `sizes` covers the leading dimensions of `type`.
SmallVector<int64_t> scaled(ArrayRef<int64_t> sizes, VectorType type,
                            int64_t vscale) {
  SmallVector<int64_t> result(sizes);
  for (auto [size, scalable] : llvm::zip(result, type.getScalableDims()))
    size *= scalable ? vscale : 1;
  return result;
}

VectorType fixed(VectorType type, int64_t vscale) {
  return VectorType::get(scaled(type.getShape(), type, vscale),
                         type.getElementType());
}

/// Rewrites the ops whose meaning reads the scalable flags, while those last.
class SizeFixer {
public:
  SizeFixer(MLIRContext *context, int64_t vscale)
      : rewriter(context), vscale(vscale) {}

  void fix(vector::VectorScaleOp op) {
    rewriter.replaceOpWithNewOp<arith::ConstantIndexOp>(op, vscale);
  }

  void fix(vector::ConstantMaskOp op) const {
    op.setMaskDimSizes(
        scaled(op.getMaskDimSizes(), op.getVectorType(), vscale));
  }

  void fix(vector::ExtractStridedSliceOp op) {
    auto sizes = extractFromIntegerArrayAttr<int64_t>(op.getSizes());
    op.setSizesAttr(
        rewriter.getI64ArrayAttr(scaled(sizes, op.getType(), vscale)));
  }

  void fix(vector::ScalableInsertOp op) {
    if (auto offset = place(op, op.getSourceVectorType(), op.getType()))
      rewriter.replaceOpWithNewOp<vector::InsertStridedSliceOp>(
          op, op.getValueToStore(), op.getDest(), ArrayRef(*offset),
          ArrayRef<int64_t>{1});
  }

  void fix(vector::ScalableExtractOp op) {
    VectorType part = op.getResultVectorType();
    if (auto offset = place(op, part, op.getSourceVectorType()))
      rewriter.replaceOpWithNewOp<vector::ExtractStridedSliceOp>(
          op, part, op.getSource(), rewriter.getI64ArrayAttr(*offset),
          rewriter.getI64ArrayAttr(fixed(part, vscale).getShape()),
          rewriter.getI64ArrayAttr(1));
  }

  IRRewriter rewriter;

private:
  /// Where `part` starts in `whole`. If it does not fit, `op` becomes poison.
  template <typename Op>
  std::optional<int64_t> place(Op op, VectorType part, VectorType whole) {
    int64_t offset = scaled(op.getPos(), part, vscale).front();
    if (offset >= 0 && offset + fixed(part, vscale).getNumElements() <=
                           fixed(whole, vscale).getNumElements())
      return offset;
    rewriter.replaceOpWithNewOp<ub::PoisonOp>(op, op.getType());
    return std::nullopt;
  }

  int64_t vscale;
};

} // namespace

void fixVscale(Operation *root, int64_t vscale) {
  root->getContext()->loadDialect<arith::ArithDialect, ub::UBDialect>();
  SizeFixer fixer(root->getContext(), vscale);
  bool anyScalable = false;
  root->walk([&](Operation *op) {
    anyScalable = anyScalable || definesScalable(op);
    fixer.rewriter.setInsertionPoint(op);
    llvm::TypeSwitch<Operation *>(op)
        .Case<vector::VectorScaleOp, vector::ConstantMaskOp,
              vector::ExtractStridedSliceOp, vector::ScalableInsertOp,
              vector::ScalableExtractOp>([&](auto op) { fixer.fix(op); });
  });
  if (!anyScalable)
    return;

  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](VectorType type) -> Type { return fixed(type, vscale); });
  // A scalable constant is always a splat.
  replacer.addReplacement([&](DenseElementsAttr value) -> Attribute {
    if (!isScalable(value.getType()))
      return value;
    return value.resizeSplat(fixed(cast<VectorType>(value.getType()), vscale));
  });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

} // namespace lanewise
