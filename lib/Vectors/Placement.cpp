#include "Vectors/Placement.h"

#include "Analysis/Edges.h"
#include "Analysis/View.h"
#include "Vectors/Access.h"
#include "Vectors/Generators.h"
#include "Vectors/Matrices.h"
#include "Vectors/Rearrangement.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Bounds how much is recomputed, and the recursion that does it.
constexpr unsigned maxDepthOnDemand = 32;

bool isVector(Value value) { return isa<VectorType>(value.getType()); }

/// Spreads threads over a contraction's result so that each needs few operand
/// elements, and over the reduced dimensions only when the result is too small.
Layout contractionSpace(const Reduction &reduction, const Team &team) {
  const DimMap &parallel = reduction.accumulator.dims;
  int64_t results = numElements(reduction.accumulator.value);
  Shape runs(reduction.space.size(), 1);
  for (int dim : reduction.reducedDims())
    runs[dim] = reduction.space[dim] % 4 == 0 ? 4 : 1;
  if (!parallel.empty() && reduction.space[parallel.back()] % 4 == 0 &&
      results >= 4 * team.threads)
    runs[parallel.back()] = 4;

  LayoutBuilder builder(reduction.space, runs);
  auto cost = [&](int dim) {
    Shape local = builder.localShapeAfterSplit(dim);
    int64_t loads = 0;
    for (const Reduction::Operand &factor : reduction.factors)
      loads += llvm::product_of(pick<int64_t>(local, factor.dims, 1));
    // Lanes along the last dimension all read the same left operand.
    bool uniform = team.cheapUniformLoads &&
                   builder.threadsUsed() < team.lanes && !parallel.empty() &&
                   dim == parallel.back();
    return std::tuple(!uniform, !llvm::is_contained(parallel, dim),
                      llvm::product_of(local), loads);
  };
  DimMap order(llvm::reverse(parallel));
  order.append(reduction.reducedDims());
  while (builder.threadsUsed() < team.threads) {
    auto open = llvm::filter_to_vector(
        order, [&](int dim) { return builder.canSplit(dim); });
    if (open.empty())
      break;
    builder.split(*llvm::min_element(
        open, [&](int a, int b) { return cost(a) < cost(b); }));
  }
  return builder.build();
}

} // namespace

bool isElementwise(Operation *op) {
  return op->getNumResults() > 0 && op->getNumRegions() == 0 &&
         llvm::all_of(op->getResults(), isVector) &&
         OpTrait::hasElementwiseMappableTraits(op);
}

bool isOpaque(Operation *op) {
  return !isElementwise(op) && !isGenerator(op) && !Access::of(op) &&
         !isa<vector::ScanOp, vector::ContractionOp,
              vector::MultiDimReductionOp, scf::ForOp, scf::IfOp, scf::WhileOp>(
             op) &&
         (op->getNumResults() == 0 || !Rearrangement::of(op->getResult(0)));
}

Placement::Placement(Region &region, const Team &team, FactCache &facts)
    : team(team), facts(facts) {
  placeOpaque(region);
}

const Layout *Placement::home(Value value) const {
  auto found = homes.find(value);
  return found == homes.end() ? nullptr : &found->second;
}

Layout Placement::natural(Value value) const {
  ArrayRef<int64_t> shape = shapeOf(value);
  if (shape.empty() || team.threads == 1)
    return Layout::replicated(shape);
  // Aim at 128 bits an access, unless that leaves threads idle.
  int64_t run =
      16 / std::min<int64_t>(storageBytes(getElementTypeOrSelf(value)), 4);
  while (run > 4 &&
         (shape.back() % run != 0 || numElements(value) < run * team.threads))
    run /= 2;
  if (shape.back() % run != 0)
    run = 1;
  // Blocks of four rows let what is read transposed have wide accesses too.
  for (int dim = 0; dim + 1 < std::ssize(shape); ++dim)
    if (contiguous.lookup(value) >> dim & 1 && shape[dim] % 4 == 0 &&
        numElements(value) >= 4 * run * team.threads)
      return blockedLayout(shape, run, std::max<int64_t>(team.lanes / 4, 2),
                           team.threads, dim);
  return blockedLayout(shape, run, std::max<int64_t>(team.lanes, 8),
                       team.threads);
}

void Placement::noteContiguous(Value result) {
  Operation *op = result.getDefiningOp();
  size_t rank = shapeOf(result).size();
  uint64_t dims = 0;
  if (isa<vector::TransferReadOp>(op) && rank > 1 && rank <= 64) {
    dims = uint64_t{1} << (rank - 1);
  } else if (std::optional<DimMap> followed = followedDims(op)) {
    for (auto [from, to] : llvm::enumerate(*followed))
      if (to != noDim && to < 64 && from < 64)
        dims |= (contiguous.lookup(op->getOperand(0)) >> from & 1) << to;
  } else if (isElementwise(op)) {
    for (Value operand : op->getOperands())
      dims |= contiguous.lookup(operand);
  }
  if (dims)
    contiguous[result] = dims;
}

