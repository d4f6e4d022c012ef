// A conversion costs a trip through workgroup memory and two barriers, or
// shuffles. Computing an op without a home once more costs less, so each use
// gets a copy of such ops in the layout that it needs. Conversions are left
// only on values with a home, as early and on as few elements as possible, and
// all uses share them.

#include "Analysis/CleanUp.h"
#include "Distribute/Placement.h"
#include "Distribute/Steps.h"
#include "Vectors/Generators.h"
#include "Vectors/Matrices.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

Value beforeConversions(Value value) {
  while (auto convert = value.getDefiningOp<ConvertOp>())
    value = convert.getSource();
  return value;
}

class Remover {
public:
  explicit Remover(TileProgram &program)
      : target(program.target()),
        lanes(program.kernel.function.getBody(), program.team) {}

  /// Gives the op's operands the layouts that it needs.
  void serve(Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      if (isVector(use.get())) {
        std::optional<Layout> needed = layoutNeeded(use, layouts, target);
        use.set(obtain(beforeConversions(use.get()),
                       needed ? *needed : layouts.of(use.get()), op));
      }
  }

private:
  struct Version {
    Layout layout;
    Value value;
  };

  bool canComputeIn(Operation *op, const Layout &layout) {
    auto provisional =
        op ? op->getAttrOfType<BoolAttr>(provisionalAttr) : nullptr;
    if (!provisional)
      return false;
    if (!layout.fragment || inAccumulators(layout))
      return !layout.fragment || provisional.getValue();
    // Factors can only be loaded, or made of one number of a type that SPIR-V
    // computes in.
    Value result = op->getResult(0);
    if (isSplat(result))
      return getElementTypeOrSelf(result).isF16();
    if (followedDims(op))
      return numElements(op->getOperand(0)) > 1;
    return Access::of(op) && suitsMatrices(op, *layout.fragment, facts);
  }

  /// A branch pays for matrices that only it needs elsewhere.
  static Operation *branchBetween(Value value, Operation *user) {
    for (; user->getBlock() != value.getParentBlock();
         user = user->getParentOp())
      if (isa<scf::IfOp>(user->getParentOp()))
        return user;
    return nullptr;
  }

  Value obtain(Value value, const Layout &layout, Operation *user) {
    Operation *op = value.getDefiningOp();
    bool isCopied = canComputeIn(op, layout);
    const Layout &own = layouts.of(value);
    bool hasHome = !op || !op->hasAttr(provisionalAttr);
    if (hasHome && own == layout)
      return value;
    Operation *inBranch =
        hasHome && own.fragment ? branchBetween(value, user) : nullptr;
    for (Version &version : versions[value])
      if (Block *block = version.value.getParentBlock();
          version.layout == layout && block->findAncestorOpInBlock(*user))
        return version.value;
    Value made = isCopied ? copy(cast<OpResult>(value), layout)
                          : convert(value, layout, user, inBranch);
    versions[value].push_back({layout, made});
    return made;
  }

  /// The copy stands beside the op, and so sees the same memory.
  Value copy(OpResult value, const Layout &layout) {
    Operation *op = OpBuilder(value.getOwner()).clone(*value.getOwner());
    op->removeDiscardableAttr(provisionalAttr);
    for (Value result : op->getResults())
      setLayout(result, layout);
    serve(op);
    return op->getResult(value.getResultNumber());
  }

  Value convert(Value value, const Layout &layout, Operation *user,
                Operation *inBranch) {
    Layout from = layouts.of(value);
    if (from.fragment && layout.fragment &&
        !convertsInRegisters(from, layout, getElementTypeOrSelf(value), target))
      from = lanes.natural(value);
    Value source = obtain(value, from, user);
    OpBuilder builder(value.getContext());
    if (inBranch && source.getParentBlock() != inBranch->getBlock())
      builder.setInsertionPointToStart(inBranch->getBlock());
    else
      builder.setInsertionPointAfterValue(source);
    Value converted = ConvertOp::create(builder, value.getLoc(), source);
    setLayout(converted, layout);
    return converted;
  }

  const Target &target;
  LaneLayouts lanes;
  Layouts layouts;
  FactCache facts;
  DenseMap<Value, SmallVector<Version, 1>> versions;
};

} // namespace

void removeConversions(TileProgram &program) {
  Remover remover(program);
  for (Operation *op : teamOps(program.body()))
    if (!isa<ConvertOp>(op) && !op->hasAttr(provisionalAttr))
      remover.serve(op);
  eraseDeadOps(program.kernel.function);
}

} // namespace lanewise
