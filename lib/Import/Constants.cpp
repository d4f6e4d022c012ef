// Work on constants alone is done here, so that no call repeats it: the
// transposes of a model's weights, and arithmetic such as batch norm's scale.

#include "Analysis/ConstantArrays.h"
#include "Analysis/Evaluate.h"
#include "Import/Import.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using linalg::LinalgOp;

namespace lanewise {
namespace {

/// Evaluating takes about 0.1 microseconds for each op and element.
constexpr int64_t mostEvaluated = 1 << 20;

/// A sparse constant in full, and a small resource as a dense one; else null.
TypedAttr expand(Attribute value, int64_t &resources) {
  if (auto sparse = dyn_cast_or_null<SparseElementsAttr>(value)) {
    NewConstant whole(sparse.getType());
    Elements given(sparse.getValues());
    // Of two values for one place, the first counts.
    Elements coords(sparse.getIndices());
    ArrayRef<int64_t> shape = sparse.getType().getShape();
    for (int64_t i = sparse.getIndices().getType().getDimSize(0); i-- > 0;) {
      int64_t position = 0;
      for (auto [dim, size] : llvm::enumerate(shape))
        position =
            position * size + coords[i * shape.size() + dim].getSExtValue();
      whole.set(position, given[i]);
    }
    return whole.finish(resources);
  }
  auto resource = dyn_cast_or_null<DenseResourceElementsAttr>(value);
  if (!resource || !Elements(resource).areKnown() ||
      (isa<TensorType>(resource.getType()) &&
       resource.size() > mostDenseElements))
    return {};
  NewConstant small(resource.getType());
  Elements given(resource);
  for (int64_t position = 0; position < resource.size(); ++position)
    small.set(position, given[position]);
  return small.finish(resources);
}

/// A constant operand, as the op's result walks through it.
struct Input {
  /// Null for one value throughout, which is `splat`.
  ElementsAttr values;
  APInt splat = APInt();
  /// For each dimension of the result, in elements.
  SmallVector<int64_t> strides;
};

std::optional<Input> inputOf(LinalgOp op, OpOperand &operand) {
  Value source = operand.get();
  while (isa_and_nonnull<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(
      source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  if (auto fill = source.getDefiningOp<linalg::FillOp>();
      fill && fill.value().getType() == getElementTypeOrSelf(source))
    source = fill.value();
  if (std::optional<APInt> bits = constantBits(source))
    return Input{.splat = *bits};

  auto constant = source.getDefiningOp<arith::ConstantOp>();
  AffineMap map = op.getMatchingIndexingMap(&operand).compose(
      inversePermutation(op.getMatchingIndexingMap(op.getDpsInitOperand(0))));
  if (!constant || !isa<TensorType>(source.getType()) ||
      !map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return std::nullopt;
  Input input = {.values = cast<ElementsAttr>(constant.getValue()),
                 .strides = SmallVector<int64_t>(map.getNumDims())};
  if (!Elements(input.values).areKnown())
    return std::nullopt;
  for (auto [index, stride] :
       llvm::zip(map.getResults(), computeStrides(op.getShape(&operand))))
    if (auto dim = dyn_cast<AffineDimExpr>(index))
      input.strides[dim.getPosition()] = stride;
  return input;
}

/// The value that the body yields, unless it needs more than `known`, or an
/// assertion in it fails.
std::optional<APInt> evaluateBody(Block &body, DenseMap<Value, APInt> &known) {
  SmallVector<APInt, 3> operands;
  for (Operation &op : body) {
    operands.clear();
    for (Value operand : op.getOperands()) {
      auto found = known.find(operand);
      if (found == known.end()) {
        std::optional<APInt> bits = constantBits(operand);
        if (!bits)
          return std::nullopt;
        found = known.try_emplace(operand, *bits).first;
      }
      operands.push_back(found->second);
    }
    if (isa<linalg::YieldOp>(op))
      break;
    if (isa<arith::ConstantOp>(op) ||
        (isa<cf::AssertOp>(op) && operands[0].isOne()))
      continue;
    std::optional<APInt> result = evaluate(&op, operands);
    if (!result)
      return std::nullopt;
    known[op.getResult(0)] = *result;
  }
  return operands[0];
}

LogicalResult evaluateAll(LinalgOp op, ArrayRef<Input> inputs,
                          NewConstant &result) {
  Block &body = *op.getBlock();
  auto type = cast<ShapedType>(op->getResultTypes()[0]);
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  DenseMap<Value, APInt> known;
  for (int64_t position = 0; position < type.getNumElements(); ++position) {
    SmallVector<int64_t> coords = delinearize(position, strides);
    for (auto [argument, input] : llvm::zip(body.getArguments(), inputs))
      known[argument] =
          input.values
              ? Elements(input.values)[linearize(coords, input.strides)]
              : input.splat;
    std::optional<APInt> element = evaluateBody(body, known);
    if (!element)
      return failure();
    result.set(position, *element);
  }
  return success();
}

/// Null unless `op` maps constants to an array no larger than they are. So
/// narrow weights stay narrow, and a broadcast stays an address.
TypedAttr fold(LinalgOp op, int64_t &resources) {
  if (op->getNumResults() != 1 || !op.hasPureTensorSemantics() ||
      op.hasDynamicShape() ||
      !op.getMatchingIndexingMap(op.getDpsInitOperand(0)).isPermutation())
    return {};
  auto type = cast<ShapedType>(op->getResultTypes()[0]);
  SmallVector<Input> inputs;
  int64_t count = type.getNumElements(), mostElements = 0, mostBytes = 0;
  for (OpOperand *operand : op.getDpsInputOperands()) {
    std::optional<Input> input = inputOf(op, *operand);
    if (!input)
      return {};
    if (ElementsAttr values = input->values) {
      mostElements = std::max(mostElements, values.getNumElements());
      mostBytes = std::max(mostBytes, values.getNumElements() *
                                          elementBytes(values.getShapedType()));
    }
    inputs.push_back(*input);
  }
  // A product's factor is a matrix, and needs its narrow type.
  bool mayWiden = count <= mostDenseElements && type.getRank() <= 1;
  if (count == 0 || count > mostElements ||
      (count * elementBytes(type) > mostBytes && !mayWiden))
    return {};

  Block &body = *op.getBlock();
  bool onlyMoves = inputs.size() == 1 && llvm::hasSingleElement(body) &&
                   body.front().getOperand(0) == body.getArgument(0) &&
                   inputs[0].values;
  if (onlyMoves)
    return rearranged(inputs[0].values, type, inputs[0].strides, resources);
  NewConstant result(type);
  if (count > mostEvaluated || failed(evaluateAll(op, inputs, result)))
    return {};
  return result.finish(resources);
}

} // namespace

void foldConstants(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  int64_t resources = 0;
  module.walk([&](Operation *op) {
    if (auto global = dyn_cast<memref::GlobalOp>(op)) {
      if (TypedAttr whole = expand(global.getInitialValueAttr(), resources))
        global.setInitialValueAttr(whole);
    } else if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      if (TypedAttr whole = expand(constant.getValue(), resources))
        constant.setValueAttr(whole);
    } else if (auto structured = dyn_cast<LinalgOp>(op)) {
      rewriter.setInsertionPoint(op);
      if (TypedAttr value = fold(structured, resources))
        rewriter.replaceOpWithNewOp<arith::ConstantOp>(op, value);
    }
  });
}

} // namespace lanewise
