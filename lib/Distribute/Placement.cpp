#include "Distribute/Placement.h"

#include "Analysis/Phis.h"
#include "Vectors/Combine.h"
#include "Vectors/Generators.h"
#include "Vectors/Matrices.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Bounds how much is recomputed, and the recursion that does it.
constexpr unsigned maxDepthOnDemand = 32;

/// The values in which an operand of control flow arrives.
SmallVector<Value, 2> targetsOf(OpOperand &use) {
  Operation *owner = use.getOwner();
  for (const Phi &phi :
       phisOf(owner->hasTrait<OpTrait::IsTerminator>() ? owner->getParentOp()
                                                       : owner))
    if (llvm::is_contained(phi.sources, &use))
      return phi.targets;
  return {};
}

/// Whether a product's rows go on into a reduction or the left factor of
/// another product, or come from one, as in attention. Each subgroup then takes
/// whole rows.
bool passesRowsOn(Operation *product) {
  llvm::SetVector<Value> after, before;
  after.insert(product->getResult(0));
  for (size_t i = 0; i < after.size(); ++i)
    for (OpOperand &use : after[i].getUses()) {
      if (Reduction::of(use.getOwner()) && use.getOperandNumber() == 0)
        return true;
      if (isElementwise(use.getOwner()))
        after.insert_range(use.getOwner()->getResults());
      after.insert_range(targetsOf(use));
    }
  before.insert(product->getOperand(0));
  for (size_t i = 0; i < before.size(); ++i) {
    Operation *op = before[i].getDefiningOp();
    if (!op)
      continue;
    if (isa<vector::ContractionOp>(op))
      return true;
    if (isElementwise(op))
      before.insert_range(op->getOperands());
    for (const Phi &phi : phisOf(op))
      if (llvm::is_contained(phi.targets, before[i]))
        for (OpOperand *source : phi.sources)
          before.insert(source->get());
  }
  return false;
}

/// The layout of factor 0 or 1 of a product whose result is in `result`.
Layout factorLayout(const Reduction &product, const Layout &result, int factor,
                    const Target &target) {
  const MatrixShape &shape = *findMatrixShape(product, target);
  int64_t steps = product.space[2] / shape.k;
  SmallVector<Layout::Dim, 2> dims(result.dims());
  dims[1 - factor] = {steps, {{steps}}};
  Layout layout(dims);
  auto [rows, columns] = extentIn(shape, static_cast<MatrixUse>(factor));
  layout.fragment = Fragment{rows, columns, static_cast<Fragment::Use>(factor)};
  return layout;
}

/// The layout in which a transpose, or a change of unit dimensions, moves
/// nothing.
Layout renamed(const Layout &source, ArrayRef<int> followed, size_t rank) {
  DimMap inverse(rank, noDim);
  for (auto [from, to] : llvm::enumerate(followed))
    if (to != noDim)
      inverse[to] = static_cast<int>(from);
  return source.project(inverse);
}

} // namespace

std::optional<Layout> layoutNeeded(OpOperand &use, Layouts &layouts,
                                   const Target &target) {
  Operation *op = use.getOwner();
  if (SmallVector<Value, 2> carried = targetsOf(use); !carried.empty())
    return layouts.of(carried.front());
  if (isOpaque(op) || isa<vector::ToElementsOp>(op))
    return Layout::replicated(shapeOf(use.get()));
  if (isa<AssertAllOp>(op))
    return std::nullopt;
  if (std::optional<Access> access = Access::of(op); access && access->stored)
    return layouts.spaceOf(op);
  const Layout &result = layouts.of(op->getResult(0));
  unsigned number = use.getOperandNumber();
  if (std::optional<Reduction> reduction = Reduction::of(op)) {
    if (number == reduction->factors.size())
      return result;
    if (result.fragment && reduction->factors.size() == 2)
      return factorLayout(*reduction, result, static_cast<int>(number), target);
    return layouts.spaceOf(op).project(reduction->factors[number].dims);
  }
  if (auto scan = dyn_cast<vector::ScanOp>(op))
    return number == 0 ? result
                       : result.project(dimsExcept(result.dims().size(),
                                                   scan.getReductionDim()));
  if (std::optional<DimMap> dims = followedDims(op))
    return result.project(*dims);
  return isElementwise(op) || Access::of(op) ? std::optional(result)
                                             : std::nullopt;
}

