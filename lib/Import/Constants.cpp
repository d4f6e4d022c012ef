// Work on constants alone is done here, so that no call repeats it: the
// transposes of a model's weights, and arithmetic on its small arrays.

#include "Import/Import.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using linalg::LinalgOp;

namespace lanewise {
namespace {

/// MLIR's folders take about a microsecond for each op and element.
constexpr int64_t mostEvaluated = 4096;

/// 0 unless the elements fill whole bytes.
int64_t elementBytes(ShapedType type) {
  Type element = type.getElementType();
  unsigned width = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  return width % 8 == 0 ? width / 8 : 0;
}

/// Empty unless each element has bytes of its own.
ArrayRef<char> bytesOf(ElementsAttr values) {
  ArrayRef<char> bytes;
  if (auto dense = dyn_cast<DenseElementsAttr>(values))
    bytes = dense.getRawData();
  else if (auto resource = dyn_cast<DenseResourceElementsAttr>(values))
    bytes = resource.getData();
  int64_t wanted =
      values.getNumElements() * elementBytes(values.getShapedType());
  return std::ssize(bytes) == wanted ? bytes : ArrayRef<char>();
}

/// Large tensors stay resources, which go to the data file as they are.
void densify(arith::ConstantOp constant) {
  if (auto sparse = dyn_cast<SparseElementsAttr>(constant.getValue()))
    constant.setValueAttr(DenseElementsAttr::get(
        sparse.getType(), llvm::to_vector(sparse.getValues<Attribute>())));
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
  if (resource && !bytesOf(resource).empty() &&
      (isa<VectorType>(resource.getType()) || resource.size() <= mostEvaluated))
    constant.setValueAttr(DenseElementsAttr::getFromRawBuffer(
        resource.getType(), resource.getData()));
}

/// MLIR folds a narrowing only where it is exact. Front ends write constants in
/// f64 and narrow them, which must not keep a model from devices without f64.
Attribute narrowed(arith::TruncFOp op, Attribute operand) {
  auto constant = dyn_cast_or_null<FloatAttr>(operand);
  if (!constant || op.getRoundingmode())
    return {};
  APFloat value = constant.getValue();
  bool inexact = false;
  value.convert(cast<FloatType>(op.getType()).getFloatSemantics(),
                APFloat::rmNearestTiesToEven, &inexact);
  return FloatAttr::get(op.getType(), value);
}

Attribute constantOf(Value value) {
  Attribute constant;
  matchPattern(value, m_Constant(&constant));
  return constant;
}

/// A constant operand, as the op's result walks through it.
struct Input {
  Attribute values;
  /// For each dimension of the result, in elements.
  SmallVector<int64_t> strides;
};

std::optional<Input> inputOf(LinalgOp op, OpOperand &operand) {
  Value source = operand.get();
  while (isa_and_nonnull<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(
      source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  AffineMap map = op.getMatchingIndexingMap(&operand).compose(
      inversePermutation(op.getMatchingIndexingMap(op.getDpsInitOperand(0))));
  Input input = {constantOf(source), SmallVector<int64_t>(map.getNumDims())};
  if (!input.values || !map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return std::nullopt;
  for (auto [index, stride] :
       llvm::zip(map.getResults(), computeStrides(op.getShape(&operand))))
    if (auto dim = dyn_cast<AffineDimExpr>(index))
      input.strides[dim.getPosition()] = stride;
  return input;
}

/// Appends the elements of `from` to `to`, in the order that the strides give.
void rearrange(ArrayRef<int64_t> shape, ArrayRef<int64_t> strides,
               int64_t bytes, const char *from, char *&to) {
  if (shape.empty()) {
    to = std::copy_n(from, bytes, to);
    return;
  }
  for (int64_t i = 0; i < shape.front(); ++i)
    rearrange(shape.drop_front(), strides.drop_front(), bytes,
              from + i * strides.front() * bytes, to);
}

/// The value that the body yields, or null.
Attribute evaluateBody(Block &body, DenseMap<Value, Attribute> &known) {
  auto valueOf = [&](Value value) {
    return value.getParentBlock() == &body ? known.lookup(value)
                                           : constantOf(value);
  };
  for (Operation &op : body.without_terminator()) {
    auto operands = llvm::map_to_vector(op.getOperands(), valueOf);
    if (llvm::is_contained(operands, nullptr))
      return {};
    if (isa<cf::AssertOp>(op) && matchPattern(operands[0], m_One()))
      continue;
    SmallVector<OpFoldResult> results;
    if (auto narrowing = dyn_cast<arith::TruncFOp>(op))
      results.push_back(narrowed(narrowing, operands[0]));
    else if (failed(op.fold(operands, results)) || results.empty())
      return {};
    for (auto [value, result] : llvm::zip_equal(op.getResults(), results))
      known[value] = isa_and_present<Value>(result)
                         ? valueOf(cast<Value>(result))
                         : dyn_cast_if_present<Attribute>(result);
  }
  return valueOf(body.getTerminator()->getOperand(0));
}

TypedAttr evaluate(LinalgOp op, ArrayRef<Input> inputs, ShapedType type) {
  // Folders may change an op.
  OwningOpRef<LinalgOp> copy = cast<LinalgOp>(op->clone());
  Block &body = *copy->getBlock();
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  SmallVector<Attribute> elements;
  DenseMap<Value, Attribute> known;
  for (int64_t position = 0; position < type.getNumElements(); ++position) {
    SmallVector<int64_t> coords = delinearize(position, strides);
    for (auto [argument, input] : llvm::zip(body.getArguments(), inputs)) {
      auto dense = dyn_cast<DenseElementsAttr>(input.values);
      known[argument] =
          dense ? dense.getValues<Attribute>()[linearize(coords, input.strides)]
                : input.values;
    }
    elements.push_back(evaluateBody(body, known));
    if (!isa_and_nonnull<IntegerAttr, FloatAttr>(elements.back()))
      return {};
  }
  return DenseElementsAttr::get(type, elements);
}

/// Null unless `op` maps constants to an array no larger than they are.
TypedAttr fold(LinalgOp op, int64_t &resources) {
  if (op->getNumResults() != 1 || !op.hasPureTensorSemantics() ||
      op.hasDynamicShape() ||
      !op.getMatchingIndexingMap(op.getDpsInitOperand(0)).isPermutation())
    return {};
  auto type = cast<ShapedType>(op->getResultTypes()[0]);
  SmallVector<Input> inputs;
  int64_t largest = 0;
  for (OpOperand *operand : op.getDpsInputOperands()) {
    std::optional<Input> input = inputOf(op, *operand);
    if (!input)
      return {};
    if (auto values = dyn_cast<ElementsAttr>(input->values))
      largest = std::max(largest, values.getNumElements());
    inputs.push_back(*input);
  }
  if (type.getNumElements() == 0 || type.getNumElements() > largest)
    return {};
  if (largest <= mostEvaluated)
    return evaluate(op, inputs, type);

  Block &body = *op.getBlock();
  if (inputs.size() != 1 || !llvm::hasSingleElement(body) ||
      body.front().getOperand(0) != body.getArgument(0))
    return {};
  ArrayRef<char> from = bytesOf(cast<ElementsAttr>(inputs[0].values));
  if (from.empty())
    return {};
  AsmResourceBlob blob = HeapAsmResourceBlob::allocate(
      type.getNumElements() * elementBytes(type), alignof(int64_t));
  char *to = blob.getMutableData().data();
  rearrange(type.getShape(), inputs[0].strides, elementBytes(type), from.data(),
            to);
  return DenseResourceElementsAttr::get(
      type, "folded" + std::to_string(resources++), std::move(blob));
}

} // namespace

void foldConstants(func::FuncOp entry) {
  IRRewriter rewriter(entry.getContext());
  int64_t resources = 0;
  entry.walk([&](Operation *op) {
    TypedAttr value;
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      densify(constant);
    else if (auto narrowing = dyn_cast<arith::TruncFOp>(op))
      value = cast_or_null<TypedAttr>(
          narrowed(narrowing, constantOf(narrowing.getIn())));
    else if (auto structured = dyn_cast<LinalgOp>(op))
      value = fold(structured, resources);
    if (!value)
      return;
    rewriter.setInsertionPoint(op);
    rewriter.replaceOpWithNewOp<arith::ConstantOp>(op, value);
  });
}

} // namespace lanewise
