#include "Analysis/Fold.h"

#include "Analysis/Evaluate.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::arith;

namespace lanewise {
namespace {

/// The bits of a constant's elements, and just one for a scalar or a splat.
/// Empty for any other value.
SmallVector<APInt, 4> elementsOf(Value value) {
  if (std::optional<APInt> bits = constantBits(value))
    return {*bits};
  auto constant = value.getDefiningOp<ConstantOp>();
  auto dense =
      constant ? dyn_cast<DenseElementsAttr>(constant.getValue()) : nullptr;
  if (!dense)
    return {};
  SmallVector<APInt, 4> elements;
  for (int64_t i = 0; i < (dense.isSplat() ? 1 : dense.size()); ++i)
    elements.push_back(isa<FloatType>(dense.getElementType())
                           ? dense.getValues<APFloat>()[i].bitcastToAPInt()
                           : dense.getValues<APInt>()[i]);
  return elements;
}

Value constantLike(OpBuilder &builder, Value result, ArrayRef<APInt> bits) {
  auto type = dyn_cast<VectorType>(result.getType());
  if (!type)
    return emitConstant(builder, result.getLoc(), result.getType(), bits[0]);
  Type element = type.getElementType();
  DenseElementsAttr dense =
      isa<FloatType>(element)
          ? DenseElementsAttr::get(
                type.clone(builder.getIntegerType(bitWidth(element))), bits)
                .bitcast(element)
          : DenseElementsAttr::get(type, bits);
  return ConstantOp::create(builder, result.getLoc(), dense);
}

Value computeConstant(OpBuilder &builder, Operation *op) {
  if (!llvm::all_of(op->getOperands(), [](Value each) {
        return each.getDefiningOp<ConstantOp>() != nullptr;
      }))
    return {};
  auto operands = llvm::map_to_vector<3>(op->getOperands(), elementsOf);
  size_t count = 0;
  for (ArrayRef<APInt> elements : operands) {
    if (elements.empty())
      return {};
    count = std::max(count, elements.size());
  }
  SmallVector<APInt, 4> results;
  for (size_t i = 0; i < count; ++i) {
    std::optional<APInt> bits = evaluate(
        op, llvm::map_to_vector<3>(operands, [&](ArrayRef<APInt> elements) {
          return elements[i % elements.size()];
        }));
    if (!bits)
      return {};
    results.push_back(*bits);
  }
  return results.empty() ? Value()
                         : constantLike(builder, op->getResult(0), results);
}

/// The integer that every element is, sign-extended, so that `true` is -1.
std::optional<int64_t> numberOf(Value value) {
  APInt bits;
  return value.getDefiningOp<ConstantOp>() &&
                 matchPattern(value, m_ConstantInt(&bits))
             ? bits.trySExtValue()
             : std::nullopt;
}

/// What `op` gives for `a` and `b` in this order, if one of them decides it.
Value decide(OpBuilder &builder, Operation *op, Value a, Value b) {
  std::optional<int64_t> number = numberOf(b);
  if ((number == 0 &&
       isa<AddIOp, SubIOp, OrIOp, XOrIOp, ShLIOp, ShRUIOp, ShRSIOp, MaxUIOp>(
           op)) ||
      (number == 1 && isa<MulIOp, DivUIOp, DivSIOp>(op)) ||
      (number == -1 && isa<AndIOp, MinUIOp>(op)) ||
      (a == b && isa<AndIOp, OrIOp, MinSIOp, MaxSIOp, MinUIOp, MaxUIOp>(op)))
    return a;
  if ((number == 0 && isa<MulIOp, AndIOp, MinUIOp>(op)) ||
      (number == -1 && isa<OrIOp>(op)))
    return b;
  if ((a == b && isa<SubIOp, XOrIOp>(op)) || (number == 1 && isa<RemUIOp>(op)))
    return constantLike(builder, a,
                        APInt::getZero(bitWidth(getElementTypeOrSelf(a))));
  if (auto inner = a.getDefiningOp<XOrIOp>();
      inner && isa<XOrIOp>(op) && inner.getRhs() == b)
    return inner.getLhs();
  return {};
}

Value choose(SelectOp op) {
  Value condition = op.getCondition(), first = op.getTrueValue(),
        second = op.getFalseValue();
  if (first == second || numberOf(condition) == -1)
    return first;
  if (numberOf(condition) == 0)
    return second;
  return op.getType() == condition.getType() && numberOf(first) == -1 &&
                 numberOf(second) == 0
             ? condition
             : Value();
}

/// The value that a cast gives back unchanged.
Value undoCast(Operation *op) {
  Value in = op->getOperand(0);
  Type type = op->getResultTypes()[0];
  if (in.getType() == type)
    return in;
  Operation *inner = in.getDefiningOp();
  // An index holds any integer, but not the other way round.
  bool isLossless = isa<BitcastOp>(op) || getElementTypeOrSelf(in).isIndex();
  return isLossless && inner && inner->getName() == op->getName() &&
                 inner->getOperand(0).getType() == type
             ? inner->getOperand(0)
             : Value();
}

Value simpler(OpBuilder &builder, Operation *op) {
  if (Value constant = computeConstant(builder, op))
    return constant;
  if (auto select = dyn_cast<SelectOp>(op))
    return choose(select);
  if (isa<BitcastOp, IndexCastOp>(op))
    return undoCast(op);
  if (op->getNumOperands() != 2 ||
      isa<FloatType>(getElementTypeOrSelf(op->getOperand(0))))
    return {};
  Value a = op->getOperand(0), b = op->getOperand(1),
        result = decide(builder, op, a, b);
  return result || !op->hasTrait<OpTrait::IsCommutative>()
             ? result
             : decide(builder, op, b, a);
}

} // namespace

Value folded(OpBuilder &builder, Operation *op) {
  Value result = simpler(builder, op);
  if (!result)
    return op->getResult(0);
  op->erase();
  return result;
}

} // namespace lanewise
