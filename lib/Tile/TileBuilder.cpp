#include "Tile/TileBuilder.h"

#include "Vectors/Access.h"
#include "Vectors/Decompose.h"
#include "Vectors/Rearrangement.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

Value zeroOf(IndexBuilder &index, Type type) {
  return arith::ConstantOp::create(index.builder, index.loc,
                                   index.builder.getZeroAttr(type));
}

Value stridedView(IndexBuilder &index, Value memref, const View &view) {
  auto declared = [](const Index &value) {
    return value.isConstant() ? value.constant() : ShapedType::kDynamic;
  };
  // Kernels that differ only in the views on the way are then equal.
  memref = baseOf(memref);
  auto source = cast<MemRefType>(memref.getType());
  auto layout =
      StridedLayoutAttr::get(memref.getContext(), ShapedType::kDynamic,
                             llvm::map_to_vector(view.strides, declared));
  return viewAs(index,
                MemRefType::get(llvm::map_to_vector(view.sizes, declared),
                                source.getElementType(), layout,
                                source.getMemorySpace()),
                memref, view);
}

SmallVector<Value> scalarsOf(ArrayRef<TileValue> tiles) {
  return llvm::map_to_vector(tiles, [](auto &tile) { return tile.value; });
}

} // namespace

DimMap positionsIn(ArrayRef<int> axes, ArrayRef<int> all) {
  return DimMap(llvm::map_range(axes, [&](int axis) {
    return static_cast<int>(llvm::find(all, axis) - all.begin());
  }));
}

TileBuilder::TileBuilder(IndexBuilder &index, const Addresses &addresses,
                         const Tiling &tiling)
    : places(tiling.axes.size()),
      order(llvm::to_vector<4>(llvm::seq<int>(std::ssize(tiling.axes)))),
      index(index), addresses(addresses), tiling(tiling) {}

DimMap TileBuilder::tiledAxes(Counters loops) const {
  return DimMap(llvm::make_filter_range(order, [&](int axis) {
    return tiling.axes[axis].tile > 1 && (tiling.axes[axis].counters & loops);
  }));
}

DimMap TileBuilder::inMemoryOrder(Operation *access, DimMap axes) const {
  llvm::sort(axes, [&](int a, int b) {
    return addresses.isOuter(access, tiling.axes[a].loops.back(),
                             tiling.axes[b].loops.back());
  });
  return axes;
}

DimMap TileBuilder::join(ArrayRef<int> a, ArrayRef<int> b) const {
  return DimMap(llvm::make_filter_range(order, [&](int axis) {
    return llvm::is_contained(a, axis) || llvm::is_contained(b, axis);
  }));
}

Type TileBuilder::typeOf(ArrayRef<int> axes, Type element) const {
  if (axes.empty())
    return element;
  return VectorType::get(
      llvm::map_to_vector(axes,
                          [&](int axis) { return tiling.axes[axis].tile; }),
      element);
}

Value TileBuilder::spreadTo(const TileValue &tile, ArrayRef<int> axes) {
  if (ArrayRef(tile.axes) == axes)
    return tile.value;
  auto type = cast<VectorType>(typeOf(axes, getElementTypeOrSelf(tile.value)));
  return spread(index.builder, tile.value, positionsIn(tile.axes, axes),
                type.getShape());
}

SmallVector<TileValue> TileBuilder::apply(Operation *op,
                                          ArrayRef<TileValue> operands) {
  DimMap axes;
  for (const TileValue &operand : operands)
    axes = join(axes, operand.axes);
  IRMapping vectors;
  for (auto [scalar, tile] : llvm::zip_equal(op->getOperands(), operands))
    vectors.map(scalar, spreadTo(tile, axes));
  Operation *copy = index.builder.clone(*op, vectors);
  copy->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  return llvm::map_to_vector(copy->getResults(), [&](Value result) {
    result.setType(typeOf(axes, result.getType()));
    return TileValue{result, axes};
  });
}

