#include "Vectors/Decompose.h"

#include "Vectors/Rearrangement.h"
#include "Vectors/Reduction.h"
#include "Vectors/TransferOrder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using vector::CombiningKind;

namespace lanewise {
namespace {

Value zeros(OpBuilder &builder, Location loc, Type type) {
  return arith::ConstantOp::create(builder, loc, builder.getZeroAttr(type));
}

/// A transfer with its broadcast dimensions left out and the rest in memory's
/// order, which is also the order of its mask.
struct PlainTransfer {
  explicit PlainTransfer(VectorTransferOpInterface op) {
    AffineMap original = op.getPermutationMap();
    llvm::append_range(dims, memoryOrder(original));
    map = original.getSubMap(SmallVector<unsigned>(dims.begin(), dims.end()));
    inBounds =
        Builder(op->getContext())
            .getBoolArrayAttr(pick<bool>(op.getInBoundsValues(), dims, true));
    type =
        VectorType::get(pick<int64_t>(op.getVectorType().getShape(), dims, 1),
                        op.getVectorType().getElementType());
  }
  Value mask(OpBuilder &builder, Value original) const {
    return original ? reshape(builder, original, type.getShape()) : original;
  }

  /// The original vector dimension of each plain one.
  DimMap dims;
  AffineMap map;
  ArrayAttr inBounds;
  VectorType type;
};

void rewrite(RewriterBase &rewriter, vector::MaskOp op) {
  applyMask(rewriter, op);
}

void rewrite(RewriterBase &rewriter, vector::TransferReadOp op) {
  PlainTransfer plain(op);
  if (plain.map == op.getPermutationMap())
    return;
  Value read = vector::TransferReadOp::create(
      rewriter, op.getLoc(), plain.type, op.getBase(), op.getIndices(),
      plain.map, op.getPadding(), plain.mask(rewriter, op.getMask()),
      plain.inBounds);
  rewriter.replaceOp(op, spread(rewriter, read, plain.dims, shapeOf(op)));
}

void rewrite(RewriterBase &rewriter, vector::TransferWriteOp op) {
  PlainTransfer plain(op);
  op.getValueToStoreMutable().assign(
      transposed(rewriter, op.getValueToStore(),
                 Shape(plain.dims.begin(), plain.dims.end())));
  op.setPermutationMap(plain.map);
  op.setInBoundsAttr(plain.inBounds);
}

/// For each element, how many before it are set.
Value ranksIn(OpBuilder &builder, Value mask) {
  Location loc = mask.getLoc();
  Type word = builder.getI32Type();
  Value flat = reshape(builder, mask, numElements(mask));
  Value ones =
      arith::ExtUIOp::create(builder, loc, withElement(flat, word), flat);
  auto scan = vector::ScanOp::create(
      builder, loc, CombiningKind::ADD, ones,
      zeros(builder, loc, VectorType::get({}, word)), 0, /*inclusive=*/false);
  return reshape(builder, scan.getDest(), shapeOf(mask));
}

void rewrite(RewriterBase &rewriter, vector::ExpandLoadOp op) {
  rewriter.replaceOpWithNewOp<vector::GatherOp>(
      op, op.getVectorType(), op.getBase(), op.getIndices(),
      ranksIn(rewriter, op.getMask()), op.getMask(), op.getPassThru());
}

void rewrite(RewriterBase &rewriter, vector::CompressStoreOp op) {
  rewriter.replaceOpWithNewOp<vector::ScatterOp>(
      op, Type(), op.getBase(), op.getIndices(),
      ranksIn(rewriter, op.getMask()), op.getMask(), op.getValueToStore());
}

void rewrite(RewriterBase &rewriter, vector::BitCastOp op) {
  rewriter.replaceOp(
      op, expandBitcast(rewriter, op.getSource(), op.getResultVectorType()));
}

void rewrite(RewriterBase &rewriter, vector::OuterProductOp op) {
  Value left = spread(rewriter, op.getLhs(), {0}, shapeOf(op));
  Value right = vector::BroadcastOp::create(rewriter, op.getLoc(), op.getType(),
                                            op.getRhs());
  rewriter.replaceOp(op,
                     Reduction{.kind = op.getKind()}.accumulate(
                         rewriter, op.getLoc(), {left, right}, op.getAcc()));
}

void rewrite(RewriterBase &rewriter, vector::ReductionOp op) {
  Value start = op.getAcc() ? Value(op.getAcc())
                            : emitIdentity(rewriter, op.getLoc(), op.getKind(),
                                           op.getType());
  Value source = reshape(rewriter, op.getVector(), numElements(op.getVector()));
  rewriter.replaceOpWithNewOp<vector::MultiDimReductionOp>(
      op, op.getKind(), source, start, ArrayRef<int64_t>{0});
}

void rewrite(RewriterBase &rewriter, vector::ScanOp op) {
  Value last = op.getAccumulatedValue();
  if (last.use_empty())
    return;
  rewriter.setInsertionPointAfter(op);
  Shape sizes(shapeOf(op.getDest())), offsets(sizes.size());
  offsets[op.getReductionDim()] =
      std::exchange(sizes[op.getReductionDim()], 1) - 1;
  Value slice = vector::ExtractStridedSliceOp::create(
      rewriter, op.getLoc(), op.getDest(), offsets, sizes,
      Shape(sizes.size(), 1));
  last.replaceAllUsesWith(reshape(rewriter, slice, shapeOf(last)));
}

/// Transposes before any widening, so that matrices can load the narrow form.
Value transposeFactor(OpBuilder &builder, Value factor) {
  Value narrow = beforeWidening(factor);
  Value turned = transposed(builder, narrow, {1, 0});
  return narrow == factor ? turned
                          : widenLike(builder, factor.getDefiningOp(), turned);
}

void rewrite(RewriterBase &rewriter, vector::ContractionOp op) {
  for (unsigned i : {0, 1})
    op->setOperand(i, widen(rewriter, op->getOperand(i),
                            getElementTypeOrSelf(op.getAcc())));
  std::optional<Reduction> product = Reduction::of(op);
  if (!product || product->space.size() != 3 ||
      product->accumulator.dims.size() != 2)
    return;
  int m = product->accumulator.dims[0], n = product->accumulator.dims[1];
  int k = 3 - m - n;
  auto &factors = product->factors;
  if (!llvm::is_contained(factors[0].dims, m))
    std::swap(factors[0], factors[1]);
  DimMap wanted[] = {{m, k}, {k, n}};
  for (auto [factor, dims] : llvm::zip_equal(factors, wanted))
    if (!std::ranges::is_permutation(factor.dims, dims))
      return;
  for (auto [i, factor, dims] : llvm::enumerate(factors, wanted))
    op->setOperand(i, factor.dims == dims
                          ? factor.value
                          : transposeFactor(rewriter, factor.value));
  auto map = [&](unsigned a, unsigned b) {
    return AffineMap::getMultiDimMapWithTargets(3, {a, b}, op.getContext());
  };
  op.setIndexingMapsAttr(
      rewriter.getAffineMapArrayAttr({map(0, 2), map(2, 1), map(0, 1)}));
  ArrayAttr kinds = op.getIteratorTypes();
  op.setIteratorTypesAttr(
      rewriter.getArrayAttr({kinds[m], kinds[n], kinds[k]}));
}

/// Prints the same text, one scalar at a time.
void printElements(OpBuilder &builder, Location loc, ArrayRef<int64_t> shape,
                   ValueRange &elements) {
  using vector::PrintPunctuation;
  if (shape.empty()) {
    vector::PrintOp::create(builder, loc, elements.front(),
                            PrintPunctuation::NoPunctuation);
    elements = elements.drop_front();
    return;
  }
  for (int64_t i = 0; i < shape.front(); ++i) {
    vector::PrintOp::create(builder, loc,
                            i == 0 ? PrintPunctuation::Open
                                   : PrintPunctuation::Comma);
    printElements(builder, loc, shape.drop_front(), elements);
  }
  vector::PrintOp::create(builder, loc, PrintPunctuation::Close);
}

void rewrite(RewriterBase &rewriter, vector::PrintOp op) {
  if (!op.getSource() || !isa<VectorType>(op.getSource().getType()))
    return;
  Shape shape(shapeOf(op.getSource()));
  if (shape.empty())
    shape = {1};
  ValueRange elements =
      vector::ToElementsOp::create(rewriter, op.getLoc(), op.getSource())
          .getElements();
  printElements(rewriter, op.getLoc(), shape, elements);
  vector::PrintOp::create(rewriter, op.getLoc(), op.getPunctuation());
  // As text, a bare `vector.print` would take the next op's result as its
  // operand.
  vector::PrintOp::create(rewriter, op.getLoc(),
                          vector::PrintPunctuation::NoPunctuation);
  rewriter.eraseOp(op);
}

void rewrite(RewriterBase &rewriter, scf::IndexSwitchOp op) {
  Location loc = op.getLoc();
  // Each case nests in the `else` of the one before.
  Region *rest = &op.getDefaultRegion();
  for (auto [value, region] :
       llvm::reverse(llvm::zip_equal(op.getCases(), op.getCaseRegions()))) {
    Region otherwise;
    otherwise.takeBody(*rest);
    rewriter.createBlock(rest);
    Value taken = arith::CmpIOp::create(
        rewriter, loc, arith::CmpIPredicate::eq, op.getArg(),
        arith::ConstantIndexOp::create(rewriter, loc, value));
    auto branch =
        scf::IfOp::create(rewriter, loc, op.getResultTypes(), taken,
                          /*addThenBlock=*/false, /*addElseBlock=*/false);
    branch.getThenRegion().takeBody(region);
    branch.getElseRegion().takeBody(otherwise);
    scf::YieldOp::create(rewriter, loc, branch.getResults());
  }
  Operation *yield = rest->front().getTerminator();
  rewriter.inlineBlockBefore(&rest->front(), op);
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
}

template <typename... Ops>
void rewriteAll(Operation *root) {
  IRRewriter rewriter(root->getContext());
  root->walk([&](Operation *op) {
    TypeSwitch<Operation *>(op).Case<Ops...>([&](auto typed) {
      rewriter.setInsertionPoint(op);
      rewrite(rewriter, typed);
    });
  });
}

} // namespace

Type withElement(Value value, Type element) {
  auto type = dyn_cast<VectorType>(value.getType());
  return type ? Type(type.clone(element)) : element;
}

Value reshape(OpBuilder &builder, Value value, ArrayRef<int64_t> shape) {
  if (shapeOf(value) == shape)
    return value;
  return vector::ShapeCastOp::create(
      builder, value.getLoc(),
      VectorType::get(shape, getElementTypeOrSelf(value)), value);
}

Value spread(OpBuilder &builder, Value value, ArrayRef<int> dims,
             ArrayRef<int64_t> shape) {
  return spread(builder, value, Shape(dims.begin(), dims.end()),
                VectorType::get(shape, getElementTypeOrSelf(value)));
}

Value widen(OpBuilder &builder, Value value, Type element) {
  Type from = getElementTypeOrSelf(value), to = withElement(value, element);
  Location loc = value.getLoc();
  if (from == element)
    return value;
  if (from.isIndex() || element.isIndex())
    return arith::IndexCastOp::create(builder, loc, to, value);
  if (from.isInteger() != element.isInteger())
    return from.isInteger()
               ? Value(arith::SIToFPOp::create(builder, loc, to, value))
               : arith::FPToSIOp::create(builder, loc, to, value);
  if (from.getIntOrFloatBitWidth() == element.getIntOrFloatBitWidth())
    return widen(builder, widen(builder, value, builder.getF32Type()), element);
  bool wider = element.getIntOrFloatBitWidth() > from.getIntOrFloatBitWidth();
  if (from.isInteger())
    return wider ? Value(arith::ExtSIOp::create(builder, loc, to, value))
                 : arith::TruncIOp::create(builder, loc, to, value);
  return wider ? Value(arith::ExtFOp::create(builder, loc, to, value))
               : arith::TruncFOp::create(builder, loc, to, value);
}

void decomposeVectors(Operation *root) {
  rewriteAll<vector::MaskOp, scf::IndexSwitchOp>(root);
  rewriteAll<vector::TransferReadOp, vector::TransferWriteOp,
             vector::ExpandLoadOp, vector::CompressStoreOp, vector::BitCastOp,
             vector::OuterProductOp, vector::ReductionOp, vector::ScanOp,
             vector::ContractionOp, vector::PrintOp>(root);
}

} // namespace lanewise
