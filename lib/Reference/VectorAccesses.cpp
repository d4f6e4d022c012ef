// Prepares the vector loads and stores that stock MLIR cannot lower or gets
// wrong: n-D ones, those of elements that LLVM packs into bits, and those on
// memrefs of vectors. The others stay as they are.

#include "Reference/Bounds.h"
#include "Reference/Prepare.h"
#include "Reference/Speller.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

using Coords = Speller::Coords;

/// What every access has, with nulls for what this one lacks.
struct Access {
  Value base;
  SmallVector<Value> indices;
  VectorType type;
  /// From the base's dimensions to the vector's leading ones.
  AffineMap map;
  /// Added to the last index, in a gather or a scatter.
  Value offsets;
  /// Whether only active elements advance the last index.
  bool compact = false;
  SmallVector<Value> masks;
  /// The vector to store, or what masked-off elements get.
  Value stored, passThrough;
  /// Elements past an edge get this, which is the base's element type.
  Value padding;
  /// The vector's dimensions that may cross an edge.
  SmallVector<bool> mayCross;
};

/// Does an access element by element.
class AccessSpeller {
public:
  AccessSpeller(Speller &b, const Access &access) : b(b), access(access) {}
  Value run();
  /// Leaves the access as it is, and checks each element that it reaches.
  void guard(Operation *op, Bounds &bounds);

private:
  struct Place {
    SmallVector<Value> indices;
    /// The row-major position within an element that is a vector.
    Value lane;
    Value enabled, inside;
  };

  void spillPlaces();
  Place locate(Coords at);
  SmallVector<Value> maskCoords(Coords at);
  Value flatten(Value element);
  Value pickLane(Value element, const Place &place);
  Value read(Coords at);
  Value write(Coords at, Value tensor);

  Speller &b;
  const Access &access;
  SmallVector<Elements> masks;
  Elements offsets, operand, count;
};

/// A transfer's mask follows the order of the base's dimensions.
SmallVector<Value> AccessSpeller::maskCoords(Coords at) {
  if (access.offsets)
    return at;
  if (access.map.isConstant())
    return {b.number(0)};
  return project(inversePermutation(compressUnusedDims(access.map)), at);
}

AccessSpeller::Place AccessSpeller::locate(Coords at) {
  Place place{access.indices, b.number(0), b.truth(true), b.truth(true)};
  for (const Elements &mask : masks)
    place.enabled = b.both(place.enabled, b.get(mask, maskCoords(at)));
  if (access.offsets) {
    Value offset = b.convert(b.get(offsets, at), b.getIndexType());
    place.indices.back() = b.add(place.indices.back(), offset);
    return place;
  }
  if (access.compact) {
    Value before = b.get(count, {});
    place.indices.back() = b.add(place.indices.back(), before);
    b.set(count, {},
          b.select(place.enabled, b.add(before, b.number(1)), before));
    return place;
  }
  SmallVector<Value> sizes = b.sizesOf(access.base);
  for (auto [coord, expr, mayCross] :
       llvm::zip(at, access.map.getResults(), access.mayCross))
    if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
      Value &index = place.indices[dim.getPosition()];
      index = b.add(index, coord);
      if (mayCross)
        place.inside =
            b.both(place.inside, b.less(index, sizes[dim.getPosition()]));
    }
  for (size_t dim = access.map.getNumResults(); dim < at.size(); ++dim)
    place.lane = b.add(b.mul(place.lane, b.number(access.type.getDimSize(dim))),
                       at[dim]);
  return place;
}

Value AccessSpeller::flatten(Value element) {
  auto type = cast<VectorType>(element.getType());
  return vector::ShapeCastOp::create(
      b, VectorType::get(type.getNumElements(), type.getElementType()),
      element);
}

Value AccessSpeller::pickLane(Value element, const Place &place) {
  if (!isa<VectorType>(element.getType()))
    return element;
  return vector::ExtractOp::create(b, flatten(element),
                                   OpFoldResult(place.lane));
}

