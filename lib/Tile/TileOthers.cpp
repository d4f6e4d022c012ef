// Tiles for all that memory bounds: maps, windows, and sums along rows or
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
constexpr int64_t mostUnrolled = 9;

/// Gives the axes, last first, what they can use of `budget` elements, and
/// returns how many they took.
int64_t fill(MutableArrayRef<Axis> axes, int64_t budget, int64_t lanes) {
  int64_t used = 1;
  for (Axis &axis : llvm::reverse(axes)) {
    int64_t room = std::max<int64_t>(budget / used, 1);
    // A size that is only known at run time may well be small.
    if (axis.bound >= maxDimension / 2 && &axis != &axes.front())
      room = std::min(room, 4 * lanes);
    axis.tile = axis.bound <= room ? std::max<int64_t>(axis.bound, 1)
                                   : powerOfTwoBelow(room);
    // Rather a smaller tile that divides, than a last one that is mostly empty.
    while (axis.tile > 4 && axis.bound % axis.tile != 0 &&
           5 * static_cast<int64_t>(llvm::alignTo(axis.bound, axis.tile)) >
               6 * axis.bound)
      axis.tile /= 2;
    used *= axis.tile;
  }
  return used;
}

int64_t boundOf(ArrayRef<Axis> axes) {
  int64_t count = 1;
  for (const Axis &axis : axes)
    count = std::min<int64_t>(count * axis.bound, INT32_MAX);
  return count;
}

/// Whether neighbouring results read overlapping parts of an input.
bool isWindow(const Nest &nest, const Sum &sum) {
  return llvm::any_of(nest.loads, [&](memref::LoadOp load) {
    return llvm::any_of(load.getIndices(), [&](Value at) {
      Counters loops = nest.countersOf(at);
      return (loops & sum.own) && (loops & ~sum.own);
    });
  });
}

void unroll(const Nest &nest, MutableArrayRef<Axis> steps) {
  int64_t copies = 1;
  for (Axis &axis : llvm::reverse(steps)) {
    copies *= axis.bound;
    if (copies > mostUnrolled || !llvm::all_of(axis.loops, [&](unsigned loop) {
          return getConstantIntValue(nest.sizes[loop]);
        }))
      return;
    axis.unrolled = true;
  }
}

} // namespace

