// Ops on whole arrays that MLIR cannot bufferize, in terms of those that it
// can.

#include "Analysis/View.h"
#include "Import/Import.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

using Element = function_ref<Value(IndexBuilder &, Indices)>;

Indices sizesOf(IndexBuilder &index, Value array) {
  Indices sizes;
  for (int64_t dim = 0; dim < cast<ShapedType>(array.getType()).getRank();
       ++dim)
    sizes.push_back(sizeOf(index, array, dim));
  return sizes;
}

/// For the dynamic dimensions of `type`.
SmallVector<Value> dynamicSizes(IndexBuilder &index, ShapedType type,
                                ArrayRef<Index> sizes) {
  SmallVector<Value> dynamic;
  for (auto [declared, size] : llvm::zip_equal(type.getShape(), sizes))
    if (ShapedType::isDynamic(declared))
      dynamic.push_back(index.emit(size));
  return dynamic;
}

/// A tensor of the type of the result of `op`, whose elements `element` gives.
Value generate(IndexBuilder &index, Operation *op, ArrayRef<Index> sizes,
               Element element) {
  auto type = cast<RankedTensorType>(op->getResultTypes()[0]);
  return tensor::GenerateOp::create(
      index.builder, index.loc, type, dynamicSizes(index, type, sizes),
      [&](OpBuilder &builder, Location loc, ValueRange coords) {
        IndexBuilder inner(builder, loc, index.factCache);
        tensor::YieldOp::create(builder, loc, element(inner, inner.of(coords)));
      });
}

Value extract(IndexBuilder &index, Value tensor, ArrayRef<Index> coords) {
  return tensor::ExtractOp::create(index.builder, index.loc, tensor,
                                   index.emitAll(coords));
}

/// A gather or scatter, between an array and a batch of its slices.
struct Slices {
  TypedValue<RankedTensorType> array, indices;
  ArrayRef<int64_t> indexedDims;
  int64_t rank;

  int64_t batchRank() const { return indices.getType().getRank() - 1; }
  bool keepsUnitDims() const {
    return rank == batchRank() + array.getType().getRank();
  }

  Indices sizes(IndexBuilder &index) const {
    Indices all = sizesOf(index, indices);
    all.pop_back();
    for (auto [dim, size] : llvm::enumerate(sizesOf(index, array)))
      if (!llvm::is_contained(indexedDims, dim))
        all.push_back(size);
      else if (keepsUnitDims())
        all.push_back(1);
    return all;
  }

  /// Where an element of the batch lies in the array.
  Indices locate(IndexBuilder &index, ArrayRef<Index> coords) const {
    Indices entry(coords.take_front(batchRank())), place;
    entry.push_back(0);
    const Index *next = coords.begin() + batchRank();
    for (int64_t dim = 0; dim < array.getType().getRank(); ++dim) {
      if (!llvm::is_contained(indexedDims, dim)) {
        place.push_back(*next++);
        continue;
      }
      place.push_back(index.of(OpFoldResult(extract(index, indices, entry))));
      entry.back() += 1;
      next += keepsUnitDims();
    }
    return place;
  }
};

Value lower(IndexBuilder &index, tensor::GatherOp op) {
  Slices slices = {op.getSource(), op.getIndices(), op.getGatherDims(),
                   op.getResultType().getRank()};
  return generate(index, op, slices.sizes(index),
                  [&](IndexBuilder &inner, const Indices &coords) {
                    return extract(inner, slices.array,
                                   slices.locate(inner, coords));
                  });
}

/// Its indices are unique, so all elements are stored at once.
Value lower(IndexBuilder &index, tensor::ScatterOp op) {
  OpBuilder &builder = index.builder;
  RankedTensorType type = op.getResultType();
  Slices slices = {op.getDest(), op.getIndices(), op.getScatterDims(),
                   op.getSourceType().getRank()};
  Value buffer = memref::AllocOp::create(
      builder, index.loc,
      MemRefType::get(type.getShape(), type.getElementType()),
      dynamicSizes(index, type, sizesOf(index, op.getDest())));
  bufferization::MaterializeInDestinationOp::create(
      builder, index.loc, Type(), op.getDest(), buffer, /*restrict=*/false,
      /*writable=*/true);
  Indices sizes = sizesOf(index, op.getSource());
  Index count = 1;
  for (const Index &size : sizes)
    count = index.mul(count, size);
  auto loop = scf::ForallOp::create(builder, index.loc, index.fold(count),
                                    ValueRange(), std::nullopt);
  builder.setInsertionPointToStart(loop.getBody());
  Indices coords = index.delinearize(Index(loop.getInductionVar(0)), sizes);
  Value element = extract(index, op.getSource(), coords);
  memref::StoreOp::create(builder, index.loc, element, buffer,
                          index.emitAll(slices.locate(index, coords)));
  builder.setInsertionPoint(op);
  return bufferization::ToTensorOp::create(builder, index.loc, type, buffer,
                                           /*restrict=*/true,
                                           /*writable=*/true);
}

