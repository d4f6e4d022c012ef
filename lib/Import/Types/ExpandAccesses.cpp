#include "Import/Types/ExpandAccesses.h"

#include "Analysis/View.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

class Expander {
public:
  Expander(Operation *op, VectorType element)
      : op(op), rewriter(op), loc(op->getLoc()), element(element) {}

  void run();

private:
  void load(Value base, ValueRange indices);
  void store(Value value, Value base, ValueRange indices);
  void expand(vector::TransferReadOp read);
  void expand(vector::TypeCastOp cast);
  void expand(memref::ReinterpretCastOp cast);
  void expand(memref::TransposeOp transpose);
  void expandRank();
  template <typename Op>
  void expandTransfer(Op transfer);
  template <typename Op>
  void expandSlice(Op slice);
  template <typename Op>
  void expandGroups(Op reshape, int64_t expandedRank);
  template <typename Op>
  SmallVector<Value> affineIndices(Op access);

  SmallVector<Value> withZeros(ValueRange indices);
  AffineMap withElementDims(AffineMap map) const;
  OpFoldResult timesElement(OpFoldResult count);
  Value poison() {
    return ub::PoisonOp::create(rewriter, loc, element.getElementType());
  }
  SmallVector<bool> allInBounds() const {
    return SmallVector<bool>(element.getRank(), true);
  }
  SmallVector<int64_t> withShape(ArrayRef<int64_t> sizes) const {
    return llvm::to_vector(
        llvm::concat<const int64_t>(sizes, element.getShape()));
  }

  Operation *op;
  IRRewriter rewriter;
  Location loc;
  VectorType element;
};

SmallVector<Value> Expander::withZeros(ValueRange indices) {
  SmallVector<Value> all(indices);
  all.append(element.getRank(),
             arith::ConstantIndexOp::create(rewriter, loc, 0));
  return all;
}

AffineMap Expander::withElementDims(AffineMap map) const {
  SmallVector<AffineExpr> results(map.getResults());
  unsigned dims = map.getNumDims();
  for (int64_t i = 0; i < element.getRank(); ++i)
    results.push_back(getAffineDimExpr(dims++, map.getContext()));
  return AffineMap::get(dims, 0, results, map.getContext());
}

OpFoldResult Expander::timesElement(OpFoldResult count) {
  int64_t factor = element.getNumElements();
  if (auto known = dyn_cast<Attribute>(count))
    return rewriter.getIndexAttr(cast<IntegerAttr>(known).getInt() * factor);
  return arith::MulIOp::create(
             rewriter, loc, cast<Value>(count),
             arith::ConstantIndexOp::create(rewriter, loc, factor))
      .getResult();
}

template <typename Op>
SmallVector<Value> Expander::affineIndices(Op access) {
  FactCache facts;
  IndexBuilder index(rewriter, loc, facts);
  return index.emitAll(
      index.of(access.getAffineMap(), access.getMapOperands()));
}

void Expander::load(Value base, ValueRange indices) {
  SmallVector<Value> all = withZeros(indices);
  rewriter.replaceOpWithNewOp<vector::TransferReadOp>(
      op, element, base, all, poison(), ArrayRef<bool>(allInBounds()));
}

void Expander::store(Value value, Value base, ValueRange indices) {
  rewriter.replaceOpWithNewOp<vector::TransferWriteOp>(
      op, value, base, withZeros(indices), ArrayRef<bool>(allInBounds()));
}

template <typename Op>
void Expander::expandTransfer(Op transfer) {
  SmallVector<bool> inBounds = transfer.getInBoundsValues();
  inBounds.append(allInBounds());
  transfer.getIndicesMutable().assign(withZeros(transfer.getIndices()));
  transfer.setPermutationMap(withElementDims(transfer.getPermutationMap()));
  transfer.setInBoundsAttr(rewriter.getBoolArrayAttr(inBounds));
}

/// The padding is a vector, which a scalar transfer cannot take: select it.
void Expander::expand(vector::TransferReadOp read) {
  Value padding = read.getPadding();
  read.getPaddingMutable().assign(poison());
  expandTransfer(read);
  if (!read.hasOutOfBoundsDim())
    return;

  VectorType type = read.getVectorType();
  FactCache facts;
  IndexBuilder index(rewriter, loc, facts);
  SmallVector<Value> inside;
  for (auto [i, expr] :
       llvm::enumerate(read.getPermutationMap().getResults())) {
    if (read.isDimInBounds(i) || !isa<AffineDimExpr>(expr)) {
      inside.push_back(
          arith::ConstantIndexOp::create(rewriter, loc, type.getDimSize(i)));
      continue;
    }
    unsigned dim = cast<AffineDimExpr>(expr).getPosition();
    inside.push_back(arith::SubIOp::create(
        rewriter, loc, index.emit(sizeOf(index, read.getBase(), dim)),
        read.getIndices()[dim]));
  }
  Value mask = vector::CreateMaskOp::create(
      rewriter, loc, type.clone(rewriter.getI1Type()), inside);
  Value fill = vector::BroadcastOp::create(rewriter, loc, type, padding);
  rewriter.setInsertionPointAfter(read);
  auto select = arith::SelectOp::create(rewriter, loc, mask, read, fill);
  rewriter.replaceAllUsesExcept(read, select, select);
}

