#include "Reference/Speller.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise::reference {

Type storageType(Type scalar) {
  auto integer = dyn_cast<IntegerType>(scalar);
  if (!integer)
    return scalar;
  return IntegerType::get(scalar.getContext(),
                          std::bit_ceil(std::max(integer.getWidth(), 8U)));
}

ArrayRef<int64_t> shapeOf(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getShape() : ArrayRef<int64_t>();
}

SmallVector<Value> project(AffineMap map, ValueRange point) {
  return llvm::map_to_vector(map.getResults(), [&](AffineExpr expr) {
    return point[cast<AffineDimExpr>(expr).getPosition()];
  });
}

Value Speller::number(int64_t value) {
  return arith::ConstantIndexOp::create(*this, value);
}

SmallVector<Value> Speller::numbers(ArrayRef<int64_t> values) {
  return llvm::map_to_vector(values, [&](int64_t v) { return number(v); });
}

Value Speller::add(Value a, Value b) {
  return arith::AddIOp::create(*this, a, b);
}

Value Speller::mul(Value a, Value b) {
  return arith::MulIOp::create(*this, a, b);
}

Value Speller::div(Value a, Value b) {
  return arith::DivUIOp::create(*this, a, b);
}

Value Speller::rem(Value a, Value b) {
  return arith::RemUIOp::create(*this, a, b);
}

Value Speller::less(Value a, Value b) {
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::ult, a, b);
}

Value Speller::equal(Value a, Value b) {
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, a, b);
}

Value Speller::both(Value a, Value b) {
  return arith::AndIOp::create(*this, a, b);
}

Value Speller::truth(bool value) {
  return arith::ConstantOp::create(*this, getBoolAttr(value));
}

Value Speller::select(Value condition, Value a, Value b) {
  return arith::SelectOp::create(*this, condition, a, b);
}

Value Speller::convert(Value value, Type scalar) {
  Type from = getElementTypeOrSelf(value);
  if (from == scalar)
    return value;
  auto vector = dyn_cast<VectorType>(value.getType());
  Type type = vector ? vector.clone(scalar) : scalar;
  if (from.isIndex() || scalar.isIndex())
    return arith::IndexCastOp::create(*this, type, value);
  if (isa<FloatType>(from) != isa<FloatType>(scalar))
    return arith::SIToFPOp::create(*this, type, value);
  if (from.getIntOrFloatBitWidth() == scalar.getIntOrFloatBitWidth())
    return convert(convert(value, getF32Type()), scalar);
  bool widens = from.getIntOrFloatBitWidth() < scalar.getIntOrFloatBitWidth();
  if (isa<FloatType>(scalar))
    return widens ? Value(arith::ExtFOp::create(*this, type, value))
                  : arith::TruncFOp::create(*this, type, value);
  return widens ? Value(arith::ExtSIOp::create(*this, type, value))
                : arith::TruncIOp::create(*this, type, value);
}

SmallVector<Value> Speller::sizesOf(Value shaped) {
  return llvm::map_to_vector(
      llvm::seq(cast<ShapedType>(shaped.getType()).getRank()),
      [&](int64_t dim) -> Value {
        if (isa<TensorType>(shaped.getType()))
          return tensor::DimOp::create(*this, shaped, dim);
        return memref::DimOp::create(*this, shaped, dim);
      });
}

Value Speller::load(Value shaped, Coords coords) {
  if (isa<TensorType>(shaped.getType()))
    return tensor::ExtractOp::create(*this, shaped, coords);
  return memref::LoadOp::create(*this, shaped, coords);
}

Value Speller::store(Value value, Value shaped, Coords coords) {
  if (isa<TensorType>(shaped.getType()))
    return tensor::InsertOp::create(*this, value, shaped, coords);
  memref::StoreOp::create(*this, value, shaped, coords);
  return {};
}

Value Speller::fold(Coords sizes, Value carried,
                    function_ref<Value(Coords, Value)> body) {
  SmallVector<Value> zeros(sizes.size(), number(0));
  SmallVector<Value> ones(sizes.size(), number(1));
  scf::ValueVector initial(carried ? 1 : 0, carried);
  auto results =
      scf::buildLoopNest(
          *this, getLoc(), zeros, sizes, ones, initial,
          [&](OpBuilder &, Location, Coords coords, ValueRange values) {
            Value next = body(coords, carried ? values.front() : Value());
            return scf::ValueVector(initial.size(), next);
          })
          .results;
  return carried ? results.front() : Value();
}

void Speller::forEach(Coords sizes, function_ref<void(Coords)> body) {
  fold(sizes, {}, [&](Coords coords, Value) {
    body(coords);
    return Value();
  });
}

Value Speller::when(Value condition, Value otherwise,
                    function_ref<Value()> body) {
  auto yield = [&](Value value) {
    scf::YieldOp::create(*this, SmallVector<Value>(otherwise ? 1 : 0, value));
  };
  auto branch = scf::IfOp::create(
      *this, condition, [&](OpBuilder &, Location) { yield(body()); },
      [&](OpBuilder &, Location) { yield(otherwise); });
  return otherwise ? branch.getResult(0) : Value();
}

Value Speller::allocate(MemRefType type, Coords dynamicSizes) {
  return allocations.emplace_back(
      memref::AllocOp::create(*this, type, dynamicSizes));
}

Elements Speller::scratch(Type type) {
  Type stored = storageType(getElementTypeOrSelf(type));
  return {allocate(MemRefType::get(shapeOf(type), stored)), type};
}

Elements Speller::spill(Value value) {
  Elements elements = scratch(value.getType());
  size_t rank = shapeOf(elements.type).size();
  if (rank > 0)
    vector::TransferWriteOp::create(
        *this, convert(value, getElementTypeOrSelf(elements.memory)),
        elements.memory, SmallVector<Value>(rank, number(0)),
        ArrayRef<bool>(SmallVector<bool>(rank, true)));
  else if (isa<VectorType>(elements.type))
    set(elements, {}, vector::ExtractOp::create(*this, value));
  else
    set(elements, {}, value);
  return elements;
}

Value Speller::get(const Elements &elements, Coords coords) {
  return convert(load(elements.memory, coords),
                 getElementTypeOrSelf(elements.type));
}

void Speller::set(const Elements &elements, Coords coords, Value value) {
  store(convert(value, getElementTypeOrSelf(elements.memory)), elements.memory,
        coords);
}

Value Speller::reload(const Elements &elements) {
  auto type = dyn_cast<VectorType>(elements.type);
  if (!type)
    return get(elements, {});
  if (type.getRank() == 0)
    return vector::BroadcastOp::create(*this, type, get(elements, {}));
  Value stored = vector::TransferReadOp::create(
      *this, type.clone(getElementTypeOrSelf(elements.memory)), elements.memory,
      SmallVector<Value>(type.getRank(), number(0)), std::nullopt,
      ArrayRef<bool>(SmallVector<bool>(type.getRank(), true)));
  return convert(stored, type.getElementType());
}

Value Speller::define(Type type, function_ref<Value(Coords)> element) {
  Elements result = scratch(type);
  forEach(numbers(shapeOf(type)),
          [&](Coords coords) { set(result, coords, element(coords)); });
  return reload(result);
}

void Speller::release() {
  for (Value memory : std::exchange(allocations, {}))
    memref::DeallocOp::create(*this, memory);
}

void Speller::replace(Operation *op, ArrayRef<Value> results) {
  release();
  op->replaceAllUsesWith(results.take_front(op->getNumResults()));
  op->erase();
}

} // namespace lanewise::reference
