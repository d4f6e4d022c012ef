#include "Analysis/View.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

Indices indicesOf(IndexBuilder &index, ArrayRef<OpFoldResult> values) {
  return llvm::map_to_vector<4>(
      values, [&](OpFoldResult value) { return index.of(value); });
}

Indices shapeWith(IndexBuilder &index, ShapedType type, ValueRange dynamic) {
  Indices sizes;
  for (auto next = dynamic.begin(); int64_t size : type.getShape())
    sizes.push_back(
        ShapedType::isDynamic(size) ? index.of(OpFoldResult(*next++)) : size);
  return sizes;
}

View rootView(IndexBuilder &index, Value root) {
  auto type = cast<MemRefType>(root.getType());
  View view{.root = root};
  if (isa_and_nonnull<memref::AllocOp, memref::AllocaOp>(
          root.getDefiningOp())) {
    view.sizes = shapeWith(index, type, root.getDefiningOp()->getOperands());
  } else {
    for (auto [dim, size] : llvm::enumerate(type.getShape()))
      view.sizes.push_back(ShapedType::isDynamic(size)
                               ? Index(memref::DimOp::create(
                                     index.builder, index.loc, root, dim))
                               : size);
  }
  if (type.getLayout().isIdentity() || !type.isStrided()) {
    view.strides = rowMajorStrides(index, view.sizes);
    return view;
  }
  auto [strides, offset] = type.getStridesAndOffset();
  if (ShapedType::isStatic(offset) && ShapedType::isStaticShape(strides)) {
    view.offset = offset;
    view.strides = asIndices(strides);
    return view;
  }
  auto metadata =
      memref::ExtractStridedMetadataOp::create(index.builder, index.loc, root);
  view.offset = index.of(metadata.getConstifiedMixedOffset());
  view.strides = indicesOf(index, metadata.getConstifiedMixedStrides());
  return view;
}

void apply(IndexBuilder &index, memref::SubViewOp op, View &view) {
  view.offset = view.position(index, indicesOf(index, op.getMixedOffsets()));
  Indices sizes = indicesOf(index, op.getMixedSizes());
  Indices steps = indicesOf(index, op.getMixedStrides());
  Indices strides = std::exchange(view.strides, {});
  view.sizes.clear();
  llvm::SmallBitVector dropped = droppedDims(op);
  for (unsigned dim = 0; dim < sizes.size(); ++dim) {
    if (dropped[dim])
      continue;
    view.sizes.push_back(sizes[dim]);
    view.strides.push_back(index.mul(strides[dim], steps[dim]));
  }
}

void apply(IndexBuilder &index, memref::ExpandShapeOp op, View &view) {
  view.sizes = shapeWith(index, op.getResultType(), op.getOutputShape());
  Indices strides;
  for (auto [group, stride] :
       llvm::zip_equal(op.getReassociationIndices(), view.strides))
    strides.append(rowMajorStrides(
        index, ArrayRef(view.sizes).slice(group.front(), group.size()),
        stride));
  strides.resize(view.sizes.size(), 1);
  view.strides = strides;
}

void apply(IndexBuilder &index, memref::CollapseShapeOp op, View &view) {
  Indices sizes, strides;
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    Index size = view.sizes[group.front()];
    Index stride = view.strides[group.front()];
    // The innermost dimension that is not a unit one sets the stride.
    for (int64_t dim : llvm::drop_begin(group)) {
      if (!(stride == index.mul(view.strides[dim], view.sizes[dim])))
        stride = index.select(index.equal(view.sizes[dim], 1), stride,
                              view.strides[dim]);
      else
        stride = view.strides[dim];
      size = index.mul(size, view.sizes[dim]);
    }
    sizes.push_back(size);
    strides.push_back(stride);
  }
  view.sizes = sizes;
  view.strides = strides;
}

void apply(IndexBuilder &index, memref::ReinterpretCastOp op, View &view) {
  view.offset = index.of(op.getMixedOffsets().front());
  view.sizes = indicesOf(index, op.getMixedSizes());
  view.strides = indicesOf(index, op.getMixedStrides());
}

void apply(IndexBuilder &index, memref::ViewOp op, View &view) {
  view.byteShift += view.offset + index.of(OpFoldResult(op.getByteShift()));
  view.offset = 0;
  view.sizes = shapeWith(index, op.getType(), op.getSizes());
  view.strides = rowMajorStrides(index, view.sizes);
}

