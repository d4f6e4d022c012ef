#include "Reference/Harness.h"

#include "Reference/Speller.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

using Coords = Speller::Coords;

bool isArray(Type type) { return isa<BaseMemRefType, TensorType>(type); }

/// A scalar or a vector: an element of `type`, or else `type` itself.
Type elementOf(Type type) {
  return isArray(type) ? getElementTypeOrSelf(type) : type;
}

/// Whether an array's elements already lie as an `Array` holds them.
bool isStoredAsIs(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  Type element = elementOf(type);
  return isArray(type) && (!memref || memref.getLayout().isIdentity()) &&
         !isa<VectorType>(element) && storageType(element) == element;
}

constexpr StringLiteral writeNumberName = "write_number";

class HarnessBuilder {
public:
  explicit HarnessBuilder(func::FuncOp entry) : b(entry) {}
  void build(func::FuncOp entry, ArrayRef<Array> inputs);

private:
  void transfer(StringRef function, int descriptor, Value memory);
  Value allocate(Type type, ArrayRef<int64_t> shape);
  Value readValue(Type type, ArrayRef<int64_t> shape);
  void writeValue(Value value);
  void writeNumber(Value number);
  void buildWriteNumber();
  void buildOutOfRange();
  func::FuncOp enterFunction(StringRef name, unsigned numbers);

  Speller b;
};

/// Calls the C library's `read` or `write` on all of `memory`.
void HarnessBuilder::transfer(StringRef function, int descriptor,
                              Value memory) {
  Type element = getElementTypeOrSelf(memory);
  Value bytes =
      b.number(element.isIndex() ? 8 : element.getIntOrFloatBitWidth() / 8);
  for (Value size : b.sizesOf(memory))
    bytes = b.mul(bytes, size);
  func::CallOp::create(
      b, function, b.getIndexType(),
      ValueRange{arith::ConstantIntOp::create(b, descriptor, 32),
                 memref::ExtractAlignedPointerAsIndexOp::create(b, memory),
                 bytes});
}

/// Room for an array of `type`. Dynamic strides step over all that is placed.
Value HarnessBuilder::allocate(Type type, ArrayRef<int64_t> shape) {
  auto memref = dyn_cast<MemRefType>(type);
  Type element = elementOf(type);
  if (!memref || memref.getLayout().isIdentity())
    return b.allocate(MemRefType::get(shape, element));
  auto [strides, offset] = memref.getStridesAndOffset();
  int64_t before = 0, extent = 1;
  for (bool dynamic : {false, true})
    for (size_t dim = shape.size(); dim-- > 0;) {
      if (ShapedType::isDynamic(strides[dim]) != dynamic)
        continue;
      if (dynamic)
        strides[dim] = extent;
      int64_t reach = std::max<int64_t>(shape[dim] - 1, 0) * strides[dim];
      before += std::max<int64_t>(-reach, 0);
      extent += std::abs(reach);
    }
  if (ShapedType::isDynamic(offset))
    offset = before;
  auto layout = StridedLayoutAttr::get(b.getContext(), offset, strides);
  return memref::ReinterpretCastOp::create(
      b, MemRefType::get(shape, element, layout),
      b.allocate(MemRefType::get(offset + extent, element)), offset, shape,
      strides);
}

Value HarnessBuilder::readValue(Type type, ArrayRef<int64_t> shape) {
  Type element = elementOf(type);
  Type scalar = getElementTypeOrSelf(element);
  Value bytes = b.allocate(MemRefType::get(shape, storageType(scalar)));
  transfer("read", 0, bytes);
  if (!isArray(type))
    return b.reload({bytes, type});

  shape = shape.drop_back(shapeOf(element).size());
  Value array = bytes;
  if (!isStoredAsIs(type)) {
    array = allocate(type, shape);
    Elements one = b.scratch(element);
    b.forEach(b.numbers(shape), [&](Coords outer) {
      b.forEach(b.numbers(shapeOf(element)), [&](Coords inner) {
        auto at = llvm::to_vector(llvm::concat<Value>(outer, inner));
        b.set(one, inner, b.load(bytes, at));
      });
      b.store(b.reload(one), array, outer);
    });
  }
  if (isa<TensorType>(type))
    return bufferization::ToTensorOp::create(
        b, RankedTensorType::get(shape, element), array, /*restrict=*/true);
  return array;
}

void HarnessBuilder::writeNumber(Value number) {
  func::CallOp::create(b, writeNumberName, TypeRange(), number);
}

