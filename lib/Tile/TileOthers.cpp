// Tiles for all that memory bounds: maps, windows, and reductions along rows or
// columns. A tile follows memory, innermost axis first.

#include "Tile/Tile.h"
#include "Tile/Tiling.h"
#include "lanewise/Program.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

using Axes = SmallVector<Axis, 4>;

/// The most loads of a window that a thread has written out, for each result.
constexpr int64_t mostUnrolled = 16;
/// The 32-bit elements in the widest load.
constexpr int64_t wideLoad = 4;
/// More elements than this do not fit a thread's registers.
constexpr int64_t mostItems = 128;
/// From so many results on, giving each thread its own fills a workgroup.
constexpr int64_t manyResults = 256;

/// Whether the last tile would add more than a fifth to the work, or a tenth
/// where tiles are so large that halves are as good.
bool padsTooMuch(const Axis &axis) {
  constexpr int64_t largeTile = 8192;
  int64_t size = axis.size.most;
  auto padded = static_cast<int64_t>(llvm::alignTo(size, axis.tile));
  return (axis.tile >= largeTile ? 10 : 5) * (padded - size) > size;
}

/// Gives the axes, last first, what they can use of `budget` elements, and
/// returns how many they took.
int64_t fill(MutableArrayRef<Axis> axes, int64_t budget, int64_t lanes) {
  int64_t used = 1;
  for (Axis &axis : llvm::reverse(axes)) {
    int64_t room = std::max<int64_t>(budget / used, 1);
    // A size that is only known at run time may well be small.
    if (axis.size.isUnknown() && &axis != &axes.front())
      room = std::min(room, wideLoad * lanes);
    axis.tile = axis.size.most <= room ? std::max<int64_t>(axis.size.most, 1)
                                       : powerOfTwoBelow(room);
    while (axis.tile > wideLoad && padsTooMuch(axis))
      axis.tile /= 2;
    used *= axis.tile;
  }
  return used;
}

int64_t boundOf(ArrayRef<Axis> axes) {
  int64_t count = 1;
  for (const Axis &axis : axes)
    count = std::min<int64_t>(count * axis.size.most, INT32_MAX);
  return count;
}

void unroll(const Nest &nest, MutableArrayRef<Axis> steps) {
  int64_t copies = 1;
  for (Axis &axis : llvm::reverse(steps)) {
    copies *= axis.size.most;
    if (copies > mostUnrolled || !llvm::all_of(axis.loops, [&](unsigned loop) {
          return getConstantIntValue(nest.sizes[loop]);
        }))
      return;
    axis.unrolled = true;
  }
}

enum class Kind : uint8_t {
  /// No reduction.
  Map,
  /// A reduction that one thread runs whole, like pooling.
  Window,
  /// One reduction that follows memory.
  Rows,
  /// Reductions across memory.
  Columns,
  /// Several passes along each row, like softmax.
  Passes,
};
constexpr StringLiteral kindNames[] = {"map", "window", "rows", "columns",
                                       "passes"};

/// What a nest asks of its schedule.
struct Work {
  Work(const Nest &nest, const Addresses &addresses, Operation *load,
       const Target &target) {
    SmallVector<const ReductionLoop *, 2> main = nest.mainReductions();
    if (!main.empty()) {
      reduction = main.front();
      shared = nest.parallel() & ~reduction->outer;
    }
    hasPrologue = nest.reductions.size() > main.size();
    results = nest.mostIterations(nest.parallel() & ~shared);
    if (!reduction)
      return;
    auto nearest = [&](Counters loops) {
      int64_t least = INT64_MAX;
      for (unsigned loop : loopsIn(loops))
        least = std::min(least, addresses.distance(load, loop));
      return least;
    };
    length = nest.mostIterations(reduction->own);
    alongRows = nearest(reduction->own) < nearest(reduction->outer);
    hasOnePass = main.size() == 1 && !reduction->isOnline() &&
                 nest.mostIterations(shared) <= 1;
    // Several passes wait for each other, which only a full device hides.
    int64_t fewest = manyResults * (hasOnePass ? 1 : enoughWorkgroups(target));
    bool areAlike = llvm::all_of(main, [&](const ReductionLoop *each) {
      return nest.mostIterations(each->own) == length;
    });
    if (isOrdered() || (areAlike && nest.mostIterations(shared) <= 1 &&
                        results >= fewest && isShort(nest, target)))
      kind = Kind::Window;
    else if (!alongRows)
      kind = Kind::Columns;
    else
      kind = hasOnePass ? Kind::Rows : Kind::Passes;
  }

