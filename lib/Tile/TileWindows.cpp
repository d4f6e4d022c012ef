// Tiles for windows whose patches are staged in shared memory (`Patches.h`).

#include "Analysis/View.h"
#include "Tile/Tiling.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The results that a thread holds, and the neighbours among them.
constexpr int64_t usualItems = 16, neighbours = 4;
/// The most that a tile has along memory, and along any other axis.
constexpr int64_t widestTile = 32, tallestTile = 16;
/// So many workgroups should fit a core's shared memory.
constexpr int64_t resident = 3;
/// Further taps are reached by loops.
constexpr int64_t mostUnrolled = 49;

/// The size of equal tiles that cover an axis, each of at most `most`.
int64_t evenTile(const Axis &axis, int64_t most) {
  int64_t bound = std::max<int64_t>(axis.size.most, 1);
  return llvm::divideCeilSigned(bound, llvm::divideCeilSigned(bound, most));
}

int64_t elementsOf(ArrayRef<Axis> axes) {
  int64_t count = 1;
  for (const Axis &axis : axes)
    count *= axis.tile;
  return count;
}

/// Halves the axis whose margin costs least. False if none can be halved.
bool shrink(MutableArrayRef<Axis> grid, const Patch &patch) {
  auto unitOf = [&](const Axis &axis) {
    return &axis == &grid.back() ? neighbours : 1;
  };
  auto worth = [&](const Axis &axis) {
    return std::tuple(
        axis.tile > unitOf(axis),
        &axis != &grid.back() && !patch.slideOf(axis.loops.back()),
        &axis != &grid.back() ? axis.tile * neighbours : axis.tile);
  };
  Axis &axis = *llvm::max_element(
      grid, [&](const Axis &a, const Axis &b) { return worth(a) < worth(b); });
  if (axis.tile <= unitOf(axis))
    return false;
  int64_t half = powerOfTwoBelow(axis.tile - 1);
  axis.tile = &axis == &grid.back() ? half : evenTile(axis, half);
  return true;
}

} // namespace

StagedPatch::StagedPatch(const Nest &nest, const Patch &patch,
                         ArrayRef<Axis> all)
    : axes(all) {
  auto numberOf = [&](unsigned loop) {
    return static_cast<int>(llvm::find_if(all,
                                          [&](const Axis &axis) {
                                            return axis.counters &
                                                   counterBit(loop);
                                          }) -
                            all.begin());
  };
  for (Axis &axis : axes)
    if (axis.counters & ~nest.parallel())
      axis.tile = axis.size.most;
  int64_t rowLength = 0;
  for (const Slide &slide : patch.slides) {
    Axis &result = axes[numberOf(slide.result)],
         &tap = axes[numberOf(slide.tap)];
    auto reach = [&, taps = tap.tile](int64_t results) {
      return taps + (std::max<int64_t>(results, 1) - 1) * slide.stride;
    };
    tap.tile = reach(result.tile);
    if (&result == &axes.back()) {
      phases = llvm::isPowerOf2_64(slide.stride) ? slide.stride : 1;
      rowLength = llvm::divideCeilSigned(tap.tile, phases);
      tap.tile = static_cast<int64_t>(llvm::alignTo(
          reach(std::min(result.tile, result.size.most)), phases * neighbours));
    }
    result.tile = 1;
  }
  // A tap's dimension stands where its result's does.
  for (auto [number, axis] : llvm::enumerate(all)) {
    const Slide *slide = patch.slideOf(axis.loops.back());
    int own = slide ? numberOf(slide->tap) : static_cast<int>(number);
    if ((!slide || slide->result == axis.loops.back()) && axes[own].tile > 1 &&
        (axes[own].counters & nest.countersOf(patch.value))) {
      dims.push_back(own);
      shape.push_back(axes[own].tile);
    }
  }
  // Lanes then read neighbouring rows from different banks.
  if (rowLength)
    shape.back() =
        phases * paddedRowLength(std::max(rowLength, shape.back() / phases),
                                 storageBytes(patch.value.getType()));
}

FailureOr<Tiling> Tiler::tileWindows(const Patch &image) {
  const ReductionLoop &window = nest.reductions.front();
  FailureOr<ScheduleOverrides> wish = pose(
      "window", {nest.extentOf(nest.parallel()), nest.extentOf(window.own)});
  if (failed(wish))
    return failure();
  Tiling tiling{.kernel = KernelSchedule::defaults(target, *wish),
                .stagesPatches = true};
  // Shared memory turns the input round, if it has another order than the
  // result.
  SmallVector<unsigned> order = loopsIn(nest.parallel());
  llvm::sort(order, [&](unsigned a, unsigned b) {
    return addresses.isOuter(nest.stores.front(), a, b);
  });
  SmallVector<unsigned> taps = loopsIn(window.own);
  for (unsigned loop : llvm::concat<unsigned>(taps, order))
    tiling.axes.push_back(
        {{loop}, counterBit(loop), nest.extentOf(counterBit(loop))});
  MutableArrayRef<Axis> grid =
      MutableArrayRef(tiling.axes).take_back(nest.rank);
  for (int64_t count = 1;
       Axis &tap :
       llvm::reverse(MutableArrayRef(tiling.axes).drop_back(nest.rank))) {
    count *= tap.size.most;
    tap.unrolled = count <= mostUnrolled;
  }
  // A thread's neighbouring results then share their loads, and the widening.
  tiling.widensPatches = image.slideOf(order.back()) != nullptr;
  SmallVector<Patch, 2> patches = findPatches(nest, tiling.widensPatches);

  for (Axis &axis : grid.drop_back())
    axis.tile = evenTile(axis, tallestTile);
  grid.back().tile =
      powerOfTwoAbove(std::max(evenTile(grid.back(), widestTile), neighbours));
  int64_t threads = wish->threads.value_or(usualThreads(target)),
          items = wish->items.value_or(usualItems);
  auto bytes = [&] {
    int64_t sum = 0;
    for (const Patch &patch : patches)
      sum += llvm::product_of(StagedPatch(nest, patch, tiling.axes).shape) *
             storageBytes(patch.value.getType());
    return sum;
  };
  int64_t room = std::min(target.hardware.workgroupBytesPerCore / resident,
                          target.workgroupBytes - exchangeReserve(threads));
  auto leavesCoresIdle = [&] {
    return countTiles(grid) < enoughWorkgroups(target) / 2 &&
           elementsOf(grid) > neighbours * threads;
  };
  while (elementsOf(grid) > threads * items || bytes() > room ||
         leavesCoresIdle())
    if (!shrink(grid, image)) {
      tiling.stagesPatches = bytes() <= room;
      break;
    }

  tiling.kernel.bounded = tiling.kernel.masksEveryTile = true;
  tiling.kernel.threads = wish->threads.value_or(
      std::clamp(powerOfTwoAbove(2 * elementsOf(grid) / items),
                 fewestThreads(target), threads));
  SmallVector<ScheduleOverrides, 0> candidates = {{.items = 2 * usualItems},
                                                  {.items = usualItems / 2}};
  return finish(tiling,
                {.staging = tiling.stagesPatches,
                 .threads = tiling.kernel.threads,
                 .items = items},
                candidates);
}

} // namespace lanewise
