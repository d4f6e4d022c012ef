#include "Vectors/Registers.h"

#include "Vectors/Layouts.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

int64_t widthOf(Value vector) {
  return cast<VectorType>(vector.getType()).getNumElements();
}

} // namespace

void unpack(Value value, Registers &registers) {
  if (!isa<VectorType>(value.getType())) {
    registers.push_back({value});
    return;
  }
  for (int lane = 0; lane < widthOf(value); ++lane)
    registers.push_back({value, lane});
}

Registers select(ArrayRef<Element> registers, ArrayRef<int64_t> which) {
  return Registers(
      llvm::map_range(which, [&](int64_t i) { return registers[i]; }));
}

SmallVector<Type> pieceTypes(Type element, size_t count) {
  SmallVector<Type> types;
  for (size_t start = 0; start < count; start += nativeWidth) {
    auto width = static_cast<int64_t>(std::min(nativeWidth, count - start));
    types.push_back(width == 1 ? element : VectorType::get(width, element));
  }
  return types;
}

Operation *applyToPieces(OpBuilder &builder, Operation *op, ValueRange pieces,
                         size_t width) {
  if (width == 1 && isa<vector::FMAOp>(op))
    return math::FmaOp::create(builder, op->getLoc(), pieces[0], pieces[1],
                               pieces[2]);
  Operation *copy = builder.clone(*op);
  dropLayouts(copy);
  copy->setOperands(pieces);
  for (Value result : copy->getResults())
    result.setType(pieceTypes(getElementTypeOrSelf(result), width).front());
  return copy;
}

Value Packer::pack(ArrayRef<Element> elements) {
  if (elements.size() == 1 && elements.front().lane < 0)
    return elements.front().value;
  decltype(built)::key_type key = {
      reinterpret_cast<intptr_t>(builder.getInsertionBlock())};
  for (const Element &element : elements)
    key.append({reinterpret_cast<intptr_t>(element.value.getAsOpaquePointer()),
                element.lane});
  Value &result = built[key];
  if (!result)
    result = build(elements);
  return result;
}

/// Null unless the elements are lanes of at most two vectors.
Value Packer::shuffle(ArrayRef<Element> elements) {
  Value first = elements.front().value, second = first;
  SmallVector<int64_t> lanes;
  for (const auto &[value, lane] : elements) {
    if (lane < 0 || (value != first && second != first && value != second))
      return {};
    if (value != first)
      second = value;
    lanes.push_back(value == first ? lane : widthOf(first) + lane);
  }
  if (llvm::equal(lanes, llvm::seq(widthOf(first))))
    return first;
  return vector::ShuffleOp::create(builder, loc, first, second, lanes);
}

Value Packer::build(ArrayRef<Element> elements) {
  const Element &first = elements.front();
  if (elements.size() == 1)
    return vector::ExtractOp::create(builder, loc, first.value, first.lane);
  if (Value shuffled = shuffle(elements))
    return shuffled;
  auto type =
      VectorType::get(std::ssize(elements), getElementTypeOrSelf(first.value));
  SmallVector<Value> scalars;
  SmallVector<Attribute> constants;
  for (const Element &element : elements) {
    scalars.push_back(pack(element));
    if (auto constant = scalars.back().getDefiningOp<arith::ConstantOp>())
      constants.push_back(constant.getValue());
  }
  if (constants.size() == scalars.size())
    return arith::ConstantOp::create(builder, loc,
                                     DenseElementsAttr::get(type, constants));
  if (llvm::all_equal(scalars))
    return vector::BroadcastOp::create(builder, loc, type, scalars.front());
  return vector::FromElementsOp::create(builder, loc, type, scalars);
}

SmallVector<Value> Packer::pieces(ArrayRef<Element> registers) {
  SmallVector<Value> values;
  for (size_t start = 0; start < registers.size(); start += nativeWidth)
    values.push_back(pack(registers.drop_front(start).take_front(nativeWidth)));
  return values;
}

Registers Packer::map(ArrayRef<Registers> operands,
                      function_ref<Value(ValueRange)> apply) {
  Registers result;
  for (size_t start = 0; start < operands.front().size();
       start += nativeWidth) {
    SmallVector<Value> values;
    for (ArrayRef<Element> operand : operands)
      values.push_back(pack(operand.drop_front(start).take_front(nativeWidth)));
    unpack(apply(values), result);
  }
  return result;
}

} // namespace lanewise