  /// Whether sharing the reduction among threads would cost more than it saves.
  /// Threads that each walk a row read memory badly, so rows must be shortest.
  /// Windows overlap, and so come from the cache. On a GPU each step waits for
  /// its load, so only many results can hide a long loop.
  bool isShort(const Nest &nest, const Target &target) const {
    constexpr int64_t shortRow = 8, shortColumn = 64, shortWindow = 1024;
    bool fillsDevice =
        !policyOf(target).waitsForLoads ||
        results >= enoughWorkgroups(target) * usualThreads(target) * wideLoad;
    return length <= (alongRows || !fillsDevice ? shortRow : shortColumn) ||
           (length <= (fillsDevice ? shortWindow : shortColumn) &&
            nest.slidesAlong(reduction->own));
  }

  bool isOrdered() const { return reduction && reduction->folds.empty(); }
  /// Whether each thread runs whole reductions, for results of its own.
  bool inThread() const { return kind == Kind::Map || kind == Kind::Window; }

  /// Elements for each thread.
  int64_t items(const Policy &policy) const {
    auto [map, window, rows, columns, passesOverColumns, passes] = policy.items;
    if (kind == Kind::Map && hasPrologue)
      return passes;
    return std::array{map, window, rows,
                      hasOnePass ? columns : passesOverColumns,
                      passes}[llvm::to_underlying(kind)];
  }

  /// On a GPU a subgroup loads one row of a tile. Columns that are too few to
  /// fill it so, and too short to split, get narrower and taller tiles.
  int64_t columnsInTile(const Target &target) const {
    constexpr int64_t narrowest = 16, shortestToSplit = 1024;
    int64_t widest = wideLoad * fewestThreads(target);
    return length >= shortestToSplit
               ? widest
               : std::clamp(powerOfTwoAbove(results / enoughWorkgroups(target)),
                            std::min(narrowest, widest), widest);
  }

  /// With fewer elements a thread, a GPU would only take more steps.
  int64_t leastItems(int64_t threads, const Target &target) const {
    int64_t width = alongRows ? 1 : std::min(results, columnsInTile(target));
    return inThread() || !policyOf(target).waitsForLoads
               ? wideLoad
               : std::max(powerOfTwoAbove(length * width / threads), wideLoad);
  }

  Kind kind = Kind::Map;
  const ReductionLoop *reduction = nullptr;
  Counters shared = 0;
  int64_t results = 1, length = 1;
  /// Whether the reduction follows memory.
  bool alongRows = false;
  bool hasOnePass = true;
  /// Its exchanges are paid once a tile, as those of a pass are.
  bool hasPrologue = false;
};

/// Shares a workgroup's `budget` of elements out among the axes.
struct Cutter {
  /// How many elements a tile has.
  int64_t run() {
    if (work.kind == Kind::Map)
      return cutMap();
    if (work.kind == Kind::Window)
      return cutWindow();
    // A row that is read several times stays in registers if it can, and an
    // online reduction exchanges its maximum in every step.
    if (work.kind == Kind::Passes &&
        (work.reduction->isOnline() ||
         std::max(work.length, boundOf(passes.back())) <= mostInRegisters))
      return cutWholeRows();
    return cutReductions();
  }

  int64_t cutMap() {
    auto *across = llvm::find_if(grid, [&](const Axis &axis) {
      return axis.counters &&
             llvm::any_of(nest.loads, [&](memref::LoadOp each) {
               return addresses.distance(each, axis.loops.back()) == 1 &&
                      (nest.countersOf(each.getIndices()) &
                       grid.back().counters);
             });
    });
    if (across == grid.end() || across == &grid.back())
      return fill(grid, budget, lanes);
    // A transposed input gets as much of the tile as the output: whole cache
    // lines both ways.
    constexpr int64_t transposeItems = 16;
    std::rotate(across, across + 1, grid.end() - 1);
    if (!wish.threads)
      threads = std::max(threads, std::min(usualThreads(target),
                                           policy.leastTransposeThreads));
    budget = threads * wish.items.value_or(transposeItems);
    int64_t used =
        fill(grid.back(), powerOfTwoBelow(std::llround(std::sqrt(2 * budget))),
             lanes);
    return used * fill(MutableArrayRef(grid).drop_back(), budget / used, lanes);
  }

