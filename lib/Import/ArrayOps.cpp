// Ops on whole arrays in terms of a few: `linalg` ops with indexing maps,
// slices, and reshapes that only merge or only split dimensions.

#include "Analysis/View.h"
#include "Import/Checks.h"
#include "Import/Import.h"
#include "Import/Tensors.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

/// What a region gives for the element at `coords`.
Value evaluateAt(IndexBuilder &index, Region &region, ArrayRef<Index> coords) {
  IRMapping values;
  values.map(region.getArguments(), index.emitAll(coords));
  for (Operation &op : region.front().without_terminator())
    index.builder.clone(op, values);
  return values.lookupOrDefault(region.front().getTerminator()->getOperand(0));
}

/// A gather or scatter, between an array and a batch of its slices.
struct Slices {
  Operation *op;
  TypedValue<RankedTensorType> array, indices;
  ArrayRef<int64_t> indexedDims;
  int64_t rank;
  bool checks;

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
      Index at = index.of(OpFoldResult(extract(index, indices, entry)));
      place.push_back(
          checks ? checkedIndex(index, op, at, sizeOf(index, array, dim)) : at);
      entry.back() += 1;
      next += keepsUnitDims();
    }
    return place;
  }
};

Value lower(IndexBuilder &index, tensor::GatherOp op, bool checks) {
  Slices slices = {op,
                   op.getSource(),
                   op.getIndices(),
                   op.getGatherDims(),
                   op.getResultType().getRank(),
                   checks};
  return generate(index, op, slices.sizes(index),
                  [&](IndexBuilder &inner, const Indices &coords) {
                    return extract(inner, slices.array,
                                   slices.locate(inner, coords));
                  });
}

/// Its indices are unique, so all elements are stored at once.
Value lower(IndexBuilder &index, tensor::ScatterOp op, bool checks) {
  OpBuilder &builder = index.builder;
  Slices slices = {op,
                   op.getDest(),
                   op.getIndices(),
                   op.getScatterDims(),
                   op.getSourceType().getRank(),
                   checks};
  RankedTensorType type = op.getResultType();
  Value buffer = bufferization::ToBufferOp::create(
      builder, index.loc,
      MemRefType::get(type.getShape(), type.getElementType()), op.getDest());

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
  return bufferization::ToTensorOp::create(builder, index.loc, type, buffer);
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
      if (op.getPaddingValue())
        inside = inner.both(inside, inner.less(place[dim], sizes[dim]));
    }
    return extractOr(inner, op.getSource(), place, inside,
                     [&] { return op.getPaddingValue(); });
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

/// A negative amount crops.
Value lower(IndexBuilder &index, tensor::PadOp op) {
  Indices inner = sizesOf(index, op.getSource()), sizes, before, after;
  for (auto [size, low, high] :
       llvm::zip_equal(inner, op.getMixedLowPad(), op.getMixedHighPad())) {
    before.push_back(index.of(low));
    after.push_back(index.of(high));
    sizes.push_back(before.back() + size + after.back());
  }
  return generate(index, op, sizes, [&](IndexBuilder &, const Indices &coords) {
    Indices place;
    Predicate inside;
    for (auto [at, low, size, high] :
         llvm::zip_equal(coords, before, inner, after)) {
      place.push_back(at - low);
      if (index.facts(low).max > 0)
        inside = index.both(inside, index.less(-1, place.back()));
      if (index.facts(high).max > 0)
        inside = index.both(inside, index.less(place.back(), size));
    }
    return extractOr(index, op.getSource(), place, inside,
                     [&] { return evaluateAt(index, op.getRegion(), coords); });
  });
}

Value lower(IndexBuilder &index, tensor::ConcatOp op) {
  uint64_t along = op.getDim();
  Indices sizes = sizesOf(index, op.getInputs().front());
  for (Value part : op.getInputs().drop_front())
    sizes[along] += sizeOf(index, part, along);
  Value whole = empty(index, op.getType(), sizes);
  SmallVector<OpFoldResult> offsets(sizes.size(), index.fold(0));
  SmallVector<OpFoldResult> strides(sizes.size(), index.fold(1));
  Index offset = 0;
  for (Value part : op.getInputs()) {
    Indices own = sizesOf(index, part);
    if (own[along].is(0))
      continue;
    offsets[along] = index.fold(offset);
    whole = tensor::InsertSliceOp::create(
        index.builder, index.loc, part, whole, offsets,
        mixedSizes(index, cast<ShapedType>(part.getType()), own), strides);
    offset += own[along];
  }
  return whole;
}