Placement::Placement(Region &region, const Team &team)
    : team(team), effects(Effects::of(region.getParentOp())),
      lanes(region, team) {
  place(region);
}

const Layout *Placement::home(Value value) const {
  auto found = homes.find(value);
  return found == homes.end() ? nullptr : &found->second;
}

const Layout *Placement::matricesOf(Value value) const {
  const Layout *own = home(value);
  return own && own->fragment && !alsoInLanes.contains(value) ? own : nullptr;
}

Layout Placement::preferred(Value value) const {
  const Layout *own = home(value);
  return own && !own->fragment ? *own : lanes.natural(value);
}

bool Placement::fitsMatrices(Value value) const {
  return !isVector(value) ||
         (home(value) ? fitsCarrier(value) : !onlyInLanes.contains(value));
}

bool Placement::canRunInMatrices(Operation *op) const {
  // Such a load has to happen in its place, and leave its result in a carrier.
  if (std::optional<Access> read = Access::of(op);
      read && !read->stored && !fitsCarrier(op->getResult(0)) &&
      effects.writes.contains(bufferOf(read->memory)))
    return false;
  return op->getNumResults() <= 1 &&
         llvm::all_of(op->getOperands(),
                      [&](Value each) { return fitsMatrices(each); });
}

bool Placement::reducesInMatrices(const Reduction &reduction) const {
  Value source = reduction.factors[0].value;
  const Layout *layout = matricesOf(source);
  DimMap reduced = reduction.reducedDims();
  if (!layout || !team.target.has(Feature::CooperativeMatrix2) ||
      reduced.size() != 1)
    return false;
  const Fragment &fragment = *layout->fragment;
  Type element = getElementTypeOrSelf(source);
  return element == matrixType(fragment, element).getElementType() &&
         fragment.dimAlong(0) != noDim && fragment.dimAlong(1) != noDim &&
         fragment.axes[reduced[0]] != noDim &&
         layout->project(reduced).threadMask() == 0 &&
         fitsMatrices(reduction.accumulator.value);
}

Layout Placement::space(Operation *op) const {
  Reduction reduction = *Reduction::of(op);
  if (reduction.factors.size() == 1) {
    Value source = reduction.factors[0].value;
    const Layout *result = home(op->getResult(0));
    return result && result->fragment ? *home(source) : preferred(source);
  }
  const MatrixShape *shape = findMatrixShape(reduction, team.target);
  if (!shape)
    return lanes.contraction(reduction);
  Fragment fragment{
      .rows = shape->m,
      .columns = shape->n,
      .holdsIntegers =
          getElementTypeOrSelf(reduction.accumulator.value).isInteger()};
  return matrixGrid(reduction.space[0] / shape->m,
                    reduction.space[1] / shape->n, fragment, team.lanes,
                    team.threads, passesRowsOn(op));
}

Layout Placement::spaceOfStore(Operation *store) const {
  Value value = Access::of(store)->stored;
  if (const Layout *own = home(value);
      own && own->fragment && canRunInMatrices(store))
    return *own;
  auto stage = dyn_cast<StageOp>(store);
  return stage && !home(value) ? lanes.staging(stage) : preferred(value);
}

