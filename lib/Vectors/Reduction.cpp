#include "Vectors/Reduction.h"

#include "Analysis/Fold.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using vector::CombiningKind;

namespace lanewise {
namespace {

bool isFloat(Value value) {
  return isa<FloatType>(getElementTypeOrSelf(value));
}

DimMap dimsOf(AffineMap map) {
  DimMap dims;
  for (unsigned result = 0; result < map.getNumResults(); ++result)
    dims.push_back(static_cast<int>(map.getDimPosition(result)));
  return dims;
}

std::string combiningOpName(CombiningKind kind, bool onFloats) {
  StringRef name = vector::stringifyCombiningKind(kind);
  // The other kinds are named as their ops are.
  bool lacksType = kind == CombiningKind::ADD || kind == CombiningKind::MUL ||
                   kind == CombiningKind::AND || kind == CombiningKind::OR ||
                   kind == CombiningKind::XOR;
  return ("arith." + name + (!lacksType ? "" : onFloats ? "f" : "i")).str();
}

APFloat floatIdentity(CombiningKind kind, const llvm::fltSemantics &format) {
  switch (kind) {
  case CombiningKind::ADD:
    return APFloat::getZero(format, /*Negative=*/true);
  case CombiningKind::MUL:
    return APFloat::getOne(format);
  case CombiningKind::MINIMUMF:
  case CombiningKind::MAXIMUMF:
    return APFloat::getInf(format, kind == CombiningKind::MAXIMUMF);
  default:
    return APFloat::getQNaN(format);
  }
}

APInt integerIdentity(CombiningKind kind, unsigned width) {
  switch (kind) {
  case CombiningKind::MUL:
    return {width, 1};
  case CombiningKind::AND:
  case CombiningKind::MINUI:
    return APInt::getAllOnes(width);
  case CombiningKind::MINSI:
    return APInt::getSignedMaxValue(width);
  case CombiningKind::MAXSI:
    return APInt::getSignedMinValue(width);
  default:
    return APInt::getZero(width);
  }
}

} // namespace

DimMap Reduction::reducedDims() const {
  DimMap dims;
  for (int dim = 0; dim < std::ssize(space); ++dim)
    if (!llvm::is_contained(accumulator.dims, dim))
      dims.push_back(dim);
  return dims;
}

bool Reduction::isMatrixProduct() const {
  return kind == CombiningKind::ADD && factors.size() == 2 &&
         factors[0].dims == DimMap{0, 2} && factors[1].dims == DimMap{2, 1} &&
         accumulator.dims == DimMap{0, 1};
}

Value Reduction::accumulate(OpBuilder &builder, Location loc, ValueRange values,
                            Value partial) const {
  Value term = values.front();
  if (values.size() == 2) {
    if (partial && kind == CombiningKind::ADD && isFloat(term)) {
      if (isa<VectorType>(term.getType()))
        return vector::FMAOp::create(builder, loc, term, values[1], partial);
      return math::FmaOp::create(builder, loc, term, values[1], partial);
    }
    term = multiply(builder, loc, term, values[1]);
  }
  return partial ? combine(builder, loc, kind, partial, term) : term;
}

std::optional<Reduction> Reduction::of(Operation *op) {
  if (auto contract = dyn_cast<vector::ContractionOp>(op)) {
    SmallVector<AffineMap> maps = contract.getIndexingMapsArray();
    Reduction result{Shape(maps[0].getNumDims()),
                     {{contract.getLhs(), dimsOf(maps[0])},
                      {contract.getRhs(), dimsOf(maps[1])}},
                     {contract.getAcc(), dimsOf(maps[2])},
                     contract.getKind()};
    for (const Operand &factor : result.factors)
      for (auto [dim, size] :
           llvm::zip_equal(factor.dims,
                           cast<VectorType>(factor.value.getType()).getShape()))
        result.space[dim] = size;
    return result;
  }
  auto reduce = dyn_cast<vector::MultiDimReductionOp>(op);
  if (!reduce)
    return std::nullopt;
  Reduction result{Shape(reduce.getSourceVectorType().getShape()),
                   {{reduce.getSource(), {}}},
                   {reduce.getAcc(), {}},
                   reduce.getKind()};
  for (int dim = 0; dim < std::ssize(result.space); ++dim) {
    result.factors[0].dims.push_back(dim);
    if (!llvm::is_contained(reduce.getReductionDims(), dim))
      result.accumulator.dims.push_back(dim);
  }
  return result;
}

Value combine(OpBuilder &builder, Location loc, CombiningKind kind, Value a,
              Value b) {
  OperationState state(loc, combiningOpName(kind, isFloat(a)), {a, b},
                       a.getType());
  return folded(builder, builder.create(state));
}

Value multiply(OpBuilder &builder, Location loc, Value a, Value b) {
  if (isFloat(a))
    return arith::MulFOp::create(builder, loc, a, b);
  return arith::MulIOp::create(builder, loc, a, b);
}

Value emitIdentity(OpBuilder &builder, Location loc, CombiningKind kind,
                   Type type) {
  Type element = getElementTypeOrSelf(type);
  TypedAttr value;
  if (auto real = dyn_cast<FloatType>(element))
    value = FloatAttr::get(real, floatIdentity(kind, real.getFloatSemantics()));
  else
    value = IntegerAttr::get(
        element, integerIdentity(kind, element.isIndex()
                                           ? 64
                                           : element.getIntOrFloatBitWidth()));
  if (auto vector = dyn_cast<VectorType>(type))
    value = DenseElementsAttr::get(vector, Attribute(value));
  return arith::ConstantOp::create(builder, loc, value);
}

Value widenLike(OpBuilder &builder, Operation *op, Value vector) {
  Type type = cast<VectorType>(vector.getType())
                  .clone(getElementTypeOrSelf(op->getResult(0)));
  return builder
      .create(op->getLoc(), op->getName().getIdentifier(), vector, type)
      ->getResult(0);
}

Value beforeWidening(Value value) {
  Operation *op = value.getDefiningOp();
  return isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op)
             ? op->getOperand(0)
             : value;
}

} // namespace lanewise