void HarnessBuilder::writeValue(Value value) {
  Type element = elementOf(value.getType());
  Type stored = storageType(getElementTypeOrSelf(element));
  SmallVector<Value> outer;
  if (isArray(value.getType()))
    outer = b.sizesOf(value);
  SmallVector<Value> sizes = outer;
  sizes.append(b.numbers(shapeOf(element)));
  writeNumber(b.number(std::ssize(sizes)));
  for (Value size : sizes)
    writeNumber(size);
  if (isa<MemRefType>(value.getType()) && isStoredAsIs(value.getType()))
    return transfer("write", 1, value);

  SmallVector<int64_t> dynamic(sizes.size(), ShapedType::kDynamic);
  Value bytes = b.allocate(MemRefType::get(dynamic, stored), sizes);
  b.forEach(outer, [&](Coords at) {
    Value one = isArray(value.getType()) ? b.load(value, at) : value;
    if (!isa<VectorType>(element)) {
      b.store(b.convert(one, stored), bytes, at);
      return;
    }
    Elements lanes = b.spill(one);
    b.forEach(b.numbers(shapeOf(element)), [&](Coords inner) {
      b.store(b.load(lanes.memory, inner), bytes,
              llvm::to_vector(llvm::concat<Value>(at, inner)));
    });
  });
  transfer("write", 1, bytes);
}

/// Adds a function of so many `index`es, and goes on in its body.
func::FuncOp HarnessBuilder::enterFunction(StringRef name, unsigned numbers) {
  SmallVector<Type> inputs(numbers, b.getIndexType());
  auto function = func::FuncOp::create(b, name, b.getFunctionType(inputs, {}));
  b.setInsertionPointToStart(function.addEntryBlock());
  b.setInsertionPoint(func::ReturnOp::create(b));
  return function;
}

void HarnessBuilder::buildWriteNumber() {
  OpBuilder::InsertionGuard restore(b);
  Value number = enterFunction(writeNumberName, 1).getArgument(0);
  transfer("write", 1, b.spill(number).memory);
}

void HarnessBuilder::buildOutOfRange() {
  OpBuilder::InsertionGuard restore(b);
  func::FuncOp function = enterFunction(outOfRangeName, 3);
  writeNumber(b.number(outOfRangeMark));
  for (Value number : function.getArguments())
    writeNumber(number);
  func::CallOp::create(b, "_exit", TypeRange(),
                       Value(arith::ConstantIntOp::create(b, 0, 32)));
}

void HarnessBuilder::build(func::FuncOp entry, ArrayRef<Array> inputs) {
  Type index = b.getIndexType(), word = b.getI32Type();
  for (StringRef name : {"read", "write"})
    func::FuncOp::create(b, name,
                         b.getFunctionType({word, index, index}, index))
        .setPrivate();
  func::FuncOp::create(b, "_exit", b.getFunctionType(word, {})).setPrivate();
  buildWriteNumber();
  buildOutOfRange();
  enterFunction(harnessName, 0);

  SmallVector<Value> values, arguments;
  for (auto [type, input] : llvm::zip_equal(entry.getArgumentTypes(), inputs)) {
    Value value = values.emplace_back(readValue(type, input.shape));
    if (value.getType() != type && isa<TensorType>(type))
      value = tensor::CastOp::create(b, type, value);
    else if (value.getType() != type)
      value = memref::CastOp::create(b, type, value);
    arguments.push_back(value);
  }
  for (Value result : func::CallOp::create(b, entry, arguments).getResults())
    writeValue(result);
  for (Value value : values)
    if (isa<MemRefType>(value.getType()))
      writeValue(value);
}

bool canCross(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  auto memref = dyn_cast<MemRefType>(type);
  return (!shaped || shaped.hasRank()) && (!memref || memref.isStrided()) &&
         getElementTypeOrSelf(elementOf(type)).isIntOrIndexOrFloat();
}

} // namespace

LogicalResult addHarness(func::FuncOp entry, ArrayRef<Array> inputs) {
  if (inputs.size() != entry.getNumArguments())
    return entry.emitError() << "expected " << entry.getNumArguments()
                             << " inputs, but got " << inputs.size();
  for (Type type : llvm::concat<const Type>(entry.getArgumentTypes(),
                                            entry.getResultTypes()))
    if (!canCross(type))
      return entry.emitError() << "cannot pass " << type << " as an array";

  HarnessBuilder(entry).build(entry, inputs);
  return success();
}

} // namespace lanewise::reference