/// Merges all dimensions, and splits them anew.
Value lower(IndexBuilder &index, tensor::ReshapeOp op) {
  auto from = dyn_cast<RankedTensorType>(op.getSource().getType());
  auto to = dyn_cast<RankedTensorType>(op.getType());
  if (!from || !to)
    return {};
  auto allInOne = [](int64_t rank) {
    return ReassociationIndices(llvm::to_vector(llvm::seq(rank)));
  };
  Indices sizes = asIndices(to.getShape());
  for (int64_t dim = 0; dim < to.getRank(); ++dim)
    if (to.isDynamicDim(dim))
      sizes[dim] =
          index.of(OpFoldResult(extract(index, op.getShape(), Index(dim))));

  OpBuilder &builder = index.builder;
  Value row = op.getSource();
  if (from.getRank() == 0)
    row = tensor::ExpandShapeOp::create(builder, index.loc, from.clone({1}),
                                        row, ArrayRef<ReassociationIndices>());
  else if (from.getRank() > 1)
    row = tensor::CollapseShapeOp::create(builder, index.loc, row,
                                          allInOne(from.getRank()));
  row = castTo(index,
               to.clone({to.hasStaticShape() ? to.getNumElements()
                                             : ShapedType::kDynamic}),
               row);
  if (to.getRank() == 0)
    return tensor::CollapseShapeOp::create(builder, index.loc, row,
                                           ArrayRef<ReassociationIndices>());
  if (to.getRank() == 1)
    return row;
  return tensor::ExpandShapeOp::create(builder, index.loc, to, row,
                                       allInOne(to.getRank()),
                                       mixedSizes(index, to, sizes));
}