FailureOr<Tiling> Tiler::tileOthers() {
  bool uniform = target.has(Quirk::CheapUniformLoads);
  int64_t lanes = fewestThreads(target);
  Operation *store = nest.stores.front();
  const Sum *sum = nest.sums.empty() ? nullptr : &nest.sums.front();
  Operation *load = sum ? mainLoadOf(*sum) : store;
  Tiling tiling{.shared = sum ? nest.parallel() & ~sum->outer : 0};
  int64_t length = sum ? nest.mostIterations(sum->own) : 1;
  int64_t results = nest.mostIterations(nest.parallel() & ~tiling.shared);
  bool once = nest.sums.size() <= 1 && nest.mostIterations(tiling.shared) <= 1;
  auto nearest = [&](Operation *access, Counters loops) {
    int64_t least = INT64_MAX;
    for (unsigned loop : loopsIn(loops))
      least = std::min(least, addresses.distance(access, loop));
    return least;
  };
  bool alongRows = sum && nearest(load, sum->own) < nearest(load, sum->outer);
  // Whether each thread runs whole sums, for results of its own.
  bool inThread = !sum || sum->folds.empty() ||
                  (once && results >= 256 &&
                   (length <= (alongRows ? 8 : 64) ||
                    (length <= 1024 && isWindow(nest, *sum))));

  // The parts of the nest that a workgroup goes through one after another.
  SmallVector<Axes, 4> passes;
  for (const Sum &each : nest.sums)
    passes.push_back(
        axesOf(each.own, each.folds.empty() ? nullptr : mainLoadOf(each)));
  passes.push_back(axesOf(tiling.shared, store));
  // The parts of a split sum may differ in length, so no tile spans two.
  Counters parts = nest.countersOf(nest.sizes);
  Axes grid = axesOf(nest.parallel() & ~tiling.shared & ~parts,
                     inThread ? store : load);
  if (grid.empty())
    grid.emplace_back();

  SmallVector<int64_t> sizes = {results, length};
  sizes.resize(sum ? 2 : 1);
  FailureOr<ScheduleOverrides> wish =
      pose(!sum        ? "map"
           : inThread  ? "window"
           : alongRows ? (once ? "rows" : "passes")
                       : "columns",
           sizes);
  if (failed(wish))
    return failure();
  int64_t threads =
      wish->threads.value_or(uniform ? lanes : usualThreads(target));
  int64_t items = wish->items.value_or(!once && !uniform ? 32
                                       : sum && inThread ? (uniform ? 8 : 4)
                                       : uniform || sum  ? 16
                                                         : 8);
  if (levelOf(nest.op) != Level::Host)
    threads = usualThreads(target);
  else if (!wish->items)
    items = std::clamp(powerOfTwoBelow(results * (inThread ? 1 : length) /
                                       (threads * enoughWorkgroups(target))),
                       std::min<int64_t>(items, 4), items);
  int64_t budget = threads * items, used = 1;

  if (inThread) {
    if (sum)
      unroll(nest, passes.front());
    if (sum && sum->folds.empty()) {
      notes.push_back(
          "the steps of this reduction depend on their order, so "
          "one thread runs all of a result's; a plain sum, minimum, "
          "maximum or argmax is shared among threads");
      budget = alongRows ? threads : budget;
    }
    // A transposed input gets as much of the tile as the output.
    auto *across = llvm::find_if(grid, [&](const Axis &axis) {
      return axis.counters &&
             llvm::any_of(nest.loads, [&](memref::LoadOp each) {
               return addresses.distance(each, axis.loops.back()) == 1 &&
                      (nest.countersOf(each.getIndices()) &
                       grid.back().counters);
             });
    });
    if (!sum && across != grid.end() && across != &grid.back()) {
      std::rotate(across, across + 1, grid.end() - 1);
      budget = wish->items ? budget : 16 * threads;
      int64_t side = powerOfTwoBelow(std::llround(std::sqrt(2 * budget)));
      used = fill(grid.back(), side, lanes);
      used *= fill(MutableArrayRef(grid).drop_back(), budget / used, lanes);
    } else {
      used = fill(grid, budget, lanes);
    }
  } else {
    auto fillPasses = [&](int64_t room) {
      int64_t most = 1;
      for (Axes &pass : passes)
        most = std::max(most, fill(pass, room, lanes));
      return most;
    };
    // A row that is read several times stays in registers if it can.
    int64_t mostInRegisters = uniform ? 2048 : 32 * usualThreads(target);
    if (!once && alongRows && length <= mostInRegisters &&
        boundOf(passes.back()) <= mostInRegisters) {
      if (!wish->threads)
        threads = std::max(threads, powerOfTwoAbove(length / 128));
      used = fillPasses(mostInRegisters);
      used *= fill(grid, budget / used, lanes);
    } else {
      int64_t first =
          alongRows ? fillPasses(std::min(budget, lanes * (uniform ? 4 : 16)))
          : uniform ? 1
                    : std::min(length, budget / (4 * lanes));
      used = fill(grid, budget / std::max<int64_t>(first, 1), lanes);
      used *= fillPasses(budget / used);
    }
  }

  tiling.axes = axesOf(parts, store);
  llvm::copy_if(grid, std::back_inserter(tiling.axes),
                [](const Axis &axis) { return axis.counters; });
  tiling.split =
      splitFor(*wish, countTiles(grid),
               inThread ? 0
                        : length * boundOf(grid) /
                              std::max<int64_t>(countTiles(grid) * used, 1));
  for (const Axes &pass : passes)
    tiling.axes.insert(alongRows ? tiling.axes.end() : tiling.axes.begin(),
                       pass.begin(), pass.end());
  tiling.kernel = KernelSchedule::defaults(target, *wish);
  tiling.kernel.bounded = true;
  tiling.kernel.threads = wish->threads.value_or(
      used == 1 ? 1 : std::clamp(powerOfTwoAbove(used / 4), lanes, threads));
  if (sum && sum->folds.empty() && used > 1 && !wish->threads)
    tiling.kernel.threads = std::clamp(powerOfTwoAbove(used), lanes, threads);

  SmallVector<ScheduleOverrides, 0> candidates;
  for (int64_t count : {items / 2, 2 * items, 4 * items})
    if (count >= 1 && count <= 128)
      candidates.push_back({.items = count});
  for (int64_t count : {threads / 4, threads / 2, 2 * threads, 4 * threads})
    if (count >= lanes && count <= target.maxThreads)
      candidates.push_back({.threads = count});
  if (maySplit && !inThread)
    candidates.push_back({.split = tiling.split == 1 ? 8 : 4 * tiling.split});
  return finish(
      tiling,
      {.threads = std::max(tiling.kernel.threads, target.subgroupSize),
       .items = items,
       .split = tiling.split},
      candidates);
}

} // namespace lanewise