Layout Placement::preferred(Value value) const {
  const Layout *own = home(value);
  return own && !own->fragment ? *own : natural(value);
}

Layout Placement::space(const Reduction &reduction) const {
  if (reduction.factors.size() == 1)
    return preferred(reduction.factors[0].value);
  if (std::optional<Layout> fragments = matrixSpace(reduction, team))
    return *fragments;
  return contractionSpace(reduction, team);
}

std::optional<Layout> Placement::matrices(Value value) const {
  if (const Layout *own = home(value))
    return own->fragment ? std::optional(*own) : std::nullopt;
  if (team.matrices.empty())
    return std::nullopt;
  std::optional<Layout> found;
  SmallVector<Value> leaves = matrixExpression(value, *this).leaves;
  for (Value leaf : leaves)
    if (const Layout *own = home(leaf); own && own->fragment)
      found = *own;
  auto fits = [&](Value leaf) {
    if (getElementTypeOrSelf(leaf) != getElementTypeOrSelf(value))
      return false;
    const Layout *own = home(leaf);
    return own ? *own == *found
               : canLoadMatrices(leaf, *found->fragment, *this, facts);
  };
  return found && llvm::all_of(leaves, fits) ? found : std::nullopt;
}

std::optional<Layout> Placement::homeOfResult(Value result) {
  Operation *op = result.getDefiningOp();
  if (isOpaque(op))
    return Layout::replicated(shapeOf(result));
  if (std::optional<Reduction> reduction = Reduction::of(op))
    return operandLayout(space(*reduction), *reduction, 2, team);
  if (auto scan = dyn_cast<vector::ScanOp>(op))
    return result == scan.getDest() ? std::optional(preferred(scan.getSource()))
                                    : std::nullopt;
  if (!followedDims(op) && Rearrangement::of(result)) {
    if (isa<vector::InsertOp, vector::InsertStridedSliceOp>(op))
      return preferred(op->getOperand(1));
    if (isa<vector::ShapeCastOp>(op))
      if (auto same = preferred(op->getOperand(0)).reshape(shapeOf(result)))
        return same;
    return natural(result);
  }
  unsigned depth = 0;
  for (Value operand : op->getOperands()) {
    const Layout *own = home(operand);
    if (own && !own->fragment && !followedDims(op))
      return *own;
    if (!own)
      depth = std::max(depth, depths.lookup(operand) + 1);
  }
  depths[result] = depth;
  return depth > maxDepthOnDemand ? std::optional(natural(result))
                                  : std::nullopt;
}

void Placement::placeEdges(Operation *op) {
  SmallVector<Edge> edges =
      llvm::filter_to_vector(edgesOf(op), [](const Edge &edge) {
        return isa<VectorType>(edge.type());
      });
  auto placeBodies = [&] {
    for (Region &region : op->getRegions())
      place(region);
  };
  // A first look, with nothing known of the carried values, shows where the
  // bodies leave them. One thread has only one layout, and needs no look.
  if (!edges.empty() && team.threads > 1) {
    for (const Edge &edge : edges)
      for (Value target : edge.targets)
        homes.erase(target);
    placeBodies();
  }
  for (const Edge &edge : edges) {
    Layout layout = natural(edge.targets.front());
    for (OpOperand *source : edge.sources) {
      if (std::optional<Layout> fragments = matrices(source->get()))
        layout = *fragments;
      else if (home(source->get()))
        layout = preferred(source->get());
    }
    for (Value target : edge.targets)
      homes[target] = layout;
  }
  if (edges.empty() || team.threads == 1 || !isa<scf::IfOp>(op))
    placeBodies();
}

void Placement::place(Operation *op) {
  if (isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op))
    return placeEdges(op);
  if (team.threads == 1)
    for (Region &region : op->getRegions())
      placeOpaque(region);
  for (Value result : llvm::make_filter_range(op->getResults(), isVector)) {
    noteContiguous(result);
    if (std::optional<Layout> layout = homeOfResult(result))
      homes[result] = *layout;
    else
      homes.erase(result);
  }
}

void Placement::placeOpaque(Region &region) {
  for (Block &block : region)
    for (Value argument :
         llvm::make_filter_range(block.getArguments(), isVector))
      homes[argument] = Layout::replicated(shapeOf(argument));
  place(region);
}

void Placement::place(Region &region) {
  for (Operation &op : region.getOps())
    place(&op);
}

} // namespace lanewise
