// Prepares `math` ops, and finds the `arith` ones that have no reference.

#include "Reference/Prepare.h"
#include "Reference/Speller.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

using Coords = Speller::Coords;

/// Stock MLIR lowers the first two naively and the others not at all, and its
/// pass that calls the C library fails on any op that the library lacks.
bool needsLibrary(Operation *op) {
  return isa<math::ExpM1Op, math::Log1pOp, math::ErfOp, math::ErfcOp,
             math::CbrtOp, math::AsinhOp, math::AcoshOp, math::AtanhOp>(op);
}

Value callLibrary(Speller &b, Operation *op, Value operand) {
  StringRef name = op->getName().stripDialect();
  Type wide = b.getF64Type();
  auto module = op->getParentOfType<ModuleOp>();
  if (!module.lookupSymbol(name)) {
    auto top = OpBuilder::atBlockBegin(module.getBody());
    func::FuncOp::create(top, b.getLoc(), name, b.getFunctionType(wide, wide))
        .setPrivate();
  }
  auto call = func::CallOp::create(b, name, wide, b.convert(operand, wide));
  return b.convert(call.getResult(0), operand.getType());
}

/// `math.isinf` or `math.isnormal`, which stock MLIR does not lower.
Value classify(Speller &b, Operation *op, Value operand) {
  auto type = cast<FloatType>(operand.getType());
  Value magnitude = math::AbsFOp::create(b, operand);
  auto compare = [&](arith::CmpFPredicate predicate, const APFloat &bound) {
    return arith::CmpFOp::create(
        b, predicate, magnitude,
        arith::ConstantFloatOp::create(b, type, bound));
  };
  APFloat infinity = APFloat::getInf(type.getFloatSemantics());
  if (isa<math::IsInfOp>(op))
    return compare(arith::CmpFPredicate::OEQ, infinity);
  Value finite = compare(arith::CmpFPredicate::OLT, infinity);
  return b.both(finite, compare(arith::CmpFPredicate::OGE,
                                APFloat::getSmallestNormalized(
                                    type.getFloatSemantics())));
}

SmallVector<Value> onScalars(Speller &b, Operation *op, ValueRange scalars) {
  if (needsLibrary(op))
    return {callLibrary(b, op, scalars.front())};
  if (isa<math::IsInfOp, math::IsNormalOp>(op))
    return {classify(b, op, scalars.front())};
  // Stock MLIR swaps the two limits.
  if (isa<math::ClampFOp>(op))
    return {arith::MaximumFOp::create(
        b, arith::MinimumFOp::create(b, scalars[0], scalars[2]), scalars[1])};
  if (isa<math::IPowIOp>(op) && scalars.front().getType().isIndex()) {
    Value base = b.convert(scalars.front(), b.getI64Type());
    Value power = b.convert(scalars.back(), b.getI64Type());
    return {b.convert(math::IPowIOp::create(b, base, power), b.getIndexType())};
  }
  Operation *scalar = b.clone(*op);
  scalar->setOperands(scalars);
  for (Value result : scalar->getResults())
    result.setType(getElementTypeOrSelf(result));
  return scalar->getResults();
}

/// A loop of calls compiles far faster than a call for each element.
SmallVector<Value> onVectors(Speller &b, Operation *op) {
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return b.spill(operand); });
  auto results = llvm::map_to_vector(
      op->getResultTypes(), [&](Type type) { return b.scratch(type); });
  b.forEach(b.numbers(shapeOf(results.front().type)), [&](Coords at) {
    auto scalars = llvm::map_to_vector(
        operands, [&](const Elements &operand) { return b.get(operand, at); });
    for (auto [value, result] : llvm::zip(onScalars(b, op, scalars), results))
      b.set(result, at, value);
  });
  return llvm::map_to_vector(
      results, [&](const Elements &result) { return b.reload(result); });
}

Value onTensor(Speller &b, Operation *op, Value tensor) {
  return b.fold(b.sizesOf(tensor), tensor, [&](Coords at, Value result) {
    return b.store(callLibrary(b, op, b.load(result, at)), result, at);
  });
}

void spell(Operation *op) {
  Speller b(op);
  Type type = op->getResult(0).getType();
  if (isa<VectorType>(type))
    b.replace(op, onVectors(b, op));
  else if (needsLibrary(op) && isa<RankedTensorType>(type))
    b.replace(op, onTensor(b, op, op->getOperand(0)));
  else if (!isa<TensorType>(type) || isa<math::ClampFOp>(op))
    b.replace(op, onScalars(b, op, SmallVector<Value>(op->getOperands())));
}

/// LLVM can forget the unused high bits of such elements.
bool readsOddVectors(Operation *op) {
  auto type = op->getNumOperands() == 2
                  ? dyn_cast<VectorType>(op->getOperand(0).getType())
                  : nullptr;
  return type && isa<arith::ArithDialect>(op->getDialect()) &&
         !type.getElementType().isInteger(1) &&
         storageType(type.getElementType()) != type.getElementType();
}

bool roundsToNearest(Operation *op) {
  auto rounding = dyn_cast<arith::ArithRoundingModeInterface>(op);
  arith::RoundingModeAttr mode =
      rounding ? rounding.getRoundingModeAttr() : nullptr;
  return !mode || mode.getValue() == arith::RoundingMode::to_nearest_even;
}

} // namespace

LogicalResult spellMath(ModuleOp module) {
  WalkResult result = module.walk([](Operation *op) -> WalkResult {
    if (!roundsToNearest(op))
      return op->emitError() << "stock MLIR ignores this rounding mode";
    if (isa_and_present<math::MathDialect>(op->getDialect()) ||
        readsOddVectors(op))
      spell(op);
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

} // namespace lanewise::reference