void apply(IndexBuilder &, memref::TransposeOp op, View &view) {
  view.sizes = applyPermutationMap<Index>(op.getPermutation(), view.sizes);
  view.strides = applyPermutationMap<Index>(op.getPermutation(), view.strides);
}

void apply(IndexBuilder &, memref::ExtractStridedMetadataOp, View &view) {
  view = {view.root, view.byteShift};
}

/// These take nothing from their source but its buffer.
bool startsAfresh(Operation *op) {
  return isa<memref::ReinterpretCastOp, memref::ExtractStridedMetadataOp>(op);
}

} // namespace

Indices rowMajorStrides(IndexBuilder &index, ArrayRef<Index> sizes,
                        const Index &innermost) {
  Indices strides(sizes.size(), innermost);
  for (size_t dim = sizes.size(); dim-- > 1;)
    strides[dim - 1] = index.mul(strides[dim], sizes[dim]);
  return strides;
}

Value viewAs(IndexBuilder &index, MemRefType type, Value buffer,
             const View &view) {
  // The op has to be static exactly where the type is.
  auto matching = [&](ArrayRef<Index> values, ArrayRef<int64_t> declared) {
    SmallVector<OpFoldResult> mixed;
    for (auto [value, known] : llvm::zip_equal(values, declared))
      mixed.push_back(ShapedType::isStatic(known) ? index.fold(known)
                                                  : index.emit(value));
    return mixed;
  };
  auto [strides, offset] = type.getStridesAndOffset();
  OpFoldResult start = matching(view.offset, offset).front();
  SmallVector<OpFoldResult> sizes = matching(view.sizes, type.getShape());
  return memref::ReinterpretCastOp::create(index.builder, index.loc, type,
                                           buffer, start, sizes,
                                           matching(view.strides, strides));
}

Index View::position(IndexBuilder &index, ArrayRef<Index> coords) const {
  Index sum = offset;
  for (auto [coord, stride] : llvm::zip_equal(coords, strides))
    sum += index.mul(coord, stride);
  return sum;
}

Value viewSource(Value memref) {
  Operation *op = memref.getDefiningOp();
  if (isa_and_nonnull<memref::SubViewOp, memref::ExpandShapeOp,
                      memref::CollapseShapeOp, memref::ReinterpretCastOp,
                      memref::ViewOp, memref::TransposeOp, memref::CastOp,
                      memref::MemorySpaceCastOp, memref::AssumeAlignmentOp,
                      memref::ExtractStridedMetadataOp>(op))
    return op->getOperand(0);
  return {};
}

Value rootOf(Value memref) {
  while (Value source = viewSource(memref))
    memref = source;
  return memref;
}

Value baseOf(Value memref) {
  while (viewSource(memref) && !isa<memref::ViewOp, memref::MemorySpaceCastOp>(
                                   memref.getDefiningOp()))
    memref = viewSource(memref);
  return memref;
}

View resolveView(IndexBuilder &index, Value memref) {
  Value source = viewSource(memref);
  if (!source)
    return rootView(index, memref);
  Operation *op = memref.getDefiningOp();
  View view = startsAfresh(op) && !viewSource(source)
                  ? View{.root = source}
                  : resolveView(index, source);
  TypeSwitch<Operation *>(op)
      .Case<memref::SubViewOp, memref::ExpandShapeOp, memref::CollapseShapeOp,
            memref::ReinterpretCastOp, memref::ViewOp, memref::TransposeOp,
            memref::ExtractStridedMetadataOp>(
          [&](auto typed) { apply(index, typed, view); });
  if (auto type = dyn_cast<MemRefType>(memref.getType()))
    for (auto [size, declared] : llvm::zip(view.sizes, type.getShape()))
      if (ShapedType::isStatic(declared))
        size = declared;
  return view;
}

Index sizeOf(IndexBuilder &index, Value shaped, unsigned dim) {
  auto type = cast<ShapedType>(shaped.getType());
  if (!type.isDynamicDim(dim))
    return type.getDimSize(dim);
  if (isa<TensorType>(type))
    return Index(tensor::DimOp::create(index.builder, index.loc, shaped, dim));
  if (isa<UnrankedMemRefType>(rootOf(shaped).getType()))
    return Index(memref::DimOp::create(index.builder, index.loc, shaped, dim));
  return resolveView(index, shaped).sizes[dim];
}