/// In `f32` at least.
Value softmax(IndexBuilder &index, Value input, int64_t along) {
  OpBuilder &builder = index.builder;
  Location loc = index.loc;
  auto type = cast<RankedTensorType>(input.getType());
  auto narrow = cast<FloatType>(type.getElementType());
  FloatType wide = narrow.getWidth() < 32 ? builder.getF32Type() : narrow;
  Indices sizes = sizesOf(index, input), rowSizes = sizes;
  rowSizes.erase(rowSizes.begin() + along);
  RankedTensorType rowType =
      RankedTensorType::Builder(type.clone(wide)).dropDim(along);

  auto step = [&](ValueRange inputs, Value output,
                  function_ref<Value(Value, Value)> combine) {
    return generic(
               index, inputs, output, type.getRank(),
               [&](ValueRange each) -> SmallVector<Value> {
                 Value first = each[0];
                 if (first.getType() != wide)
                   first = arith::ExtFOp::create(builder, loc, wide, first);
                 return {combine(first, each[1])};
               },
               along)
        .front();
  };
  auto rows = [&](double start) {
    return fill(index,
                arith::ConstantOp::create(builder, loc,
                                          builder.getFloatAttr(wide, start)),
                empty(index, rowType, rowSizes));
  };
  Value maxima = step(input, rows(-INFINITY), [&](Value x, Value most) {
    return arith::MaxNumFOp::create(builder, loc, x, most);
  });
  Value powers = step(
      {input, maxima}, empty(index, type.clone(wide), sizes),
      [&](Value x, Value most) {
        return math::ExpOp::create(
            builder, loc, Value(arith::SubFOp::create(builder, loc, x, most)));
      });
  Value totals = step(powers, rows(0), [&](Value x, Value total) {
    return arith::AddFOp::create(builder, loc, x, total);
  });
  return step({powers, totals}, empty(index, type, sizes),
              [&](Value x, Value total) -> Value {
                Value share = arith::DivFOp::create(builder, loc, x, total);
                return narrow == wide ? share
                                      : arith::TruncFOp::create(builder, loc,
                                                                narrow, share);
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

/// A splat is an expression, which fusion takes into its readers.
Value lower(IndexBuilder &index, arith::ConstantOp op) {
  auto values = dyn_cast<DenseElementsAttr>(op.getValue());
  if (!isa<RankedTensorType>(op.getType()) || !values || !values.isSplat())
    return {};
  return fill(
      index,
      arith::ConstantOp::create(index.builder, index.loc,
                                values.getSplatValue<TypedAttr>()),
      empty(index, resultType(op), asIndices(resultType(op).getShape())));
}

/// Empty unless `op` applies to each element of some tensors.
SmallVector<Value> lowerElementwise(IndexBuilder &index, Operation *op) {
  if (!OpTrait::hasElementwiseMappableTraits(op) ||
      !isa<RankedTensorType>(op->getResultTypes()[0]))
    return {};
  OpBuilder &builder = index.builder;
  // This picks a whole tensor, with its sizes.
  if (auto select = dyn_cast<arith::SelectOp>(op);
      select && select.getCondition().getType().isInteger(1)) {
    auto give = [](Value tensor) {
      return [=](OpBuilder &inner, Location loc) {
        scf::YieldOp::create(inner, loc, tensor);
      };
    };
    return scf::IfOp::create(builder, index.loc, select.getCondition(),
                             give(select.getTrueValue()),
                             give(select.getFalseValue()))
        .getResults();
  }
  Indices sizes = sizesOf(index, op->getOperand(0));
  auto outputs = llvm::map_to_vector(op->getResultTypes(), [&](Type type) {
    return empty(index, cast<RankedTensorType>(type), sizes);
  });
  return generic(index, op->getOperands(), outputs, std::ssize(sizes),
                 [&](ValueRange elements) -> SmallVector<Value> {
                   Operation *scalar = builder.clone(*op);
                   scalar->setOperands(elements.drop_back(outputs.size()));
                   for (Value result : scalar->getResults())
                     result.setType(getElementTypeOrSelf(result));
                   return scalar->getResults();
                 });
}

Value lowerOthers(IndexBuilder &index, Operation *op, bool checks) {
  OpBuilder &builder = index.builder;
  auto emptyWith = [&](ValueRange sizes) -> Value {
    return tensor::EmptyOp::create(builder, index.loc, resultType(op), sizes);
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case<tensor::GatherOp, tensor::ScatterOp>(
          [&](auto typed) { return lower(index, typed, checks); })
      .Case<linalg::PackOp, linalg::UnPackOp, tensor::PadOp, tensor::ConcatOp,
            tensor::ReshapeOp, ub::PoisonOp, arith::ConstantOp>(
          [&](auto typed) { return lower(index, typed); })
      .Case([&](tensor::GenerateOp generator) {
        Indices sizes = asIndices(resultType(op).getShape());
        for (auto next = op->operand_begin(); Index &size : sizes)
          if (size.is(ShapedType::kDynamic))
            size = index.of(OpFoldResult(*next++));
        return generate(index, op, sizes,
                        [&](IndexBuilder &, const Indices &coords) {
                          return evaluateAt(index, generator.getBody(), coords);
                        });
      })
      .Case([&](tensor::SplatOp splat) {
        return fill(index, splat.getInput(),
                    emptyWith(splat.getDynamicSizes()));
      })
      .Case([&](bufferization::AllocTensorOp alloc) {
        return alloc.getCopy() ? Value(alloc.getCopy())
                               : emptyWith(alloc.getDynamicSizes());
      })
      .Case([&](tensor::BitcastOp bitcast) -> Value {
        Value from = bitcast.getSource();
        auto type = dyn_cast<RankedTensorType>(from.getType());
        if (!type)
          return {};
        auto bits = arith::BitcastOp::create(
            builder, index.loc,
            type.clone(getElementTypeOrSelf(bitcast.getType())), from);
        Value result = lowerElementwise(index, bits).front();
        bits.erase();
        return castTo(index, bitcast.getType(), result);
      })
      .Case<tensor::RankOp, memref::RankOp>([&](auto) {
        auto type = cast<ShapedType>(withoutCasts(op->getOperand(0)).getType());
        return type.hasRank() ? index.emit(Index(type.getRank())) : Value();
      })
      .Default(Value());
}

void lowerSoftmax(RewriterBase &rewriter, IndexBuilder &index,
                  linalg::SoftmaxOp op) {
  Value input = op.getInput();
  if (isa<MemRefType>(input.getType()))
    input = bufferization::ToTensorOp::create(
        rewriter, index.loc,
        memref::getTensorTypeFromMemRefType(input.getType()), input);
  Value result = softmax(index, input, static_cast<int64_t>(op.getDimension()));
  if (op->getNumResults() > 0)
    return rewriter.replaceOp(op, castTo(index, resultType(op), result));
  rewriter.replaceOpWithNewOp<bufferization::MaterializeInDestinationOp>(
      op, Type(), result, op.getOutput(), /*restrict=*/false,
      /*writable=*/true);
}

} // namespace

void lowerArrayOp(RewriterBase &rewriter, Operation *op, bool checks) {
  FactCache facts;
  IndexBuilder index(rewriter, op->getLoc(), facts);
  if (auto typed = dyn_cast<linalg::SoftmaxOp>(op))
    return lowerSoftmax(rewriter, index, typed);
  if (SmallVector<Value> results = lowerElementwise(index, op);
      !results.empty())
    return rewriter.replaceOp(op, results);
  if (Value result = lowerOthers(index, op, checks))
    rewriter.replaceOp(op, result);
}

} // namespace lanewise