/// Also for reads, whose masks and offsets go with their elements.
std::optional<Layout> Placement::homeOfElementwise(Value result) {
  Operation *op = result.getDefiningOp();
  const Layout *inMatrices = nullptr, *inLanes = nullptr;
  bool takesMatrices = false;
  for (Value operand : llvm::reverse(op->getOperands())) {
    const Layout *own = home(operand);
    takesMatrices |= own && own->fragment;
    inMatrices = matricesOf(operand) ? own : inMatrices;
    inLanes = own && !own->fragment ? own : inLanes;
  }
  if (inMatrices && canRunInMatrices(op))
    return fitsCarrier(result) ? std::optional(*inMatrices) : std::nullopt;
  if (inLanes)
    return *inLanes;
  return takesMatrices ? std::optional(lanes.natural(op->getResult(0)))
                       : std::nullopt;
}

std::optional<Layout> Placement::homeOfResult(Value result) {
  Operation *op = result.getDefiningOp();
  if (isOpaque(op))
    return Layout::replicated(shapeOf(result));
  if (std::optional<Reduction> reduction = Reduction::of(op)) {
    if (reduction->factors.size() == 2)
      return space(op).project(reduction->accumulator.dims);
    Value source = reduction->factors[0].value;
    if (reducesInMatrices(*reduction))
      return home(source)->project(reduction->accumulator.dims);
    alsoInLanes.insert(source);
    return preferred(source).project(reduction->accumulator.dims);
  }
  if (auto scan = dyn_cast<vector::ScanOp>(op))
    return result == scan.getDest() ? preferred(scan.getSource())
                                    : lanes.natural(result);
  if (std::optional<DimMap> dims = followedDims(op)) {
    const Layout *source = matricesOf(op->getOperand(0));
    if (source && numElements(result) == numElements(op->getOperand(0)))
      return renamed(*source, *dims, shapeOf(result).size());
    return std::nullopt;
  }
  if (!Rearrangement::of(result))
    return homeOfElementwise(result);
  if (isa<vector::InsertOp, vector::InsertStridedSliceOp>(op))
    return preferred(op->getOperand(1));
  if (isa<vector::ShapeCastOp>(op))
    if (auto same = preferred(op->getOperand(0)).reshape(shapeOf(result)))
      return same;
  return lanes.natural(result);
}

void Placement::placePhis(Operation *op) {
  SmallVector<Phi> phis = llvm::filter_to_vector(
      phisOf(op), [](const Phi &phi) { return isVector(phi.targets.front()); });
  auto placeBodies = [&] {
    for (Region &region : op->getRegions())
      place(region);
  };
  // A first look, with nothing known of the carried values, shows where the
  // bodies leave them.
  if (!phis.empty()) {
    for (const Phi &phi : phis)
      for (Value target : phi.targets)
        homes.erase(target);
    placeBodies();
  }
  for (const Phi &phi : phis) {
    Layout layout = lanes.natural(phi.targets.front());
    for (OpOperand *source : phi.sources)
      if (const Layout *own = home(source->get()))
        layout = *own;
    for (Value target : phi.targets) {
      homes[target] = layout;
      alsoInLanes.erase(target);
    }
  }
  if (phis.empty() || !isa<scf::IfOp>(op))
    placeBodies();
}

void Placement::place(Operation *op) {
  if (isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op))
    return placePhis(op);
  for (Value result : llvm::make_filter_range(op->getResults(), isVector)) {
    homes.erase(result);
    onlyInLanes.erase(result);
    alsoInLanes.erase(result);
    unsigned depth = 0;
    for (Value operand : op->getOperands())
      if (!home(operand))
        depth = std::max(depth, depths.lookup(operand) + 1);
    depths[result] = depth;
    if (std::optional<Layout> layout = homeOfResult(result))
      homes[result] = *layout;
    else if (depth > maxDepthOnDemand)
      homes[result] = lanes.natural(op->getResult(0));
    else if (!canRunInMatrices(op))
      onlyInLanes.insert(result);
  }
}

void Placement::place(Region &region) {
  for (Operation &op : region.getOps())
    place(&op);
}

} // namespace lanewise