TileValue TileBuilder::counter(unsigned loop) {
  const Axis *axis = llvm::find_if(tiling.axes, [&](const Axis &each) {
    return each.counters & counterBit(loop);
  });
  auto number = static_cast<int>(axis - tiling.axes.begin());
  return digitOf(number, places[number].lengths,
                 llvm::find(axis->loops, loop) - axis->loops.begin());
}

TileValue TileBuilder::digitOf(int axis, ArrayRef<Index> lengths,
                               size_t digit) {
  const Index &offset = places[axis].offset;
  if (tiling.axes[axis].tile == 1)
    return {index.emit(index.delinearize(offset, lengths)[digit])};
  TileValue steps{
      vector::StepOp::create(index.builder, index.loc,
                             typeOf(axis, index.builder.getIndexType())),
      {axis}};
  TileValue at = create<arith::AddIOp>(TileValue{index.emit(offset)}, steps);
  // An empty loop runs no tile, but the host may still work out its divisions.
  auto divisor = [&](size_t i) {
    return TileValue{index.emit(index.max(lengths[i], 1))};
  };
  for (size_t i = lengths.size() - 1; i > digit; --i)
    at = create<arith::DivUIOp>(at, divisor(i));
  return digit == 0 ? at : create<arith::RemUIOp>(at, divisor(digit));
}

TileValue TileBuilder::linearOffsets(const Address &address) {
  TileValue offsets{index.emit(address.offset - address.view.offset)};
  for (auto [number, axis] : llvm::enumerate(tiling.axes)) {
    if (llvm::all_of(axis.loops, [&](unsigned loop) {
          return address.strides[loop].is(0);
        }))
      continue;
    Indices lengths, strides;
    for (auto [i, loop] : llvm::enumerate(axis.loops)) {
      if (i == 0 || !addresses.continues(address, axis.loops[i - 1], loop)) {
        lengths.emplace_back(1);
        strides.emplace_back();
      }
      lengths.back() = index.mul(lengths.back(), places[number].lengths[i]);
      strides.back() = address.strides[loop];
    }
    for (auto [digit, stride] : llvm::enumerate(strides))
      if (!stride.is(0))
        offsets = create<arith::AddIOp>(
            offsets, create<arith::MulIOp>(
                         digitOf(static_cast<int>(number), lengths, digit),
                         TileValue{index.emit(stride)}));
  }
  return offsets;
}

bool TileBuilder::divides(int axis) const {
  const Index &size = places[axis].size;
  return size.isConstant() && size.constant() > 0 &&
         size.constant() % tiling.axes[axis].tile == 0;
}

TileValue TileBuilder::inside(ArrayRef<int> axes, TileValue condition) {
  for (int axis : axes) {
    if (divides(axis))
      continue;
    TileValue mask{vector::CreateMaskOp::create(
                       index.builder, index.loc,
                       typeOf(axis, index.builder.getI1Type()),
                       index.emit(places[axis].size - places[axis].offset)),
                   {axis}};
    condition = condition.value ? create<arith::AndIOp>(condition, mask) : mask;
  }
  return condition;
}

Value TileBuilder::maskOf(const TileValue &mask, ArrayRef<int> axes) {
  return spreadTo(mask.value ? mask : TileValue{index.emit(Predicate(true))},
                  axes);
}

