// With `VK_KHR_cooperative_matrix` alone, a lane can go through its elements of
// a matrix, but is not told where they lie. It finds that out from a matrix of
// the same type that it loads from a table of positions.

#include "Legalize/Threads/Matrices.h"
#include "Vectors/Generators.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The matrix of `f32` or `i32` whose elements count up in row-major order.
Value loadPositions(LaneBuilder &builder, MatrixType type) {
  Type element = type.getElementType();
  int64_t count = type.getRows() * type.getColumns();
  SmallVector<Attribute> positions;
  for (int64_t i = 0; i < count; ++i)
    positions.push_back(
        element.isInteger()
            ? Attribute(builder.getIntegerAttr(element, i))
            : builder.getFloatAttr(element, static_cast<double>(i)));
  Value table = constantTable(
      builder, builder.getLoc(),
      DenseElementsAttr::get(RankedTensorType::get(count, element), positions));
  Value start = builder.index(0);
  return ReadMatrixOp::create(builder, type, table, start,
                              builder.index(type.getColumns()),
                              /*column_major=*/false);
}

/// Replaces `op` by a loop in which `compute` gets a position in the lane and
/// the operands' elements there.
void replaceByLoop(LaneBuilder &builder, Operation *op,
                   function_ref<Value(Value, SmallVector<Value>)> compute) {
  auto type = cast<MatrixType>(op->getResultTypes()[0]);
  Value length = MatrixLengthOp::create(builder, builder.getIndexType(), type);
  op->getResult(0).replaceAllUsesWith(
      builder.loop(length, 1, op->getOperand(0), [&](Value i, Value matrix) {
        SmallVector<Value> elements;
        for (Value operand : op->getOperands())
          elements.push_back(ExtractElementOp::create(
              builder, type.getElementType(), operand, i));
        return InsertElementOp::create(builder, type, compute(i, elements),
                                       matrix, i);
      }));
  op->erase();
}

void lowerMap(MapMatrixOp op, const Geometry &geometry) {
  LaneBuilder builder(op, geometry);
  MatrixType type = op.getType();
  bool needsPlace = !op.getBody().getArgument(0).use_empty() ||
                    !op.getBody().getArgument(1).use_empty();
  Value positions = needsPlace ? loadPositions(builder, type) : Value();
  replaceByLoop(builder, op, [&](Value i, SmallVector<Value> elements) {
    Value position = builder.word(0), columns = builder.word(type.getColumns());
    if (positions)
      position = ExtractElementOp::create(builder, type.getElementType(),
                                          positions, i);
    if (!position.getType().isInteger())
      position =
          arith::FPToUIOp::create(builder, builder.getI32Type(), position);
    Value row = arith::DivUIOp::create(builder, position, columns);
    Value column = arith::RemUIOp::create(builder, position, columns);
    elements.insert(elements.begin(), {row, column});
    return applyBody(builder, op, elements);
  });
}

} // namespace

void loopOverElements(gpu::GPUFuncOp kernel, const Geometry &geometry,
                      const Target &target) {
  using enum gpu::MMAElementwiseOp;
  kernel.walk([&](Operation *op) {
    if (auto map = dyn_cast<MapMatrixOp>(op);
        map && !target.has(Feature::CooperativeMatrix2))
      return lowerMap(map, geometry);
    auto each = dyn_cast<MatrixArithmeticOp>(op);
    if (!each || !llvm::is_contained({MAXF, MINF}, kindOf(each)))
      return;
    LaneBuilder builder(op, geometry);
    replaceByLoop(builder, op, [&](Value, const SmallVector<Value> &elements) {
      return applyElementwise(builder, kindOf(each), elements);
    });
  });
}

} // namespace lanewise