Value AccessSpeller::read(Coords at) {
  Place place = locate(at);
  Value fallback = access.padding ? pickLane(access.padding, place) : nullptr;
  if (access.passThrough) {
    Value passed = b.get(operand, at);
    fallback = fallback ? b.select(place.enabled, fallback, passed) : passed;
  }
  if (!fallback)
    fallback = arith::ConstantOp::create(
        b, b.getZeroAttr(access.type.getElementType()));
  return b.when(b.both(place.enabled, place.inside), fallback, [&] {
    return pickLane(b.load(access.base, place.indices), place);
  });
}

Value AccessSpeller::write(Coords at, Value tensor) {
  Place place = locate(at);
  Value base = tensor ? tensor : access.base;
  return b.when(b.both(place.enabled, place.inside), tensor, [&] {
    Value element = b.get(operand, at);
    if (auto whole = dyn_cast<VectorType>(getElementTypeOrSelf(base)))
      element = vector::ShapeCastOp::create(
          b, whole,
          vector::InsertOp::create(b, element,
                                   flatten(b.load(base, place.indices)),
                                   OpFoldResult(place.lane)));
    return b.store(element, base, place.indices);
  });
}

void AccessSpeller::spillPlaces() {
  for (Value mask : access.masks)
    masks.push_back(b.spill(mask));
  if (access.offsets)
    offsets = b.spill(access.offsets);
  if (access.compact)
    count = b.spill(b.number(0));
}

void AccessSpeller::guard(Operation *op, Bounds &bounds) {
  spillPlaces();
  SmallVector<Value> sizes = b.sizesOf(access.base);
  auto checkAll = [&](Value enabled, Coords indices) {
    for (auto [dim, index, size] : llvm::enumerate(indices, sizes))
      bounds.check(b, op, dim, enabled, index, size);
  };
  if (isa<vector::LoadOp>(op))
    return checkAll(b.truth(true), access.indices);
  b.forEach(b.numbers(access.type.getShape()), [&](Coords at) {
    Place place = locate(at);
    Value enabled = b.both(place.enabled, place.inside);
    if (!access.offsets)
      return checkAll(enabled, place.indices);
    // Upstream's vectorizer writes offsets that run on into other rows.
    Value position = b.number(0), total = b.number(1);
    for (auto [index, size] : llvm::zip_equal(place.indices, sizes)) {
      position = b.add(b.mul(position, size), index);
      total = b.mul(total, size);
    }
    bounds.check(b, op, Bounds::allDims, enabled, position, total);
  });
}

Value AccessSpeller::run() {
  spillPlaces();
  if (Value vector = access.stored ? access.stored : access.passThrough)
    operand = b.spill(vector);
  if (!access.stored)
    return b.define(access.type, [&](Coords at) { return read(at); });
  return b.fold(b.numbers(access.type.getShape()),
                isa<TensorType>(access.base.getType()) ? access.base : Value(),
                [&](Coords at, Value tensor) { return write(at, tensor); });
}

template <typename Op>
Access describe(Op op) {
  Access access{.base = op.getBase(), .type = op.getVectorType()};
  if constexpr (requires { op.getOffsets(); }) {
    access.indices = op.getOffsets();
    access.offsets = op.getIndices();
  } else {
    access.indices = op.getIndices();
  }
  if constexpr (requires { op.getPermutationMap(); }) {
    access.map = op.getPermutationMap();
  } else {
    size_t rank = access.indices.size();
    size_t dims = access.type.getRank() -
                  shapeOf(getElementTypeOrSelf(access.base)).size();
    access.map = AffineMap::getMinorIdentityMap(rank, std::min(rank, dims),
                                                op.getContext());
  }
  if constexpr (requires { op.getMask(); })
    if (op.getMask())
      access.masks.push_back(op.getMask());
  if constexpr (requires { op.getValueToStore(); })
    access.stored = op.getValueToStore();
  if constexpr (requires { op.getPassThru(); })
    access.passThrough = op.getPassThru();
  if constexpr (requires { op.getPadding(); })
    access.padding = op.getPadding();
  access.mayCross.assign(access.map.getNumResults(), isa<vector::LoadOp>(op));
  if constexpr (requires { op.getInBounds(); })
    for (auto [dim, mayCross] : llvm::enumerate(access.mayCross))
      mayCross = !op.isDimInBounds(dim);
  if (auto wrapper = dyn_cast<vector::MaskOp>(op->getParentOp())) {
    access.masks.push_back(wrapper.getMask());
    if (wrapper.hasPassthru())
      access.passThrough = wrapper.getPassthru();
  }
  access.compact = isa<vector::ExpandLoadOp, vector::CompressStoreOp>(op);
  return access;
}

