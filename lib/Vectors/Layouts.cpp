#include "Vectors/Layouts.h"

#include "Dialect/Dialect.h"
#include "Vectors/Access.h"
#include "Vectors/Generators.h"
#include "Vectors/Rearrangement.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Where a value's layout stands in `layoutAttr`.
struct Slot {
  explicit Slot(Value value) {
    if (auto result = dyn_cast<OpResult>(value)) {
      op = result.getOwner();
      number = result.getResultNumber();
      return;
    }
    op = value.getParentBlock()->getParentOp();
    number = cast<BlockArgument>(value).getArgNumber();
    if (isa<scf::ForOp>(op))
      --number;
    else if (auto loop = dyn_cast<scf::WhileOp>(op);
             loop && value.getParentBlock() == loop.getBeforeBody())
      number += op->getNumResults();
  }

  SmallVector<Attribute, 4> layouts() const {
    Attribute all = op->getDiscardableAttr(layoutAttr);
    auto list = dyn_cast_if_present<ArrayAttr>(all);
    return list ? SmallVector<Attribute, 4>(list.getValue())
                : SmallVector<Attribute, 4>(all ? 1 : 0, all);
  }

  Operation *op;
  unsigned number;
};

} // namespace

bool isElementwise(Operation *op) {
  return op->getNumResults() > 0 && op->getNumRegions() == 0 &&
         llvm::all_of(op->getResults(), isVector) &&
         OpTrait::hasElementwiseMappableTraits(op);
}

bool isOpaque(Operation *op) {
  return !isElementwise(op) && !isGenerator(op) && !Access::of(op) &&
         !isa<AssertAllOp, vector::ScanOp, vector::ContractionOp,
              vector::MultiDimReductionOp, scf::ForOp, scf::IfOp, scf::WhileOp>(
             op) &&
         (op->getNumResults() == 0 || !Rearrangement::of(op->getResult(0)));
}

const Layout &Layouts::read(Attribute given, ArrayRef<int64_t> shape) {
  if (auto layout = dyn_cast_if_present<LayoutAttr>(given))
    return layout.getValue();
  auto [entry, isNew] = whole.try_emplace(Shape(shape));
  if (isNew)
    entry->second = Layout::replicated(shape);
  return entry->second;
}

const Layout &Layouts::of(Value value) {
  Slot slot(value);
  SmallVector<Attribute, 4> layouts = slot.layouts();
  return read(slot.number < layouts.size() ? layouts[slot.number] : Attribute(),
              shapeOf(value));
}

const Layout &Layouts::spaceOf(Operation *op) {
  std::optional<Reduction> reduction = Reduction::of(op);
  return read(op->getDiscardableAttr(spaceAttr),
              reduction ? ArrayRef(reduction->space)
                        : Access::of(op)->type.getShape());
}

void setLayout(Value value, const Layout &layout) {
  Slot slot(value);
  Builder builder(slot.op);
  SmallVector<Attribute, 4> layouts = slot.layouts();
  if (layouts.size() <= slot.number)
    layouts.resize(slot.number + 1, builder.getUnitAttr());
  layouts[slot.number] = LayoutAttr::get(builder.getContext(), layout);
  slot.op->setDiscardableAttr(layoutAttr, layouts.size() == 1
                                              ? layouts.front()
                                              : builder.getArrayAttr(layouts));
}

void setSpace(Operation *op, const Layout &layout) {
  op->setDiscardableAttr(spaceAttr, LayoutAttr::get(op->getContext(), layout));
}

void dropLayouts(Operation *op) {
  op->removeDiscardableAttr(layoutAttr);
  op->removeDiscardableAttr(spaceAttr);
}

} // namespace lanewise
