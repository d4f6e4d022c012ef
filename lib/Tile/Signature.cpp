// The entry function's arguments and results, as the buffers that a runtime
// has.

#include "Analysis/Phis.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Tile/Tile.h"

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

using namespace mlir;

namespace lanewise {
namespace {

MemRefType contiguous(Type type) {
  auto shaped = cast<ShapedType>(type);
  return MemRefType::get(shaped.getShape(), shaped.getElementType());
}

Operation *returnOf(func::FuncOp entry) {
  return entry.front().getTerminator();
}

bool isDonated(func::FuncOp entry, Value buffer) {
  auto argument = dyn_cast<BlockArgument>(buffer);
  return argument && argument.getOwner() == &entry.front() &&
         entry.getArgAttr(argument.getArgNumber(), donatedAttr);
}

void updateType(func::FuncOp entry) {
  entry.setFunctionType(FunctionType::get(entry.getContext(),
                                          entry.front().getArgumentTypes(),
                                          returnOf(entry)->getOperandTypes()));
}

bool isContiguous(MemRefType type) {
  auto [strides, offset] = type.getStridesAndOffset();
  auto [plain, zero] = contiguous(type).getStridesAndOffset();
  for (auto [stride, wanted] : llvm::zip_equal(strides, plain))
    if (ShapedType::isStatic(stride) && stride != wanted)
      return false;
  return offset == zero || ShapedType::isDynamic(offset);
}

Value standIn(OpBuilder &builder, func::FuncOp entry, Value buffer, Type type) {
  Location loc = buffer.getLoc();
  if (isa<VectorType>(type))
    return loadWhole(builder, type, buffer);
  if (isa<TensorType>(type))
    return bufferization::ToTensorOp::create(
        builder, loc, type, buffer,
        /*restrict=*/true,
        /*writable=*/isDonated(entry, buffer));
  if (isContiguous(cast<MemRefType>(type)))
    return memref::CastOp::create(builder, loc, type, buffer);
  Value strided = allocateAs(builder, cast<MemRefType>(type), buffer);
  memref::CopyOp::create(builder, loc, buffer, strided);
  OpBuilder atEnd(returnOf(entry));
  memref::CopyOp::create(atEnd, loc, strided, buffer);
  return strided;
}

} // namespace

void lowerArguments(func::FuncOp entry) {
  auto builder = OpBuilder::atBlockBegin(&entry.front());
  for (BlockArgument argument : entry.getArguments()) {
    Type type = argument.getType();
    if (!isa<ShapedType>(type) || type == contiguous(type))
      continue;
    auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    argument.setType(contiguous(type));
    Value original = standIn(builder, entry, argument, type);
    for (OpOperand *use : uses)
      use->set(original);
  }
  updateType(entry);
}

void lowerResults(func::FuncOp entry) {
  OpBuilder builder(returnOf(entry));
  for (OpOperand &result : returnOf(entry)->getOpOperands()) {
    Value value = result.get();
    if (auto tensor = dyn_cast<TensorType>(value.getType())) {
      result.set(bufferization::ToBufferOp::create(
          builder, value.getLoc(),
          bufferization::getMemRefTypeWithFullyDynamicLayout(tensor), value,
          /*read_only=*/true));
    } else if (!isa<MemRefType>(value.getType())) {
      result.set(memref::AllocOp::create(builder, value.getLoc(),
                                         slotType(value.getType())));
      storeWhole(builder, value, result.get());
    }
  }
  updateType(entry);
}

void isolateResults(func::FuncOp entry) {
  OpBuilder builder(returnOf(entry));
  DenseSet<Value> taken;
  for (OpOperand &result : returnOf(entry)->getOpOperands()) {
    Value value = result.get();
    while (auto cast = value.getDefiningOp<memref::CastOp>())
      value = cast.getSource();
    if ((!value.getDefiningOp<memref::AllocOp>() && !isDonated(entry, value)) ||
        value.getType() != contiguous(value.getType()) ||
        !taken.insert(value).second)
      value = copyOf(builder, value);
    result.set(value);
  }
  updateType(entry);
}

} // namespace lanewise