void Expander::expand(vector::TypeCastOp cast) {
  Value same = cast.getMemref();
  if (same.getType() != cast.getType())
    same = memref::CastOp::create(rewriter, loc, cast.getType(), same);
  rewriter.replaceOp(cast, same);
}

void Expander::expand(memref::ReinterpretCastOp cast) {
  SmallVector<OpFoldResult> sizes = cast.getMixedSizes();
  auto strides = llvm::map_to_vector(
      cast.getMixedStrides(), [&](OpFoldResult s) { return timesElement(s); });
  MLIRContext *context = op->getContext();
  sizes.append(getAsIndexOpFoldResult(context, element.getShape()));
  strides.append(
      getAsIndexOpFoldResult(context, computeStrides(element.getShape())));
  rewriter.replaceOpWithNewOp<memref::ReinterpretCastOp>(
      cast, cast.getType(), cast.getSource(),
      timesElement(cast.getMixedOffsets().front()), sizes, strides);
}

void Expander::expand(memref::TransposeOp transpose) {
  transpose.setPermutation(withElementDims(transpose.getPermutation()));
}

void Expander::expandRank() {
  Value extra =
      arith::ConstantIndexOp::create(rewriter, loc, element.getRank());
  rewriter.setInsertionPointAfter(op);
  auto rank = arith::SubIOp::create(rewriter, loc, op->getResult(0), extra);
  rewriter.replaceAllUsesExcept(op->getResult(0), rank, rank);
}

template <typename Op>
void Expander::expandSlice(Op slice) {
  SmallVector<int64_t> offsets(slice.getStaticOffsets());
  SmallVector<int64_t> strides(slice.getStaticStrides());
  offsets.append(element.getRank(), 0);
  strides.append(element.getRank(), 1);
  slice.setStaticOffsets(offsets);
  slice.setStaticSizes(withShape(slice.getStaticSizes()));
  slice.setStaticStrides(strides);
}

template <typename Op>
void Expander::expandGroups(Op reshape, int64_t expandedRank) {
  auto groups = reshape.getReassociationIndices();
  // A reshape to or from rank 0 has no group yet for its unit dimensions.
  int64_t next = groups.empty() ? 0 : groups.back().back() + 1;
  for (int64_t dim = expandedRank - element.getRank(); dim < expandedRank;
       next = ++dim)
    groups.push_back(llvm::to_vector<2>(llvm::seq(next, dim + 1)));
  reshape.setReassociationAttr(
      getReassociationIndicesAttribute(rewriter, groups));
}

void Expander::run() {
  llvm::TypeSwitch<Operation *>(op)
      .Case<memref::LoadOp, vector::LoadOp, tensor::ExtractOp>(
          [&](auto read) { load(op->getOperand(0), read.getIndices()); })
      .Case<memref::StoreOp, vector::StoreOp, tensor::InsertOp>(
          [&](auto write) {
            store(op->getOperand(0), op->getOperand(1), write.getIndices());
          })
      .Case([&](affine::AffineLoadOp read) {
        load(read.getMemRef(), affineIndices(read));
      })
      .Case([&](affine::AffineStoreOp write) {
        store(write.getValue(), write.getMemRef(), affineIndices(write));
      })
      .Case([&](vector::TransferWriteOp write) { expandTransfer(write); })
      .Case<vector::TransferReadOp, vector::TypeCastOp,
            memref::ReinterpretCastOp, memref::TransposeOp>(
          [&](auto other) { expand(other); })
      .Case<memref::SubViewOp, tensor::ExtractSliceOp, tensor::InsertSliceOp,
            tensor::ParallelInsertSliceOp>(
          [&](auto slice) { expandSlice(slice); })
      .Case<memref::ExpandShapeOp, tensor::ExpandShapeOp>([&](auto reshape) {
        expandGroups(reshape, reshape.getResultType().getRank());
        reshape.setStaticOutputShape(withShape(reshape.getStaticOutputShape()));
      })
      .Case<memref::CollapseShapeOp, tensor::CollapseShapeOp>(
          [&](auto reshape) {
            expandGroups(reshape, reshape.getSrcType().getRank());
          })
      .Case<memref::RankOp, tensor::RankOp>([&](auto) { expandRank(); });
}

} // namespace

bool canExpandAccess(Operation *op, VectorType element) {
  if (auto transfer = dyn_cast<VectorTransferOpInterface>(op)) {
    VectorType type = transfer.getVectorType();
    return !isa<vector::MaskOp>(op->getParentOp()) &&
           type.getElementType() == element.getElementType() &&
           type.getShape().take_back(element.getRank()) == element.getShape();
  }
  return !isa<linalg::LinalgDialect>(op->getDialect()) &&
         !isa<memref::ReshapeOp, memref::ReallocOp, memref::PrefetchOp,
              memref::ExtractStridedMetadataOp, memref::DmaStartOp,
              tensor::FromElementsOp, tensor::SplatOp, tensor::GenerateOp,
              tensor::PadOp, tensor::ReshapeOp, tensor::GatherOp,
              tensor::ScatterOp, affine::AffineVectorLoadOp,
              affine::AffineVectorStoreOp, affine::AffinePrefetchOp,
              gpu::SubgroupMmaLoadMatrixOp, gpu::SubgroupMmaStoreMatrixOp,
              gpu::MemsetOp>(op);
}

void expandAccess(Operation *op, VectorType element) {
  Expander(op, element).run();
}

} // namespace lanewise
