// Tiles for products, convolutions among them, and for attention and other
// chains of products.

#include "Schedule/AttentionSchedule.h"
#include "Tile/Fusion/Scores.h"
#include "Tile/KeyMasks.h"
#include "Tile/Tiling.h"
#include "Vectors/Matrices.h"
#include "lanewise/Program.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Attention with fewer queries is decoding: it is bound by reading the cache.
constexpr int64_t fewQueries = 16;
/// More keys than this are split no further.
constexpr int64_t longContext = 2048;
/// So many elements of the values count as one step of a reduction that is
/// split.
constexpr int64_t keyElementsInStep = 128;
/// How far a product usually moves along K in a step.
constexpr int64_t usualStep = 16;
/// What a picture's unknown width is taken for.
constexpr int64_t usualWidth = 32;

/// Whether tiles along it alone would be largely padding.
bool isShort(const Axis &axis) {
  constexpr int64_t usualTile = 128, manyTiles = 8;
  return axis.size.isUnknown() || (axis.size.most % usualTile != 0 &&
                                   axis.size.most < manyTiles * usualTile);
}

/// Taking a reduction apart at run time would divide in every step.
bool isShortSum(const Axis &axis) {
  constexpr int64_t manySteps = 16;
  return axis.size.most % usualStep != 0 &&
         axis.size.most < manySteps * usualStep;
}

Product typesOf(const Factors &factors) {
  Type reduction = factors.values[0].getType();
  Product product{.input = matrixElementName(factors.values[0]),
                  .accumulatorBytes = storageBytes(reduction)};
  llvm::raw_string_ostream(product.accumulator) << reduction;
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
    if (!role.empty())
      llvm::append_range(tiling.axes, role.drop_back());
  for (auto [role, size] : llvm::zip_equal(roles, tile))
    if (!role.empty())
      tiling.axes.emplace_back(role.back()).tile = size;
}

} // namespace

