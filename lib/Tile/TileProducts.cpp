// Tiles for products, convolutions among them, and for attention.

#include "Tile/ProductSchedule.h"
#include "Tile/Tiling.h"
#include "Vectors/Matrices.h"
#include "lanewise/Program.h"

using namespace mlir;

namespace lanewise {
namespace {

bool isUnknown(const Axis &axis) { return axis.bound >= maxDimension / 2; }

/// Whether tiles along it alone would be largely padding.
bool isShort(const Axis &axis) {
  return isUnknown(axis) || (axis.bound % 128 != 0 && axis.bound < 1024);
}

/// Taking a sum apart at run time would divide in every step.
bool isShortSum(const Axis &axis) {
  return axis.bound % 16 != 0 && axis.bound < 256;
}

Product typesOf(const Factors &factors) {
  Type sum = factors.values[0].getType();
  Product product{.input = matrixElementName(factors.values[0]),
                  .accumulatorBytes = storageBytes(sum)};
  llvm::raw_string_ostream(product.accumulator) << sum;
  if (product.input != matrixElementName(factors.values[1]))
    product.input.clear();
  for (Value value : factors.values)
    product.inputBytes = std::max(
        product.inputBytes, storageBytes(beforeWidening(value).getType()));
  return product;
}

/// The last axis of each role is tiled, and comes after all that are not.
void arrange(Tiling &tiling, ArrayRef<SmallVector<Axis, 4>> roles,
             ArrayRef<int64_t> tile) {
  for (ArrayRef<Axis> role : roles)
    llvm::append_range(tiling.axes, role.drop_back());
  for (auto [role, size] : llvm::zip_equal(roles, tile))
    tiling.axes.emplace_back(role.back()).tile = size;
}

} // namespace

FailureOr<Tiling> Tiler::tileProduct(const Sum &sum, const Factors &factors,
                                     bool assumeSmall) {
  Operation *store = nest.stores.front();
  std::array<Axes, 3> roles = {axesOf(factors.alone[0], store),
                               axesOf(factors.alone[1], store),
                               axesOf(sum.own, nullptr)};
  auto &[rows, columns, steps] = roles;
  lengthen(rows, isShort);
  lengthen(columns, isShort);
  lengthen(steps, isShortSum);
  // Columns follow the result in memory, unless that would leave lanes that all
  // read the same row idle.
  auto distance = [&](const Axes &role) {
    return addresses.distance(store, role.back().loops.back());
  };
  if (distance(rows) < distance(columns))
    std::swap(rows, columns);
  if (target.hardware.loadsLaneByLane() && !options.schedule.tile &&
      columns.back().bound <= target.subgroupSize &&
      rows.back().bound > 4 * columns.back().bound)
    std::swap(rows, columns);

  Product product = typesOf(factors);
  for (auto [size, role] : llvm::zip_equal(product.sizes, roles))
    size = std::min(role.back().bound, maxDimension);
  Counters tiled = rows.back().counters | columns.back().counters;
  product.batch = nest.mostIterations(nest.parallel() & ~tiled);
  product.window = nest.mostIterations(counterBit(steps.back().loops.back()));
  product.isSmall = assumeSmall;
  FailureOr<ScheduleOverrides> wish =
      pose(assumeSmall ? "small product" : "product", product.sizes);
  if (failed(wish))
    return failure();
  FailureOr<ProductSchedule> schedule =
      scheduleProduct(product, target, *wish, nest.op->getLoc());
  if (failed(schedule))
    return failure();
  notes = explainMatrices(product, *schedule, target);

  Tiling tiling{
      .axes = axesOf(nest.parallel() & ~(factors.alone[0] | factors.alone[1]),
                     store),
      .kernel = schedule->kernel};
  arrange(tiling, roles, schedule->tile);
  if (!wish->tile && llvm::any_of(tiling.axes, isUnknown))
    tiling.smallBelow = target.has(Quirk::SlowCompiler)
                            ? std::pair(nest.parallel() | sum.own, shortProduct)
                            : std::pair(nest.parallel(), schedule->fewResults);
  // Only a sum far longer than the result is wide is worth a second dispatch.
  int64_t length = nest.mostIterations(sum.own);
  tiling.split = splitFor(*wish, countTiles(tiling.axes),
                          length >= maxDimension / 2 ? 0 : length / 16);
  return finish(tiling, schedule->asOverrides(tiling.split),
                productCandidates(product, *schedule, target, tiling.split));
}

FailureOr<Tiling> Tiler::tileAttention(const Sum &sum, const Factors &factors) {
  Operation *store = nest.stores.front();
  bool scoresFirst = nest.countersOf(sum.folds.front().term) & factors.alone[0];
  Axes queries = axesOf(factors.alone[!scoresFirst], store);
  Axes values = axesOf(factors.alone[scoresFirst], store);
  Axes keys = axesOf(sum.own, nullptr);
  lengthen(values, [](const Axis &) { return true; });
  bool hasScores = nest.sums.size() > 1;
  Axes depth = hasScores ? axesOf(nest.sums[1].own, nullptr) : Axes();

  Attention attention{typesOf(factors), hasScores ? depth.back().bound : 1};
  attention.product.sizes = {std::min(queries.back().bound, maxDimension),
                             values.back().bound,
                             std::min(keys.back().bound, maxDimension)};
  FailureOr<ScheduleOverrides> wish =
      pose("attention", attention.product.sizes);
  if (failed(wish))
    return failure();
  AttentionSchedule schedule = scheduleAttention(attention, target, *wish);

  Tiling tiling{
      .axes = axesOf(nest.parallel() & ~(factors.alone[0] | factors.alone[1]),
                     store),
      .kernel = schedule.kernel};
  if (hasScores)
    arrange(tiling, depth, schedule.depth);
  auto [rows, columns, step] = schedule.tile;
  // With lanes along the queries, all read the same keys and values.
  if (target.hardware.loadsLaneByLane())
    arrange(tiling, {values, keys, queries}, {columns, step, rows});
  else
    arrange(tiling, {queries, keys, values}, {rows, step, columns});
  return finish(tiling, schedule.asOverrides(1),
                attentionCandidates(schedule, target));
}

} // namespace lanewise
