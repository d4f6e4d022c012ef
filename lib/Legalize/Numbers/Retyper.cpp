#include "Legalize/Numbers/Retyper.h"

#include "Legalize/Numbers/Steps.h"

using namespace mlir;

namespace lanewise::numbers {
namespace {

SmallVector<APInt> bitsOfElements(Attribute constant) {
  auto bitsOfOne = [](Attribute element) {
    if (auto real = dyn_cast<FloatAttr>(element))
      return real.getValue().bitcastToAPInt();
    return cast<IntegerAttr>(element).getValue();
  };
  if (auto dense = dyn_cast<DenseElementsAttr>(constant))
    return llvm::map_to_vector(dense.getValues<Attribute>(), bitsOfOne);
  return {bitsOfOne(constant)};
}

} // namespace

void Retyper::run() {
  visit(kernel);
  for (Operation *op : deadOps)
    op->dropAllReferences();
  for (Operation *op : deadOps)
    op->erase();
  for (BlockArgument argument : deadArguments)
    argument.getOwner()->eraseArgument(argument.getArgNumber());
}

std::optional<Retyper::Holder> Retyper::holderFor(Value value) const {
  Type type = numberType(value);
  return type.isIntOrFloat() ? holderOf(type) : std::nullopt;
}

SmallVector<Type, 2> Retyper::partTypes(Value value) {
  std::optional<Holder> holder = holderFor(value);
  if (!holder)
    return {value.getType()};
  return SmallVector<Type, 2>(holder->count,
                              builder(value).shapedInteger(holder->width));
}

Nums Retyper::partsOf(Value value) {
  auto found = parts.find(value);
  return found == parts.end() ? Nums{builder(value)}
                              : builder(ValueRange(found->second));
}

void Retyper::define(Value value, const Nums &newParts) {
  if (holderFor(value))
    parts[value] = valuesOf(newParts);
  else
    value.replaceAllUsesWith(newParts.front().value());
}

Operation *Retyper::rebuild(Operation *op, ArrayRef<Num> operands,
                            ArrayRef<Type> types) {
  Operation *copy =
      Operation::create(op->getLoc(), op->getName(), types, valuesOf(operands),
                        op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
                        {}, op->getNumRegions());
  for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions()))
    to.takeBody(from);
  return builder.insert(copy);
}

void Retyper::visit(Block &block) {
  // Ops that are built on the way need no visit.
  for (Operation &op : llvm::make_early_inc_range(block))
    rewrite(&op);
}

void Retyper::rewrite(Operation *op) {
  auto changes = [&](Value value) { return holderFor(value).has_value(); };
  bool concerned = llvm::any_of(op->getOperands(), changes) ||
                   llvm::any_of(op->getResults(), changes);
  if (isArithmetic(op) && !onlyMoves(op) && !isa<arith::ConstantOp>(op))
    concerned = concerned || alsoRewrites(op);
  if (concerned) {
    builder.moveTo(op);
    if (isControl(op) || onlyMoves(op) || isArithmetic(op))
      deadOps.push_back(op);
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      rewriteConstant(constant, holderFor(constant).value_or(Holder{}));
    else if (isControl(op))
      op = rewriteControl(op);
    else if (onlyMoves(op))
      rewriteMove(op);
    else if (isArithmetic(op))
      rewriteArithmetic(op);
    else
      bridgeBoundary(op);
  }
  for (Region &region : op->getRegions())
    for (Block &block : region)
      visit(block);
}

void Retyper::rewriteConstant(arith::ConstantOp op, Holder holder) {
  SmallVector<APInt> elements = bitsOfElements(op.getValue());
  Nums result;
  for (auto [i, type] : llvm::enumerate(partTypes(op))) {
    SmallVector<APInt> slice;
    for (const APInt &bits : elements)
      slice.push_back(bits.zext(holder.width * holder.count)
                          .extractBits(holder.width, i * holder.width));
    auto vector = dyn_cast<VectorType>(type);
    result.push_back(builder.constant(
        vector ? TypedAttr(DenseElementsAttr::get(vector, slice))
               : builder.getIntegerAttr(type, slice[0])));
  }
  define(op, result);
}

void Retyper::rewriteMove(Operation *op) {
  Nums result;
  for (auto [i, type] : llvm::enumerate(partTypes(op->getResult(0)))) {
    Nums operands;
    for (Value operand : op->getOperands())
      operands.push_back(partsOf(operand)[holderFor(operand) ? i : 0]);
    result.push_back(builder(rebuild(op, operands, type)->getResult(0)));
  }
  define(op->getResult(0), result);
}

/// Each operand, result and block argument becomes its parts, in place.
Operation *Retyper::rewriteControl(Operation *op) {
  Nums operands;
  for (Value operand : op->getOperands())
    operands.append(partsOf(operand));
  SmallVector<Type> types;
  for (Value result : op->getResults())
    types.append(partTypes(result));
  Operation *copy = rebuild(op, operands, types);

  ValueRange rest = copy->getResults();
  for (Value result : op->getResults()) {
    size_t count = partTypes(result).size();
    define(result, builder(rest.take_front(count)));
    rest = rest.drop_front(count);
  }
  for (Region &region : copy->getRegions()) {
    for (BlockArgument old : llvm::to_vector(region.getArguments())) {
      if (!holderFor(old))
        continue;
      for (Type type : partTypes(old))
        parts[old].push_back(
            region.insertArgument(old.getArgNumber(), type, old.getLoc()));
      deadArguments.push_back(old);
    }
  }
  return copy;
}

void Retyper::bridgeBoundary(Operation *op) {
  for (OpOperand &operand : op->getOpOperands())
    if (Value old = operand.get(); holderFor(old))
      operand.set(
          joinAtBoundary(partsOf(old), getElementTypeOrSelf(old)).value());
  builder.setInsertionPointAfter(op);
  for (Value result : op->getResults())
    if (holderFor(result))
      define(result, splitAtBoundary(builder(result)));
}

} // namespace lanewise::numbers
