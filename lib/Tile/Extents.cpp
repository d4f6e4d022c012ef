#include "Tile/Extents.h"

#include "Analysis/Facts.h"
#include "Analysis/View.h"
#include "Dialect/Attributes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {

using Hint = std::optional<int64_t>;

static Hint hintOf(memref::DimOp query) {
  auto argument = dyn_cast<BlockArgument>(withoutCasts(query.getSource()));
  auto entry = argument
                   ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
                   : nullptr;
  auto shape = entry ? entry.getArgAttrOfType<DenseI64ArrayAttr>(
                           argument.getArgNumber(), usualShapeAttr)
                     : nullptr;
  int64_t dim = query.getConstantIndex().value_or(-1);
  return shape && dim >= 0 && dim < shape.size() ? Hint(shape[dim]) : Hint();
}

/// What the size is if the arguments have their usual shapes.
static Hint hintOf(Value size, int depth) {
  if (Hint constant = getConstantIntValue(size))
    return constant;
  Operation *op = size.getDefiningOp();
  if (auto query = dyn_cast_or_null<memref::DimOp>(op))
    return hintOf(query);
  if (!op || depth == 0 || op->getNumOperands() != 2)
    return {};
  Hint a = hintOf(op->getOperand(0), depth - 1),
       b = a ? hintOf(op->getOperand(1), depth - 1) : Hint();
  if (!b || !llvm::isInt<32>(*a) || !llvm::isInt<32>(*b))
    return {};
  return TypeSwitch<Operation *, Hint>(op)
      .Case([&](arith::AddIOp) { return *a + *b; })
      .Case([&](arith::SubIOp) { return *a - *b; })
      .Case([&](arith::MulIOp) { return *a * *b; })
      .Case([&](arith::MinSIOp) { return std::min(*a, *b); })
      .Case([&](arith::MaxSIOp) { return std::max(*a, *b); })
      .Case<arith::DivUIOp, arith::DivSIOp, arith::FloorDivSIOp>(
          [&](auto) { return *b > 0 ? Hint(*a / *b) : Hint(); })
      .Default(Hint());
}

SmallVector<Extent, 0> extentsOf(ValueRange sizes) {
  constexpr int deepest = 6;
  FactCache cache;
  auto asSize = [](int64_t n) { return std::clamp<int64_t>(n, 0, INT32_MAX); };
  return llvm::map_to_vector<0>(sizes, [&](Value size) {
    Facts facts = cache.of(size);
    int64_t most = asSize(facts.max), least = std::min(asSize(facts.min), most);
    return least == most ? Extent(most)
                         : Extent(least, most, asSize(facts.multiple),
                                  asSize(hintOf(size, deepest).value_or(0)));
  });
}

} // namespace lanewise
