#include "Vectors/Rearrangement.h"

#include "Dialect/Dialect.h"
#include "Vectors/Generators.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

using Coords = ArrayRef<Index>;

Index positionIn(IndexBuilder &index, Value source, Coords coords) {
  return index.linearize(coords, asIndices(shapeOf(source)));
}

Shape integers(ArrayAttr attribute) {
  return Shape(llvm::map_range(attribute.getAsRange<IntegerAttr>(),
                               [](IntegerAttr a) { return a.getInt(); }));
}

bool isConstant(Value value) { return getConstantIntValue(value).has_value(); }

/// A position outside the vector gives poison, so any element will do.
Indices clamped(IndexBuilder &index, ArrayRef<OpFoldResult> position,
                Value vector) {
  Indices coords;
  for (auto [coord, size] : llvm::zip(position, shapeOf(vector)))
    coords.push_back(index.max(index.min(index.of(coord), size - 1), 0));
  return coords;
}

/// `part` over `whole`, with its first element at `corner`.
Index overlaid(IndexBuilder &index, Value part, Value whole, Coords corner,
               Coords coords) {
  ArrayRef<int64_t> shape = shapeOf(part);
  size_t lead = coords.size() - shape.size();
  Predicate inside;
  Indices within;
  for (size_t dim = 0; dim < coords.size(); ++dim) {
    Index coord = coords[dim] - (dim < corner.size() ? corner[dim] : 0);
    if (dim < lead) {
      inside = index.both(inside, index.equal(coord, 0));
      continue;
    }
    inside = index.both(inside, index.inRange(coord, shape[dim - lead]));
    within.push_back(coord);
  }
  return index.select(inside, positionIn(index, part, within),
                      positionIn(index, whole, coords) + numElements(part));
}

Rearrangement describe(vector::ExtractOp op) {
  return {{op.getSource()},
          [op](IndexBuilder &index, Coords coords) mutable {
            Indices at = clamped(index, op.getMixedPosition(), op.getSource());
            llvm::append_range(at, coords);
            at.resize(shapeOf(op.getSource()).size());
            return positionIn(index, op.getSource(), at);
          },
          llvm::all_of(op.getDynamicPosition(), isConstant)};
}

Rearrangement describe(vector::InsertOp op) {
  return {{op.getValueToStore(), op.getDest()},
          [op](IndexBuilder &index, Coords coords) mutable {
            return overlaid(index, op.getValueToStore(), op.getDest(),
                            clamped(index, op.getMixedPosition(), op.getDest()),
                            coords);
          },
          llvm::all_of(op.getDynamicPosition(), isConstant)};
}

Rearrangement describe(vector::ExtractStridedSliceOp op) {
  return {{op.getSource()},
          [source = op.getSource(), offsets = integers(op.getOffsets())](
              IndexBuilder &index, Coords coords) {
            Indices at(coords);
            for (auto [coord, offset] : llvm::zip(at, offsets))
              coord += offset;
            return positionIn(index, source, at);
          }};
}

Rearrangement describe(vector::InsertStridedSliceOp op) {
  return {{op.getValueToStore(), op.getDest()},
          [op, corner = asIndices(integers(op.getOffsets()))](
              IndexBuilder &index, Coords coords) mutable {
            return overlaid(index, op.getValueToStore(), op.getDest(), corner,
                            coords);
          }};
}

Rearrangement describe(vector::ShuffleOp op) {
  SmallVector<int32_t> rows;
  for (int64_t row : op.getMask())
    rows.push_back(static_cast<int32_t>(std::max<int64_t>(row, 0)));
  Attribute table = Builder(op).getI32TensorAttr(rows);
  return {{op.getV1(), op.getV2()},
          [rows, table, result = op.getResult()](IndexBuilder &index,
                                                 Coords coords) {
            Indices at(coords);
            at[0] =
                at[0].isConstant() && at[0].constant() < std::ssize(rows)
                    ? Index(rows[at[0].constant()])
                    : lookUpIndex(index, cast<DenseElementsAttr>(table), at[0]);
            return positionIn(index, result, at);
          }};
}

Rearrangement describe(vector::InterleaveOp op) {
  return {{op.getLhs(), op.getRhs()},
          [op](IndexBuilder &index, Coords coords) mutable {
            Index flat = positionIn(index, op.getResult(), coords);
            return index.floorDiv(flat, 2) +
                   index.mod(flat, 2) * numElements(op.getLhs());
          }};
}

} // namespace

ArrayRef<int64_t> shapeOf(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

int64_t numElements(Value value) { return llvm::product_of(shapeOf(value)); }

std::optional<Rearrangement> Rearrangement::of(Value result) {
  Operation *op = result.getDefiningOp();
  if (!op)
    return std::nullopt;
  int64_t number = cast<OpResult>(result).getResultNumber();
  // Row-major order, taking every `step`th element from `number` on.
  auto inOrder = [&](int64_t step) {
    return Rearrangement{
        op->getOperands(), [=](IndexBuilder &index, Coords coords) {
          return positionIn(index, result, coords) * step + number;
        }};
  };
  if (isa<ConvertOp>(op))
    return inOrder(1);
  if (std::optional<DimMap> dims = followedDims(op))
    return Rearrangement{op->getOperands(),
                         [op, dims](IndexBuilder &index, Coords coords) {
                           return positionIn(index, op->getOperand(0),
                                             pick<Index>(coords, *dims, 0));
                         }};
  return TypeSwitch<Operation *, std::optional<Rearrangement>>(op)
      .Case<vector::ExtractOp, vector::InsertOp, vector::ExtractStridedSliceOp,
            vector::InsertStridedSliceOp, vector::ShuffleOp,
            vector::InterleaveOp>([](auto typed) { return describe(typed); })
      .Case<vector::ShapeCastOp, vector::FromElementsOp, vector::ToElementsOp>(
          [&](auto) { return inOrder(1); })
      .Case([&](vector::DeinterleaveOp) { return inOrder(2); })
      .Default(std::nullopt);
}

std::optional<DimMap> followedDims(Operation *op) {
  if (!isa<vector::BroadcastOp, vector::TransposeOp, vector::ShapeCastOp>(op))
    return std::nullopt;
  ArrayRef<int64_t> from = shapeOf(op->getOperand(0));
  ArrayRef<int64_t> to = shapeOf(op->getResult(0));
  DimMap dims(from.size(), noDim);
  if (auto transpose = dyn_cast<vector::TransposeOp>(op)) {
    for (auto [result, source] : llvm::enumerate(transpose.getPermutation()))
      dims[source] = static_cast<int>(result);
    return dims;
  }
  size_t next = 0;
  for (auto [dim, size] : llvm::enumerate(from)) {
    if (size == 1)
      continue;
    if (isa<vector::BroadcastOp>(op))
      next = to.size() - from.size() + dim;
    while (to[next] == 1)
      ++next;
    if (to[next] != size)
      return std::nullopt;
    dims[dim] = static_cast<int>(next++);
  }
  return dims;
}

} // namespace lanewise