std::optional<TileBuilder::Window> TileBuilder::windowOf(const Address &address,
                                                         Value memref,
                                                         ArrayRef<int> axes) {
  if (!address.isLinear)
    return std::nullopt;
  View view{.offset = address.offset};
  Window window;
  for (int number : axes) {
    ArrayRef<unsigned> loops = tiling.axes[number].loops;
    const Index &stride = address.strides[loops.back()];
    if (index.facts(stride).max <= 0)
      return std::nullopt;
    for (auto [outer, inner] : llvm::zip(loops, loops.drop_front()))
      if (!addresses.continues(address, outer, inner))
        return std::nullopt;
    view.sizes.push_back(places[number].size);
    view.strides.push_back(stride);
    window.origin.push_back(index.emit(places[number].offset));
    window.inBounds.push_back(divides(number));
  }
  for (auto [axis, place] : llvm::zip_equal(tiling.axes, places)) {
    auto moves = [&](unsigned loop) { return !address.strides[loop].is(0); };
    if (axis.tile > 1 || llvm::none_of(axis.loops, moves))
      continue;
    bool whole =
        llvm::all_of(llvm::zip(axis.loops, ArrayRef(axis.loops).drop_front()),
                     [&](auto pair) {
                       return addresses.continues(address, std::get<0>(pair),
                                                  std::get<1>(pair));
                     });
    if (whole)
      view.offset +=
          index.mul(place.offset, address.strides[axis.loops.back()]);
    else
      for (auto [loop, digit] : llvm::zip_equal(
               axis.loops, index.delinearize(place.offset, place.lengths)))
        view.offset += index.mul(digit, address.strides[loop]);
  }
  window.memref = stridedView(index, memref, view);
  return window;
}

std::pair<Value, TileValue> TileBuilder::flatten(const Address &address,
                                                 Value memref,
                                                 ArrayRef<TileValue> indices) {
  View row{.offset = address.view.offset, .sizes = {1}, .strides = {1}};
  TileValue sum{index.emit(Index(0))};
  for (auto [at, size, stride] :
       llvm::zip_equal(indices, address.view.sizes, address.view.strides)) {
    row.sizes[0] += index.mul(size - 1, stride);
    sum = create<arith::AddIOp>(
        sum, create<arith::MulIOp>(at, TileValue{index.emit(stride)}));
  }
  row.sizes[0] = index.max(row.sizes[0], 0);
  return {stridedView(index, memref, row),
          address.isLinear ? linearOffsets(address) : sum};
}

TileValue TileBuilder::load(memref::LoadOp op, Counters loops,
                            Coordinates indices, const TileValue &condition,
                            Value fill) {
  OpBuilder &builder = index.builder;
  const Address &address = addresses.of(op);
  DimMap axes = inMemoryOrder(op, tiledAxes(loops));
  Value zero = fill ? fill : zeroOf(index, op.getType());
  if (!axes.empty())
    if (std::optional<Window> window = windowOf(address, op.getMemRef(), axes))
      return {vector::TransferReadOp::create(
                  builder, op.getLoc(),
                  cast<VectorType>(typeOf(axes, op.getType())), window->memref,
                  window->origin, zero, ArrayRef(window->inBounds)),
              axes};

  SmallVector<TileValue> at = indices();
  // What a running maximum indexes, for one, has fewer axes than loops.
  axes = condition.axes;
  for (const TileValue &each : at)
    axes = join(axes, each.axes);
  if (axes.empty())
    return {loadCell(index, op.getMemRef(),
                     {index.of(scalarsOf(at)),
                      condition.value ? Predicate(condition.value) : true},
                     zero)};
  axes = inMemoryOrder(op, axes);
  auto [row, offsets] = flatten(address, op.getMemRef(), at);
  Value places = spreadTo(offsets, axes);
  Value mask = maskOf(inside(axes, condition), axes);
  Value rest = spreadTo({zero}, axes);
  return {vector::GatherOp::create(builder, op.getLoc(),
                                   cast<VectorType>(rest.getType()), row,
                                   index.emit(Index(0)), places, mask, rest),
          axes};
}

void TileBuilder::store(memref::StoreOp op, Counters loops, Coordinates indices,
                        const TileValue &value) {
  OpBuilder &builder = index.builder;
  const Address &address = addresses.of(op);
  DimMap axes = tiledAxes(loops);
  Value stored = spreadTo(value, axes);
  if (axes.empty()) {
    memref::StoreOp::create(builder, op.getLoc(), stored, op.getMemRef(),
                            scalarsOf(indices()));
    return;
  }
  // The view takes the value's order, which leaves that in its layout.
  if (std::optional<Window> window = windowOf(address, op.getMemRef(), axes)) {
    vector::TransferWriteOp::create(builder, op.getLoc(), stored,
                                    window->memref, window->origin,
                                    ArrayRef(window->inBounds));
    return;
  }
  auto [row, offsets] = flatten(address, op.getMemRef(), indices());
  Value places = spreadTo(offsets, axes);
  vector::ScatterOp::create(builder, op.getLoc(), Type(), row,
                            index.emit(Index(0)), places,
                            maskOf(inside(axes), axes), stored);
}