bool stockHandles(Operation *op, const Access &access) {
  Type element = getElementTypeOrSelf(access.base);
  // LLVM cannot compile every access to a `bf16` vector.
  if (isa<VectorType, BFloat16Type>(element) ||
      storageType(element) != element ||
      isa<vector::MaskOp>(op->getParentOp()) || access.type.getRank() == 0)
    return false;
  if (isa<VectorTransferOpInterface>(op))
    return access.masks.empty() || access.map.isMinorIdentity();
  auto memref = dyn_cast<MemRefType>(access.base.getType());
  return access.type.getRank() == 1 && memref && memref.isLastDimUnitStride();
}

std::optional<Access> accessOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<Access>>(op)
      .Case<vector::TransferReadOp, vector::TransferWriteOp, vector::LoadOp,
            vector::StoreOp, vector::MaskedLoadOp, vector::MaskedStoreOp,
            vector::GatherOp, vector::ScatterOp, vector::ExpandLoadOp,
            vector::CompressStoreOp>([](auto typed) { return describe(typed); })
      .Default(std::nullopt);
}

/// The `vector.mask` around `op`, or else `op`.
Operation *withMask(Operation *op) {
  return isa<vector::MaskOp>(op->getParentOp()) ? op->getParentOp() : op;
}

/// LLVM pads the rows of a vector in memory, so a cast from scalars does not
/// line up. Its loads and stores go to those scalars instead.
LogicalResult bypassTypeCast(vector::TypeCastOp cast) {
  auto element = dyn_cast<VectorType>(cast.getType().getElementType());
  if (!element || isa<VectorType>(cast.getMemRefType().getElementType()))
    return success();
  for (Operation *user : llvm::make_early_inc_range(cast->getUsers())) {
    Speller b(user);
    bool loads = isa<memref::LoadOp, vector::LoadOp>(user);
    if (!loads && !isa<memref::StoreOp, vector::StoreOp>(user))
      continue;
    SmallVector<Value> indices(user->getOperands().drop_front(loads ? 1 : 2));
    indices.append(element.getRank(), b.number(0));
    Value result;
    if (loads)
      result = vector::LoadOp::create(b, element, cast.getMemref(), indices);
    else
      vector::StoreOp::create(b, user->getOperand(0), cast.getMemref(),
                              indices);
    b.replace(user, result);
  }
  Type scalar = element.getElementType();
  if (cast->use_empty())
    cast.erase();
  else if (storageType(scalar) != scalar ||
           (element.getRank() > 0 &&
            !llvm::isPowerOf2_64(element.getShape().back())))
    return cast.emitError() << "stock MLIR lays " << element
                            << " out in memory unlike its scalars";
  return success();
}

} // namespace

void guardVectorAccess(Operation *op, Bounds &bounds) {
  if (std::optional<Access> access = accessOf(op)) {
    Speller b(withMask(op));
    AccessSpeller(b, *access).guard(op, bounds);
    b.release();
  }
}

LogicalResult spellVectorAccesses(ModuleOp module) {
  for (Operation *op : collect<vector::TypeCastOp>(module))
    if (failed(bypassTypeCast(cast<vector::TypeCastOp>(op))))
      return failure();
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (!isa<vector::YieldOp, vector::MaskOp>(op))
      ops.push_back(op);
  });
  for (Operation *op : ops)
    if (auto access = accessOf(op); access && !stockHandles(op, *access)) {
      Speller b(withMask(op));
      b.replace(withMask(op), AccessSpeller(b, *access).run());
    }
  return success();
}

} // namespace lanewise::reference
