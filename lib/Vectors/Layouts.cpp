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

constexpr StringLiteral layoutAttr = "lanewise.layout",
                        spaceAttr = "lanewise.space";

/// An op has one text for each result, and an `scf.while` then one for each of
/// its first region's arguments. A single text stands without a list.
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

  SmallVector<Attribute, 4> texts() const {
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

const Layout &Layouts::read(Attribute text, ArrayRef<int64_t> shape) {
  if (auto string = dyn_cast_if_present<StringAttr>(text);
      string && !string.empty()) {
    auto [entry, isNew] = parsed.try_emplace(text.getAsOpaquePointer());
    if (isNew)
      entry->second = Layout::parse(string).value_or(Layout::replicated(shape));
    return entry->second;
  }
  auto [entry, isNew] = whole.try_emplace(Shape(shape));
  if (isNew)
    entry->second = Layout::replicated(shape);
  return entry->second;
}

const Layout &Layouts::of(Value value) {
  Slot slot(value);
  SmallVector<Attribute, 4> texts = slot.texts();
  return read(slot.number < texts.size() ? texts[slot.number] : Attribute(),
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
  SmallVector<Attribute, 4> texts = slot.texts();
  if (texts.size() <= slot.number)
    texts.resize(slot.number + 1, builder.getStringAttr(""));
  texts[slot.number] = builder.getStringAttr(layout.text());
  slot.op->setDiscardableAttr(layoutAttr, texts.size() == 1
                                              ? texts.front()
                                              : builder.getArrayAttr(texts));
}

void setSpace(Operation *op, const Layout &layout) {
  op->setDiscardableAttr(spaceAttr,
                         StringAttr::get(op->getContext(), layout.text()));
}

void dropLayouts(Operation *op) {
  op->removeDiscardableAttr(layoutAttr);
  op->removeDiscardableAttr(spaceAttr);
}

} // namespace lanewise