Indices sizesOf(IndexBuilder &index, Value shaped) {
  Indices sizes;
  for (int64_t dim = 0; dim < cast<ShapedType>(shaped.getType()).getRank();
       ++dim)
    sizes.push_back(sizeOf(index, shaped, dim));
  return sizes;
}

SmallVector<Value> dynamicSizes(IndexBuilder &index, ShapedType type,
                                ArrayRef<Index> sizes) {
  SmallVector<Value> dynamic;
  for (auto [declared, size] : llvm::zip_equal(type.getShape(), sizes))
    if (ShapedType::isDynamic(declared))
      dynamic.push_back(index.emit(size));
  return dynamic;
}

Value allocateLike(OpBuilder &builder, Value memref) {
  FactCache facts;
  IndexBuilder index(builder, memref.getLoc(), facts);
  auto type = cast<MemRefType>(memref.getType());
  return memref::AllocOp::create(
      builder, memref.getLoc(),
      MemRefType::get(type.getShape(), type.getElementType()),
      dynamicSizes(index, type, sizesOf(index, memref)));
}

Value copyOf(OpBuilder &builder, Value memref) {
  Value copy = allocateLike(builder, memref);
  memref::CopyOp::create(builder, memref.getLoc(), memref, copy);
  return copy;
}

bool hasLayout(MemRefType given, MemRefType wanted) {
  if (wanted.getLayout().isIdentity())
    return given.getLayout().isIdentity();
  auto meets = [](int64_t value, int64_t demand) {
    return ShapedType::isDynamic(demand) || value == demand;
  };
  auto [strides, offset] = given.getStridesAndOffset();
  auto [wantedStrides, wantedOffset] = wanted.getStridesAndOffset();
  return meets(offset, wantedOffset) &&
         llvm::all_of_zip(strides, wantedStrides, meets);
}

Value allocateAs(OpBuilder &builder, MemRefType type, Value memref) {
  if (type.getLayout().isIdentity())
    return allocateLike(builder, memref);
  FactCache facts;
  IndexBuilder index(builder, memref.getLoc(), facts);
  auto [declared, declaredOffset] = type.getStridesAndOffset();
  Indices sizes = sizesOf(index, memref);
  Indices strides(sizes.size());
  Index span = 0,
        offset = ShapedType::isStatic(declaredOffset) ? declaredOffset : 0;
  for (bool open : {false, true})
    for (size_t dim = sizes.size(); dim-- > 0;)
      if (ShapedType::isDynamic(declared[dim]) == open) {
        strides[dim] = open ? span + 1 : declared[dim];
        span += index.mul(index.max(sizes[dim] - 1, 0),
                          open ? strides[dim] : std::abs(declared[dim]));
      }
  Value room = memref::AllocOp::create(
      builder, index.loc, index.fold(offset + span + 1), type.getElementType());
  return viewAs(index, type, room,
                {.offset = offset, .sizes = sizes, .strides = strides});
}

Value withoutCasts(Value array) {
  while (isa_and_nonnull<tensor::CastOp, memref::CastOp>(array.getDefiningOp()))
    array = array.getDefiningOp()->getOperand(0);
  return array;
}

llvm::SmallBitVector droppedDims(memref::SubViewOp subview) {
  return droppedDims(subview.getStaticSizes(), subview.getType().getShape());
}

llvm::SmallBitVector droppedDims(ArrayRef<int64_t> sizes,
                                 ArrayRef<int64_t> kept) {
  llvm::SmallBitVector dropped(sizes.size());
  // Only unit dimensions go, and which of two neighbouring ones makes no
  // difference to any element's address.
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    if (!kept.empty() && kept.front() == size)
      kept = kept.drop_front();
    else
      dropped.set(dim);
  }
  return dropped;
}

int64_t storageBytes(Type scalar) {
  if (scalar.isIndex())
    return 8;
  return static_cast<int64_t>(
      llvm::PowerOf2Ceil(llvm::divideCeil(scalar.getIntOrFloatBitWidth(), 8)));
}

} // namespace lanewise
