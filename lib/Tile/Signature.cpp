// The entry function's arguments and results, as the buffers that a runtime
// has.

#include "Analysis/Edges.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Import/Import.h"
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

/// A buffer with the layout of `type` and the sizes of `array`. Strides that
/// the type leaves open are the tightest that do not overlap.
Value allocateStrided(IndexBuilder &index, MemRefType type, Value array) {
  auto [declared, declaredOffset] = type.getStridesAndOffset();
  Indices sizes = resolveView(index, array).sizes;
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
  Value room = memref::AllocOp::create(index.builder, index.loc,
                                       index.fold(offset + span + 1),
                                       type.getElementType());
  return viewAs(index, type, room,
                {.offset = offset, .sizes = sizes, .strides = strides});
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
  FactCache facts;
  IndexBuilder index(builder, loc, facts);
  Value strided = allocateStrided(index, cast<MemRefType>(type), buffer);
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