FailureOr<Tiling> Tiler::tileProduct(const ReductionLoop &reduction,
                                     const Factors &factors, bool assumeSmall) {
  Operation *store = nest.stores.front();
  bool stages = target.hardware.stagingPays();
  // The loops of a factor follow the result, or else a load that has one of
  // them along memory and the result does not.
  auto axesOfFactor = [&](Counters loops) {
    Axes axes = axesOf(loops, store);
    for (memref::LoadOp load : nest.loads)
      if (stages && nest.readsFarMore(reduction) && nest.reductionAround(load))
        for (unsigned loop : loopsIn(loops))
          if (loop != axes.back().loops.back() &&
              addresses.of(load).strides[loop].is(1) &&
              !addresses.of(load).strides[axes.back().loops.back()].is(1))
            return axesOf(loops, load);
    return axes;
  };
  std::array<Axes, 3> roles = {
      axesOfFactor(factors.alone[0]), axesOfFactor(factors.alone[1]),
      axesOf(reduction.own, stages ? mainLoadOf(reduction) : nullptr)};
  auto &[rows, columns, steps] = roles;
  lengthen(rows, isShort);
  lengthen(columns, isShort);
  // A picture of unknown width may be narrow, so its pixels count as one axis.
  lengthen(steps, [&](const Axis &axis) {
    return axis.size.isUnknown() && nest.slidesAlong(axis.counters) &&
           nest.slidesAlong(steps[steps.size() - 2].counters);
  });
  // One loop is prefetched from end to end, where nested ones start anew.
  lengthen(steps, [&](const Axis &axis) {
    return isShortSum(axis) ||
           (stages && !nest.extentOf(reduction.own).isUnknown());
  });
  // Columns follow the result in memory, unless that would leave lanes that all
  // read the same row idle.
  auto distance = [&](const Axes &role) {
    return addresses.distance(store, role.back().loops.back());
  };
  if (distance(rows) < distance(columns))
    std::swap(rows, columns);
  Counters resultRows = rows.back().counters;
  if (!policyOf(target).coalesces && !options.schedule.tile &&
      columns.back().size.most <= target.subgroupSize &&
      rows.back().size.most > 4 * columns.back().size.most)
    std::swap(rows, columns);

  Product product = typesOf(factors);
  for (auto [size, role] : llvm::zip_equal(product.sizes, roles))
    size = role.back().size;
  Counters tiled = rows.back().counters | columns.back().counters;
  product.batch = nest.extentOf(nest.parallel() & ~tiled);
  product.rounds = nest.extentOf(reduction.own & ~steps.back().counters);
  Counters innermost = counterBit(steps.back().loops.back());
  product.window = nest.slidesAlong(innermost)
                       ? nest.extentOf(innermost).likely(usualWidth)
                       : nest.mostIterations(innermost);
  product.epilogueOperands = llvm::count_if(
      nest.loads, [&](Operation *load) { return !nest.reductionAround(load); });
  product.gathers = llvm::any_of(nest.loads, [&](Operation *load) {
    return !addresses.of(load).isLinear;
  });
  product.isSmall = assumeSmall;
  if (ArrayRef<Fold> pair = reduction.products(); pair.size() > 1) {
    bool differs = nest.factorsOf(pair.front()).values[1] != factors.values[1];
    product.pairedSide =
        (factors.alone[differs] & columns.back().counters) != 0;
  }
  product.maySplit = maySplit;
  FailureOr<ScheduleOverrides> wish =
      pose(std::string(assumeSmall ? "small " : "") +
               (product.pairedSide ? "paired " : "") + "product",
           product.sizes);
  if (failed(wish))
    return failure();
  FailureOr<ProductSchedule> schedule =
      scheduleProduct(product, target, *wish, nest.op->getLoc());
  if (failed(schedule))
    return failure();
  llvm::append_range(notes, explainMatrices(product, *schedule, target));

  Tiling tiling{
      .axes = axesOf(nest.parallel() & ~(factors.alone[0] | factors.alone[1]),
                     store),
      .kernel = schedule->kernel};
  arrange(tiling, roles, schedule->tile);
  if (!wish->tile && !wish->wantsShortCode(target) &&
      nest.unknownAmong(nest.parallel() | reduction.own))
    tiling.smallBelow =
        target.has(Quirk::SlowCompiler)
            ? std::pair(nest.parallel() | reduction.own, shortProduct)
            : std::pair(nest.parallel(), schedule->fewResults);
  tiling.splitsIfSmall = product.rounds.isUnknown();
  // With other rows beside the unknown ones, as in a convolution, they are
  // many.
  if (Counters all = factors.alone[(factors.alone[1] & resultRows) != 0];
      !wish->tile && all == nest.unknownAmong(all))
    tiling.rowsSide = sideOfUnknownRows(factors, all);
  // Only a reduction far longer than the result is wide is worth a second
  // dispatch.
  Extent length = nest.extentOf(reduction.own);
  tiling.split =
      schedule->split
          ? schedule->split
          : splitFor(*wish, countTiles(tiling.axes),
                     length.isUnknown() ? 0 : length.most / usualStep);
  return finish(tiling, schedule->asOverrides(tiling.split),
                productCandidates(product, *schedule, target, tiling.split));
}

std::optional<bool> Tiler::sideOfUnknownRows(const Factors &factors,
                                             Counters rows) const {
  if (!nest.unknownAmong(rows))
    return std::nullopt;
  return (rows & factors.alone[1]) != 0;
}

