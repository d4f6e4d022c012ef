// Loads, stores and transfers of vectors, one element after another.

#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::vector;

namespace lanewise::reference {
namespace {

/// What every access has.
struct Access {
  enum class Kind : uint8_t {
    /// Each dimension of the vector runs along one of the array, or along none.
    Slice,
    /// Only enabled elements advance the last index.
    Compact,
    /// `offsets` are added to the last index, and may run on into other rows.
    Indexed,
  };
  static constexpr int64_t noDim = -1;

  Access(Frame &frame, View array, Coords start, Type type);

  void addMask(Value mask) { masks.push_back(frame.view(mask)); }
  /// Visits each element with its address, if it is enabled and inside. Under a
  /// mask that is undefined, the element is too.
  struct Element {
    int64_t position;
    std::optional<int64_t> address;
    bool isEnabled, isDefined;
  };
  void forEach(function_ref<void(const Element &)> visit);
  View read();
  void write(Value vector);

  Frame &frame;
  View array;
  Sizes start;
  Type type;
  /// The vector's sizes, but for those that lie within an element of the array.
  Sizes sizes;
  Kind kind = Kind::Slice;
  Sizes dims;
  SmallVector<bool> mayCrossEdge;
  View offsets;
  /// With the sizes of `sizes`.
  SmallVector<View, 2> masks;
  /// What an element gets that is not enabled, or else not inside.
  Value passThrough, padding;

private:
  std::optional<int64_t> locate(Coords at, int64_t position,
                                int64_t enabledBefore);
};

Access::Access(Frame &frame, View memory, Coords start, Type type)
    : frame(frame), array(std::move(memory)), start(start), type(type),
      sizes(frame.shapeOf(type)) {
  for (int64_t within = 1; within < array.width && !sizes.empty();)
    within *= sizes.pop_back_val();
  for (size_t dim = 0; dim < sizes.size(); ++dim)
    dims.push_back(std::max<int64_t>(array.rank() - sizes.size() + dim, noDim));
  mayCrossEdge.assign(sizes.size(), false);
}

std::optional<int64_t> Access::locate(Coords at, int64_t position,
                                      int64_t enabledBefore) {
  Sizes place = start;
  if (kind == Kind::Indexed) {
    auto flat = static_cast<uint64_t>(frame.integer(offsets.get(position)));
    for (auto [index, stride] : llvm::zip_equal(place, stridesOf(array.sizes)))
      flat += static_cast<uint64_t>(index) * stride;
    if (!frame.checkPosition(static_cast<int64_t>(flat), array.count()))
      return std::nullopt;
    place = coordsOf(static_cast<int64_t>(flat), array.sizes);
  } else if (kind == Kind::Compact) {
    if (!place.empty())
      place.back() += enabledBefore;
  } else {
    for (auto [index, dim, mayCross] :
         llvm::zip_equal(at, dims, mayCrossEdge)) {
      if (dim == noDim)
        continue;
      place[dim] = Format().wrap(static_cast<uint64_t>(place[dim]) + index);
      if (mayCross && (place[dim] < 0 || place[dim] >= array.sizes[dim]))
        return std::nullopt;
    }
  }
  return frame.locate(array, place);
}

void Access::forEach(function_ref<void(const Element &)> visit) {
  int64_t position = 0, enabledBefore = 0;
  frame.forEach(sizes, [&](Coords at) {
    Element element{position++, std::nullopt, true, true};
    for (const View &mask : masks) {
      Scalar bit = mask.get(mask.address(at));
      element.isEnabled &= bit.defined && bit.bits;
      element.isDefined &= bit.defined;
    }
    if (element.isEnabled)
      element.address = locate(at, element.position, enabledBefore++);
    visit(element);
  });
}

View Access::read() {
  View vector = frame.allocate(type), passed, elements = vector;
  elements.width = array.width;
  if (passThrough)
    passed = frame.view(passThrough);
  forEach([&](const Element &element) {
    if (element.address)
      copyElement(array, *element.address, elements, element.position);
    else if (element.isDefined && !element.isEnabled && passThrough)
      for (int64_t cell = element.position * array.width,
                   end = cell + array.width;
           cell < end; ++cell)
        vector.set(cell, passed.get(cell));
    else if (element.isDefined && padding)
      frame.store(frame.slotOf(padding), elements, element.position);
  });
  return vector;
}

void Access::write(Value vector) {
  View elements = frame.view(vector);
  elements.width = array.width;
  forEach([&](const Element &element) {
    if (!element.isDefined)
      frame.giveUp("stores under a mask that is poison or uninitialized");
    else if (element.address)
      copyElement(elements, element.position, array, *element.address);
  });
}

/// A transfer's mask has the dimensions that are not broadcast, in the order of
/// the array's.
template <typename Transfer>
void describeTransfer(Access &access, Transfer op) {
  AffineMap map = op.getPermutationMap();
  Sizes whole = access.frame.shapeOf(op.getVectorType());
  access.sizes = Sizes(Coords(whole).take_front(map.getNumResults()));
  access.dims.clear();
  access.mayCrossEdge.clear();
  for (auto [i, index] : llvm::enumerate(map.getResults())) {
    auto dim = dyn_cast<AffineDimExpr>(index);
    access.dims.push_back(dim ? int64_t{dim.getPosition()} : Access::noDim);
    access.mayCrossEdge.push_back(
        !cast<BoolAttr>(op.getInBounds()[i]).getValue());
  }
  for (View &mask : access.masks) {
    Sizes strides;
    for (int64_t dim : access.dims) {
      int64_t earlier = llvm::count_if(access.dims, [&](int64_t other) {
        return other != Access::noDim && other < dim;
      });
      strides.push_back(dim == Access::noDim ? 0 : mask.strides[earlier]);
    }
    mask.strides = strides;
  }
}

template <typename Op>
void run(Frame &frame, Op op) {
  constexpr bool writes = requires { op.getValueToStore(); };
  constexpr bool isIndexed = requires { op.getOffsets(); };
  Value base = op.getBase();
  Sizes start;
  if constexpr (isIndexed)
    start = frame.integers(op.getOffsets());
  else
    start = frame.integers(op.getIndices());
  Access access(frame, writes ? frame.take(base) : frame.view(base), start,
                op.getVectorType());
  if (scalarTypeOf(base.getType()) != scalarTypeOf(access.type))
    return frame.giveUp("moves elements that are not its array's");

  if (op.getMask())
    access.addMask(op.getMask());
  if constexpr (requires { op.getPassThru(); })
    access.passThrough = op.getPassThru();
  if (auto around = dyn_cast<MaskOp>(op->getParentOp())) {
    access.addMask(around.getMask());
    if (around.hasPassthru())
      access.passThrough = around.getPassthru();
  }
  if constexpr (requires { op.getPadding(); })
    access.padding = op.getPadding();
  if constexpr (requires { op.getPermutationMap(); })
    describeTransfer(access, op);
  if constexpr (isIndexed) {
    access.kind = Access::Kind::Indexed;
    access.offsets = frame.view(op.getIndices());
  }
  if (isa<ExpandLoadOp, CompressStoreOp>(*op))
    access.kind = Access::Kind::Compact;

  if constexpr (writes) {
    access.write(op.getValueToStore());
    if (op->getNumResults() == 1)
      frame.set(op->getResult(0), std::move(access.array));
  } else {
    frame.set(op->getResult(0), access.read());
  }
}

} // namespace

/// It must start in range. What lies past an edge is undefined.
View loadVector(Frame &frame, Value memref, Coords start, Type type) {
  Access access(frame, frame.view(memref), start, type);
  frame.locate(access.array, start);
  llvm::fill(access.mayCrossEdge, true);
  return access.read();
}

void storeVector(Frame &frame, Value vector, Value memref, Coords start) {
  Access(frame, frame.view(memref), start, vector.getType()).write(vector);
}

void addVectorAccessOps(OpTable &table) {
  table.addSteps<TransferReadOp, TransferWriteOp, MaskedLoadOp, MaskedStoreOp,
                 GatherOp, ScatterOp, ExpandLoadOp, CompressStoreOp>(
      [](Frame &frame, auto op) { run(frame, op); });
  table.addSteps<LoadOp>([](Frame &frame, LoadOp op) {
    frame.set(op, loadVector(frame, op.getBase(),
                             frame.integers(op.getIndices()), op.getType()));
  });
  table.addSteps<StoreOp>([](Frame &frame, StoreOp op) {
    storeVector(frame, op.getValueToStore(), op.getBase(),
                frame.integers(op.getIndices()));
  });
  // The op inside looks at the mask itself.
  table.addTranslated<MaskOp>([](Translator &t, MaskOp op) {
    t.inlineRegion(op.getMaskRegion(), t.slotsOf(op.getResults()));
  });
}

} // namespace lanewise::reference