Value lower(IndexBuilder &index, linalg::PackOp op) {
  Indices packed = sizesOf(index, op.getDest());
  Indices sizes = sizesOf(index, op.getSource());
  size_t rank = sizes.size();
  return generate(index, op, packed, [&](IndexBuilder &inner, Indices coords) {
    Indices place(ArrayRef(coords).take_front(rank));
    if (!op.getOuterDimsPerm().empty())
      applyPermutationToVector(place,
                               invertPermutationVector(op.getOuterDimsPerm()));
    Predicate inside;
    for (auto [i, dim] : llvm::enumerate(op.getInnerDimsPos())) {
      place[dim] = inner.mul(place[dim], packed[rank + i]) + coords[rank + i];
      if (!op.getPaddingValue())
        continue;
      inside = inner.both(inside, inner.less(place[dim], sizes[dim]));
      place[dim] = inner.min(place[dim], sizes[dim] - 1);
    }
    Value element = extract(inner, op.getSource(), place);
    if (inside.isTrue())
      return element;
    return Value(arith::SelectOp::create(inner.builder, inner.loc,
                                         inner.emit(inside), element,
                                         op.getPaddingValue()));
  });
}

Value lower(IndexBuilder &index, linalg::UnPackOp op) {
  Indices packed = sizesOf(index, op.getSource());
  return generate(index, op, sizesOf(index, op.getDest()),
                  [&](IndexBuilder &inner, Indices place) {
                    Indices inTile;
                    for (auto [i, dim] :
                         llvm::enumerate(op.getInnerDimsPos())) {
                      const Index &tile = packed[place.size() + i];
                      inTile.push_back(inner.mod(place[dim], tile));
                      place[dim] = inner.floorDiv(place[dim], tile);
                    }
                    if (!op.getOuterDimsPerm().empty())
                      applyPermutationToVector(place, op.getOuterDimsPerm());
                    place.append(inTile);
                    return extract(inner, op.getSource(), place);
                  });
}

/// Null for a scalar or a vector. Any sizes will do for the others.
Value lower(IndexBuilder &index, ub::PoisonOp op) {
  if (!isa<RankedTensorType, MemRefType>(op.getType()))
    return {};
  auto type = cast<ShapedType>(op.getType());
  SmallVector<Value> sizes = dynamicSizes(index, type, Indices(type.getRank()));
  if (isa<RankedTensorType>(type))
    return tensor::EmptyOp::create(index.builder, index.loc, type, sizes);
  Value room = memref::AllocOp::create(
      index.builder, index.loc,
      MemRefType::get(type.getShape(), type.getElementType()), sizes);
  return viewAs(index, cast<MemRefType>(type), room, resolveView(index, room));
}

/// Null unless the array was cast from a ranked one.
Value rankOf(IndexBuilder &index, Value array) {
  while (isa_and_nonnull<tensor::CastOp, memref::CastOp>(array.getDefiningOp()))
    array = array.getDefiningOp()->getOperand(0);
  auto type = cast<ShapedType>(array.getType());
  return type.hasRank() ? index.emit(Index(type.getRank())) : Value();
}

bool hasStaticShapes(Operation *op) {
  return llvm::all_of(op->getOperandTypes(), [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return !shaped || shaped.hasStaticShape();
  });
}

/// MLIR's own decompositions, into ops that can be fused and vectorized.
LogicalResult decomposeStatic(RewriterBase &rewriter, Operation *op) {
  using namespace linalg;
  if (!hasStaticShapes(op))
    return failure();
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](PackOp pack) {
        return lowerPack(rewriter, pack,
                         /*lowerPadLikeWithInsertSlice=*/false);
      })
      .Case([&](UnPackOp unpack) {
        return lowerUnPack(rewriter, unpack,
                           /*lowerUnpadLikeWithExtractSlice=*/false);
      })
      .Case([&](WinogradFilterTransformOp transform) {
        return decomposeWinogradFilterTransformOp(rewriter, transform);
      })
      .Case([&](WinogradInputTransformOp transform) {
        return decomposeWinogradInputTransformOp(rewriter, transform);
      })
      .Case([&](WinogradOutputTransformOp transform) {
        return decomposeWinogradOutputTransformOp(rewriter, transform);
      })
      .Default(failure());
}

} // namespace

void lowerArrayOp(RewriterBase &rewriter, Operation *op) {
  if (succeeded(decomposeStatic(rewriter, op)))
    return;
  FactCache facts;
  IndexBuilder index(rewriter, op->getLoc(), facts);
  Value result =
      TypeSwitch<Operation *, Value>(op)
          .Case<tensor::GatherOp, tensor::ScatterOp, linalg::PackOp,
                linalg::UnPackOp, ub::PoisonOp>(
              [&](auto typed) { return lower(index, typed); })
          .Case([&](tensor::BitcastOp bitcast) {
            Value from = bitcast.getSource();
            Type type = bitcast.getType();
            Value bits =
                arith::BitcastOp::create(rewriter, index.loc,
                                         cast<ShapedType>(from.getType())
                                             .clone(getElementTypeOrSelf(type)),
                                         from);
            return rewriter.createOrFold<tensor::CastOp>(index.loc, type, bits);
          })
          .Case<tensor::RankOp, memref::RankOp>(
              [&](auto) { return rankOf(index, op->getOperand(0)); })
          .Default(Value());
  if (result)
    rewriter.replaceOp(op, result);
}

} // namespace lanewise