FailureOr<Tiling> Tiler::tileAttention(const ReductionLoop &reduction) {
  Operation *store = nest.stores.front();
  std::optional<Chain> chain = chainOf(nest);
  std::optional<Factors> factors = nest.factorsOf(reduction);
  Counters valueLoops = chain ? chain->values : valueLoopsOf(nest, reduction);
  Counters queryLoops = (factors ? factors->alone[0] | factors->alone[1]
                         : chain ? chain->rows
                                 : 0) &
                        ~valueLoops & ~partLoops();
  Axes queries = axesOf(queryLoops, store), values = axesOf(valueLoops, store);
  Axes keys = axesOf(reduction.own, nullptr);
  SmallVector<const ReductionLoop *, 2> scores = nest.reductionsIn(reduction);
  auto depths = llvm::map_to_vector<2>(scores, [&](const ReductionLoop *each) {
    return axesOf(each->own, nullptr);
  });
  lengthen(values, [](const Axis &) { return true; });
  lengthen(queries,
           [](const Axis &axis) { return axis.size.most < fewQueries; });

  Operation *product = (valueLoops ? &reduction : scores.front())
                           ->folds.back()
                           .term.getDefiningOp();
  Attention attention{
      typesOf({{product->getOperand(0), product->getOperand(1)}, {}}), 1};
  for (const Axes &depth : depths)
    if (depth.back().size.most > attention.depth.most)
      attention.depth = depth.back().size;
  attention.scoreProducts = std::max<int64_t>(std::ssize(scores), 1);
  attention.product.sizes = {queries.empty() ? Extent() : queries.back().size,
                             nest.extentOf(valueLoops), keys.back().size};
  attention.hasOneQuery = queries.empty();
  attention.product.batch = nest.extentOf(
      nest.parallel() &
      ~(valueLoops | (queries.empty() ? 0 : queries.back().counters)));
  attention.product.maySplit = maySplit;
  KeyMask mask = KeyMask::of(nest, reduction);
  attention.masksKeys = !mask.bounds.empty();
  FailureOr<ScheduleOverrides> wish =
      pose("attention", attention.product.sizes);
  if (failed(wish))
    return failure();
  AttentionSchedule schedule = scheduleAttention(attention, target, *wish);

  Tiling tiling{
      .axes = axesOf(nest.parallel() & ~(queryLoops | valueLoops | partLoops()),
                     store),
      .kernel = schedule.kernel};
  llvm::append_range(tiling.axes, axesOf(partLoops(), store));
  auto [rows, columns, step] = schedule.tile;
  if (queries.empty())
    arrange(tiling, keys, step);
  for (const Axes &depth : depths)
    arrange(tiling, depth, schedule.depth);
  if (queries.empty())
    arrange(tiling, values, columns);
  // With lanes along the queries, all read the same keys and values.
  else if (!policyOf(target).coalesces)
    arrange(tiling, {values, keys, queries}, {columns, step, rows});
  else
    arrange(tiling, {queries, keys, values}, {rows, step, columns});

  auto [queryCount, width, keyCount] = attention.product.mostSizes();
  int64_t steps = llvm::divideCeilSigned(keyCount, step);
  tiling.assumesFinite = options.fastMath;
  // Making sure that the keys and values are finite reads them, which is all
  // that a few queries spend their time on.
  tiling.skipsKeys =
      steps > 2 && attention.masksKeys &&
      ((options.fastMath && !mask.isFinite()) || queryCount >= fewQueries);
  tiling.startsAtEnd = tiling.skipsKeys && mask.hidesLast();
  if (factors && reduction.isOnline() && !wish->tile)
    tiling.rowsSide = sideOfUnknownRows(*factors, queryLoops);
  tiling.split = schedule.split ? schedule.split
                                : splitFor(*wish, countTiles(tiling.axes),
                                           std::min(keyCount, longContext) *
                                               width / keyElementsInStep);
  SmallVector<ScheduleOverrides, 0> candidates =
      attentionCandidates(schedule, target);
  if (maySplit && queryCount < fewQueries)
    candidates.push_back({.split = 2 * tiling.split});
  return finish(tiling, schedule.asOverrides(tiling.split), candidates);
}

} // namespace lanewise