Value TileBuilder::stage(const TileValue &value, const StagedPatch &staged) {
  OpBuilder &builder = index.builder;
  Value memory = memref::AllocaOp::create(
      builder, index.loc,
      MemRefType::get(staged.shape, getElementTypeOrSelf(value.value)));
  DimMap axes = join(value.axes, staged.dims);
  Indices strides = rowMajorStrides(index, asIndices(staged.shape));
  Value whole = spreadTo(value, axes);
  if (staged.phases == 1) {
    View view{.sizes = asIndices(shapeOf(whole)),
              .strides = Indices(
                  pick<Index>(strides, positionsIn(axes, staged.dims), 0))};
    vector::TransferWriteOp::create(
        builder, index.loc, whole, stridedView(index, memory, view),
        index.emitAll(Indices(axes.size())),
        ArrayRef(SmallVector<bool>(axes.size(), true)));
    return memory;
  }
  auto number = [&](const Index &each) { return TileValue{index.emit(each)}; };
  TileValue offsets = number(0), phases = number(staged.phases);
  for (auto [dim, stride] : llvm::zip_equal(staged.dims, strides)) {
    TileValue at{vector::StepOp::create(builder, index.loc,
                                        typeOf(dim, builder.getIndexType())),
                 {dim}};
    at = dim != staged.dims.back()
             ? create<arith::MulIOp>(at, number(stride))
             : create<arith::AddIOp>(
                   create<arith::DivUIOp>(at, phases),
                   create<arith::MulIOp>(
                       create<arith::RemUIOp>(at, phases),
                       number(staged.shape.back() / staged.phases)));
    offsets = create<arith::AddIOp>(offsets, at);
  }
  Value row =
      stridedView(index, memory,
                  {.sizes = {llvm::product_of(staged.shape)}, .strides = {1}});
  vector::ScatterOp::create(builder, index.loc, Type(), row,
                            index.emit(Index(0)), spreadTo(offsets, axes),
                            maskOf({}, axes), whole);
  return memory;
}

TileValue TileBuilder::readPatch(Value memory, const Patch &patch,
                                 const StagedPatch &staged) {
  View view;
  DimMap axes;
  for (auto [dim, stride] : llvm::zip_equal(
           staged.dims, rowMajorStrides(index, asIndices(staged.shape)))) {
    const Slide *slide = patch.slideOf(tiling.axes[dim].loops.back());
    int64_t phases = dim == staged.dims.back() ? staged.phases : 1;
    if (const Index &tap = places[dim].offset; tiling.axes[dim].tile == 1)
      view.offset += index.mul(index.floorDiv(tap, phases), stride) +
                     index.mod(tap, phases) * (staged.shape.back() / phases);
    for (int axis : tiledAxes(slide ? counterBit(slide->result)
                                    : tiling.axes[dim].counters)) {
      axes.push_back(axis);
      view.sizes.push_back(tiling.axes[axis].tile);
      view.strides.push_back(stride * (slide ? slide->stride / phases : 1));
    }
  }
  Value window = stridedView(index, memory, view);
  if (axes.empty())
    return {
        memref::LoadOp::create(index.builder, index.loc, window, ValueRange())};
  return {vector::TransferReadOp::create(
              index.builder, index.loc,
              cast<VectorType>(typeOf(axes, patch.value.getType())), window,
              index.emitAll(Indices(axes.size())), std::nullopt,
              ArrayRef(SmallVector<bool>(axes.size(), true))),
          axes};
}

} // namespace lanewise
