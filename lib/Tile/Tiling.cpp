#include "Tile/Tiling.h"

#include "Analysis/View.h"
#include "Tile/Tile.h"
#include "Vectors/Matrices.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Gives the dimensions in `order` what they can use of `budget` elements.
void fillInOrder(Shape &tile, const Shape &bounds, ArrayRef<int> order,
                 int64_t budget) {
  // A size that is only known at run time may well be small.
  constexpr int64_t unknownRow = 128, unknownFrom = int64_t{1} << 29;
  for (auto [i, dim] : llvm::enumerate(order)) {
    bool hedge = bounds[dim] >= unknownFrom && i + 1 < order.size();
    int64_t most = static_cast<int64_t>(llvm::bit_floor<uint64_t>(
        hedge ? std::min(budget, unknownRow) : budget));
    tile[dim] =
        bounds[dim] <= budget ? std::max<int64_t>(bounds[dim], 1) : most;
    budget /= tile[dim];
  }
}

FailureOr<Tiling> tileProduct(const Group &group, const Factors &factors,
                              const Shape &bounds, const Options &options) {
  const Group::Member &reducer = *group.reducer();
  DimMap left = reducer.dimsOf(*factors.operands[0]);
  DimMap right = reducer.dimsOf(*factors.operands[1]);
  // The innermost dimension of each role is tiled; the others are looped over.
  std::array<int, 3> roles = {noDim, noDim, noDim};
  for (int dim = 0; dim < std::ssize(bounds); ++dim) {
    bool inLeft = llvm::is_contained(left, dim),
         inRight = llvm::is_contained(right, dim);
    int role = dim >= group.parallelRank ? 2
               : inLeft == inRight       ? noDim
                                         : inRight;
    if (role != noDim && (roles[role] == noDim || bounds[dim] > 1))
      roles[role] = dim;
  }
  if (roles[0] > roles[1] && roles[1] != noDim)
    std::swap(roles[0], roles[1]);

  Product product{{},
                  matrixElementName(factors.values[0]),
                  "",
                  1,
                  storageBytes(factors.values[0].getType())};
  llvm::raw_string_ostream(product.accumulator) << factors.values[0].getType();
  if (product.input != matrixElementName(factors.values[1]) ||
      llvm::is_contained(roles, noDim))
    product.input.clear();
  for (Value value : factors.values)
    product.inputBytes = std::max(
        product.inputBytes, storageBytes(beforeWidening(value).getType()));
  for (auto [size, dim] : llvm::zip_equal(product.sizes, roles))
    size = dim == noDim ? 1 : bounds[dim];
  FailureOr<ProductSchedule> schedule = scheduleProduct(
      product, options.target, options.schedule, reducer.op->getLoc());
  if (failed(schedule))
    return failure();
  Tiling tiling{Shape(bounds.size(), 1), schedule->kernel};
  for (auto [size, dim] : llvm::zip_equal(schedule->tile, roles))
    if (dim != noDim)
      tiling.sizes[dim] = size;
  return tiling;
}

} // namespace

std::optional<Factors> factorsOf(const Group::Member &reducer) {
  linalg::LinalgOp op = reducer.op;
  Combiner combiner = *combinerOf(op);
  Operation *product = combiner.term.getDefiningOp();
  if (!isa<arith::AddFOp, arith::AddIOp>(combiner.op) ||
      !isa_and_nonnull<arith::MulFOp, arith::MulIOp>(product))
    return std::nullopt;
  Factors factors{};
  SmallVector<int> uses(op.getNumLoops());
  for (unsigned i : {0, 1}) {
    factors.values[i] = product->getOperand(i);
    auto input = dyn_cast<BlockArgument>(beforeWidening(factors.values[i]));
    if (!input || input.getOwner() != op.getBlock())
      return std::nullopt;
    factors.operands[i] = op.getMatchingOpOperand(input);
    DimMap dims = reducer.dimsOf(*factors.operands[i]);
    for (int dim : dims)
      if (dim != noDim)
        ++uses[dim];
  }
  // Reads pad with zeros, which cancel only if both factors have every sum.
  for (auto [dim, count] : llvm::enumerate(uses))
    if (count < (dim < op.getNumParallelLoops() ? 1 : 2))
      return std::nullopt;
  return factors;
}

FailureOr<Tiling> chooseTiling(const Group &group, const Shape &bounds,
                               const Options &options) {
  const Group::Member *reducer = group.reducer();
  if (reducer)
    if (std::optional<Factors> factors = factorsOf(*reducer))
      return tileProduct(group, *factors, bounds, options);

  // Follow the memory order of the largest operand, innermost first.
  DimMap order =
      llvm::to_vector<4>(llvm::reverse(llvm::seq(group.parallelRank)));
  if (reducer) {
    DimMap largest;
    for (OpOperand &operand : reducer->op->getOpOperands())
      if (DimMap dims = reducer->dimsOf(operand); dims.size() > largest.size())
        largest = dims;
    llvm::erase(largest, noDim);
    order.assign(largest.rbegin(), largest.rend());
  }
  Tiling tiling{Shape(bounds.size(), 1), std::nullopt};
  int64_t budget = 4 * usualThreads(options.target);
  if (levelOf(group.members.front().op) == Level::Workgroup)
    budget *= 4;
  // Keep enough workgroups when the sums run down the columns.
  if (reducer && order.size() > 1 && order.front() < group.parallelRank) {
    fillInOrder(tiling.sizes, bounds, order.front(), 32);
    budget /= tiling.sizes[order.front()];
    order.erase(order.begin());
  }
  fillInOrder(tiling.sizes, bounds, order, budget);
  return tiling;
}

} // namespace lanewise