  int64_t cutWindow() {
    for (Axes &pass : passes.drop_back())
      unroll(nest, pass);
    if (work.isOrdered() && work.alongRows)
      budget = threads;
    if (!policy.sharesLoadsInThread || !passes.front().back().unrolled ||
        !nest.slidesAlong(work.reduction->own))
      return fill(grid, budget, lanes);
    // A thread's neighbouring results share the loads of their windows.
    constexpr int64_t neighbours = 4;
    int64_t used = 1;
    for (Axis &axis : llvm::reverse(grid)) {
      int64_t wanted = used == 1 ? neighbours * threads : neighbours;
      used *= fill(axis, std::min(budget / used, wanted), lanes);
    }
    return used;
  }

  int64_t cutWholeRows() {
    if (!wish.threads)
      threads = std::max(
          threads,
          powerOfTwoAbove(std::min(work.length, mostInRegisters) / mostItems));
    int64_t row = fillPasses(mostInRegisters);
    // Two rows share the loads of their weights.
    if (policy.sharesLoadsInThread && !wish.items &&
        work.results >= manyResults && 2 * row <= mostInRegisters &&
        llvm::any_of(nest.loads, [&](memref::LoadOp each) {
          return nest.countersOf(each.getResult()) == work.shared;
        }))
      budget = std::max(budget, 2 * row);
    return row * fill(grid, budget / row, lanes);
  }

  int64_t cutReductions() {
    // A subgroup takes a row.
    int64_t subgroupLoad = wideLoad * lanes, steps = 1;
    if (work.alongRows)
      steps = fillPasses(std::min(budget, subgroupLoad * policy.loadsUnderWay));
    else if (policy.waitsForLoads)
      steps = std::max<int64_t>(
          std::min(work.length, budget / work.columnsInTile(target)), 1);
    int64_t mostResults = budget / steps;
    // With few rows, all of a workgroup's subgroups share one.
    if (work.alongRows && policy.waitsForLoads)
      mostResults =
          std::min(mostResults,
                   powerOfTwoBelow(work.results / enoughWorkgroups(target)));
    int64_t results = fill(grid, mostResults, lanes);
    return results * fillPasses(budget / results);
  }

  int64_t fillPasses(int64_t room) {
    int64_t most = 1;
    for (Axes &pass : passes)
      most = std::max(most, fill(pass, room, lanes));
    return most;
  }

  const Nest &nest;
  const Addresses &addresses;
  const Work &work;
  const Target &target;
  const ScheduleOverrides &wish;
  Axes &grid;
  MutableArrayRef<Axes> passes;
  int64_t threads, budget;
  const Policy &policy = policyOf(target);
  int64_t lanes = fewestThreads(target);
  int64_t mostInRegisters = policy.longestRow(target);
};

SmallVector<ScheduleOverrides, 0> candidatesNear(int64_t items, int64_t threads,
                                                 const Target &target) {
  SmallVector<ScheduleOverrides, 0> candidates;
  for (int64_t count : {items / 2, 2 * items, 4 * items})
    if (count >= 1 && count <= mostItems)
      candidates.push_back({.items = count});
  for (int64_t count : {threads / 4, threads / 2, 2 * threads, 4 * threads})
    if (count >= fewestThreads(target) && count <= target.maxThreads)
      candidates.push_back({.threads = count});
  return candidates;
}

} // namespace

void Tiler::addPrologues(Tiling &tiling, int64_t threads) const {
  constexpr int64_t items = 16;
  for (const ReductionLoop &reduction : nest.reductions)
    if (reduction.isPrologue()) {
      Axes axes = axesOf(reduction.own, mainLoadOf(reduction));
      int64_t others = 1;
      for (const Axis &axis : tiling.axes)
        others *= axis.counters & reduction.outer ? axis.tile : 1;
      fill(axes, std::max<int64_t>(threads * items / others, 1),
           fewestThreads(target));
      llvm::append_range(tiling.axes, axes);
    }
}

