#include "Vectors/Symbolic.h"

#include "Vectors/Rearrangement.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// What a broadcast or a transpose makes of its operand's registers.
template <typename List>
List follow(const List &operand, const Layout &layout, ArrayRef<int> dims) {
  return List(llvm::map_range(layout.projectRegisters(dims),
                              [&](int64_t reg) { return operand[reg]; }));
}

bool isIndex(Value value) { return getElementTypeOrSelf(value).isIndex(); }

} // namespace

Operation *Symbolic::sourceOf(Value vector) const {
  return !isa<VectorType>(vector.getType()) || placement.home(vector)
             ? nullptr
             : vector.getDefiningOp();
}

Indices Symbolic::indices(Value vector, const Layout &layout) {
  for (const auto &[other, found] : known[vector])
    if (other == layout)
      return found;
  Indices found = compute(vector, layout);
  known[vector].emplace_back(layout, found);
  return found;
}

Indices Symbolic::compute(Value vector, const Layout &layout) {
  IndexBuilder &index = site.index;
  Operation *op = sourceOf(vector);
  if (std::optional<DimMap> dims = op ? followedDims(op) : std::nullopt)
    return follow(indices(op->getOperand(0), layout.project(*dims)), layout,
                  *dims);
  if (isa_and_nonnull<vector::StepOp>(op))
    return Indices(llvm::map_range(site.coordinates(layout),
                                   [](auto &at) { return at.front(); }));
  if (isIndex(vector) &&
      isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                      arith::DivUIOp, arith::RemUIOp>(op)) {
    Indices left = indices(op->getOperand(0), layout), results;
    for (auto [a, b] :
         llvm::zip_equal(left, indices(op->getOperand(1), layout))) {
      if (isa<arith::AddIOp, arith::SubIOp>(op))
        results.push_back(isa<arith::AddIOp>(op) ? a + b : a - b);
      else if (isa<arith::MulIOp>(op))
        results.push_back(index.mul(a, b));
      else if (index.facts(a).min >= 0 && index.facts(b).min > 0)
        results.push_back(isa<arith::DivUIOp>(op) ? index.floorDiv(a, b)
                                                  : index.mod(a, b));
    }
    if (results.size() == left.size())
      return results;
  }
  return Indices(llvm::map_range(fetch(vector, layout), [&](Element element) {
    return index.of(OpFoldResult(site.packer.pack(element)));
  }));
}

SmallVector<Predicate> Symbolic::predicates(Value mask, const Layout &layout) {
  Operation *op = sourceOf(mask);
  if (std::optional<DimMap> dims = op ? followedDims(op) : std::nullopt)
    return follow(predicates(op->getOperand(0), layout.project(*dims)), layout,
                  *dims);
  SmallVector<Predicate> results;
  if (isa_and_nonnull<arith::AndIOp>(op) &&
      op->getOperand(0) != op->getOperand(1)) {
    SmallVector<Predicate> left = predicates(op->getOperand(0), layout);
    for (auto [a, b] :
         llvm::zip_equal(left, predicates(op->getOperand(1), layout)))
      results.push_back(site.index.both(a, b));
  } else if (auto compare = dyn_cast_or_null<arith::CmpIOp>(op);
             compare && compare.getPredicate() == arith::CmpIPredicate::slt &&
             isIndex(compare.getLhs())) {
    Indices left = indices(compare.getLhs(), layout);
    for (auto [a, b] : llvm::zip_equal(left, indices(compare.getRhs(), layout)))
      results.push_back(site.index.less(a, b));
  } else {
    for (Element element : fetch(mask, layout))
      results.emplace_back(site.packer.pack(element));
  }
  return results;
}

} // namespace lanewise
