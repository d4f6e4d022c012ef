// Writes a layout on every vector, and a `lanewise.convert` wherever a use
// needs another.

#include "Analysis/Phis.h"
#include "Distribute/Placement.h"
#include "Distribute/Steps.h"
#include "Vectors/Access.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

void writeLayouts(Operation *op, const Placement &placement) {
  SmallVector<Value> values(op->getResults());
  for (const Phi &phi : phisOf(op))
    values.append(phi.targets);
  for (Value value : llvm::make_filter_range(values, isVector)) {
    const Layout *home = placement.home(value);
    setLayout(value, home ? *home : placement.preferred(op->getResult(0)));
    if (!home)
      op->setDiscardableAttr(
          provisionalAttr,
          BoolAttr::get(op->getContext(), placement.fitsMatrices(value)));
  }
  if (std::optional<Access> access = Access::of(op); access && access->stored)
    setSpace(op, placement.spaceOfStore(op));
  else if (Reduction::of(op))
    if (Layout space = placement.space(op);
        !space.fragment || !isa<vector::ContractionOp>(op))
      setSpace(op, space);
}

Value convert(OpBuilder &builder, Value value, const Layout &layout,
              Layouts &layouts) {
  if (layouts.of(value) == layout)
    return value;
  Value converted = ConvertOp::create(builder, value.getLoc(), value);
  setLayout(converted, layout);
  return converted;
}

void convertOperand(OpOperand &use, const Placement &placement,
                    Layouts &layouts, const Target &target) {
  OpBuilder builder(use.getOwner());
  Value value = use.get();
  std::optional<Layout> needed = layoutNeeded(use, layouts, target);
  Layout layout = needed ? *needed : placement.preferred(value);
  // Matrices and dot products take their factors narrow, and widen them
  // themselves.
  bool isFactor =
      isa<vector::ContractionOp>(use.getOwner()) && use.getOperandNumber() < 2;
  if (Value narrow = beforeWidening(value);
      isFactor && narrow != value &&
      (layout.fragment || getElementTypeOrSelf(narrow).isInteger(8))) {
    use.set(widenLike(builder, value.getDefiningOp(),
                      convert(builder, narrow, layout, layouts)));
    setLayout(use.get(), layout);
    return;
  }
  use.set(convert(builder, value, layout, layouts));
}

} // namespace

void assignLayouts(TileProgram &program) {
  Placement placement(program.kernel.function.getBody(), program.team);
  SmallVector<Operation *> ops = teamOps(program.body());
  for (Operation *op : ops)
    if (!isOpaque(op))
      writeLayouts(op, placement);
  // Users first, so that each still sees the operands of the ops before it.
  Layouts layouts;
  for (Operation *op : llvm::reverse(ops))
    for (OpOperand &use : op->getOpOperands())
      if (isVector(use.get()))
        convertOperand(use, placement, layouts, program.target());
}

} // namespace lanewise