FailureOr<Tiling> Tiler::tileOthers() {
  Operation *store = nest.stores.front();
  SmallVector<const ReductionLoop *, 2> main = nest.mainReductions();
  Operation *load = main.empty() ? store : mainLoadOf(*main.front());
  Work work(nest, addresses, load, target);
  SmallVector<Extent, 2> sizes = {
      nest.extentOf(nest.parallel() & ~work.shared)};
  if (work.reduction)
    sizes.push_back(nest.extentOf(work.reduction->own));
  FailureOr<ScheduleOverrides> wish =
      pose(kindNames[static_cast<size_t>(work.kind)], sizes);
  if (failed(wish))
    return failure();
  if (work.isOrdered())
    notes.push_back("the steps of this reduction depend on their order, so one "
                    "thread runs all of a result's; a plain sum, minimum, "
                    "maximum or long argmax is shared among threads");

  // The parts of the nest that a workgroup goes through one after another.
  SmallVector<Axes, 4> passes;
  for (const ReductionLoop *each : main)
    passes.push_back(
        axesOf(each->own, each->folds.empty() ? nullptr : mainLoadOf(*each)));
  passes.push_back(axesOf(work.shared, store));
  Counters parts = partLoops();
  Axes grid = axesOf(nest.parallel() & ~work.shared & ~parts,
                     work.inThread() ? store : load);
  if (grid.empty())
    grid.emplace_back();

  const Policy &policy = policyOf(target);
  int64_t lanes = fewestThreads(target);
  int64_t threads = wish->threads.value_or(policy.threads(target));
  int64_t items = wish->items.value_or(work.items(policy));
  if (wish->wantsShortCode(target) && !wish->items) {
    // More threads then share what a workgroup costs.
    constexpr int64_t moreThreads = 4;
    if (work.inThread() && !wish->threads)
      threads = std::min(threads * items / wideLoad * moreThreads,
                         usualThreads(target));
    items = work.inThread() ? wideLoad : items / 4;
  }
  int64_t steps = work.inThread() ? 1 : work.length;
  if (levelOf(nest.op) != Level::Host)
    threads = usualThreads(target);
  else if (!wish->items)
    items =
        std::clamp(powerOfTwoBelow(work.results * steps /
                                   (threads * enoughWorkgroups(target))),
                   std::min(items, work.leastItems(threads, target)), items);
  Cutter cutter{nest, addresses, work,    target,         *wish,
                grid, passes,    threads, threads * items};
  int64_t used = cutter.run();

  Tiling tiling{.axes = axesOf(parts, store),
                .shared = work.shared,
                .kernel = KernelSchedule::defaults(target, *wish)};
  llvm::copy_if(grid, std::back_inserter(tiling.axes),
                [](const Axis &axis) { return axis.counters; });
  for (const Axes &pass : passes)
    tiling.axes.insert(work.alongRows ? tiling.axes.end() : tiling.axes.begin(),
                       pass.begin(), pass.end());
  int64_t tiles = countTiles(grid);
  // On a GPU each of a thread's loads takes as long as a step of a product.
  int64_t stepsInTile =
      policy.waitsForLoads ? std::max(items / wideLoad, wideLoad) : 1;
  double stepsOfTile = static_cast<double>(stepsInTile * steps) *
                       static_cast<double>(boundOf(grid)) /
                       static_cast<double>(std::max<int64_t>(tiles * used, 1));
  // Rows that are long, and counted only at run time, may well be few.
  int64_t fewestTiles = tiles;
  if (policy.waitsForLoads && work.alongRows && sizes.front().isUnknown() &&
      !sizes.back().isUnknown())
    fewestTiles =
        llvm::divideCeilSigned(sizes.front().likelyAtLeast(), grid.back().tile);
  tiling.split =
      splitFor(*wish, fewestTiles,
               work.inThread() ? 0 : static_cast<int64_t>(stepsOfTile));
  // Shorter parts than a workgroup's registers hold would only add to the rest.
  if (work.kind == Kind::Passes && work.reduction->isOnline() && maySplit &&
      !wish->split && !sizes.back().isUnknown())
    tiling.split =
        fewestTiles >= 2 * enoughWorkgroups(target)
            ? 1
            : llvm::divideCeilSigned(work.length, cutter.mostInRegisters);
  tiling.kernel.bounded = true;
  int64_t busyThreads =
      powerOfTwoAbove(work.isOrdered() ? used : used / wideLoad);
  tiling.kernel.threads = wish->threads.value_or(
      used == 1 ? 1 : std::clamp(busyThreads, lanes, cutter.threads));

  addPrologues(tiling, tiling.kernel.threads);
  SmallVector<ScheduleOverrides, 0> candidates =
      candidatesNear(items, cutter.threads, target);
  // Only a far wider split makes up for its second dispatch.
  constexpr int64_t widerSplit = 4;
  if (maySplit && !work.inThread())
    candidates.push_back(
        {.split = widerSplit * std::max<int64_t>(tiling.split, 2)});
  return finish(
      tiling,
      {.threads = std::max(tiling.kernel.threads, target.subgroupSize),
       .items = items,
       .split = tiling.split},
      candidates);
}

} // namespace lanewise
