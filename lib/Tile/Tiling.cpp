#include "Tile/Tiling.h"

#include "Tile/Fusion/Scores.h"
#include "Tile/Split.h"
#include "Tile/Tile.h"
#include "lanewise/Program.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace lanewise {

static bool isSmall(const Nest &nest) {
  constexpr int64_t mostSteps = 1 << 22, mostRows = 16;
  SmallVector<const ReductionLoop *, 2> main = nest.mainReductions();
  if (!main.empty() && !nest.reductionsIn(*main[0]).empty())
    return false;
  if (main.size() == 1 && !main[0]->isOnline() && main[0]->endsInDotProduct()) {
    std::optional<Factors> factors = nest.factorsOf(*main[0]);
    return !factors ||
           std::min(nest.mostIterations(factors->alone[0]),
                    nest.mostIterations(factors->alone[1])) <= mostRows;
  }
  return (main.empty() || !main[0]->isOnline()) &&
         nest.mostIterations(nest.parallel()) <= mostSteps &&
         llvm::all_of(main, [&](const ReductionLoop *reduction) {
           return nest.mostIterations(reduction->own | reduction->outer) <=
                  mostSteps;
         });
}

Tiler::Tiler(const Nest &nest, const Addresses &addresses,
             const Options &options, bool maySplit)
    : nest(nest), addresses(addresses), options(options),
      target(options.target), maySplit(maySplit && canSplit(nest)) {
  origin.ops = stringsIn(aboutNest(nest.op).getOps());
  origin.notes = stringsIn(aboutNest(nest.op).getNotes());
}

Tiler::Axes Tiler::axesOf(Counters loops, Operation *access) const {
  SmallVector<unsigned> order = loopsIn(loops);
  if (access)
    llvm::sort(order, [&](unsigned a, unsigned b) {
      return addresses.isOuter(access, a, b);
    });
  Axes axes;
  for (unsigned loop : order) {
    if (axes.empty() || !addresses.canMerge(axes.back().loops.back(), loop))
      axes.emplace_back();
    Axis &axis = axes.back();
    axis.loops.push_back(loop);
    axis.counters |= counterBit(loop);
    axis.size = nest.extentOf(axis.counters);
  }
  return axes;
}

void Tiler::lengthen(Axes &axes,
                     function_ref<bool(const Axis &)> wanted) const {
  while (axes.size() > 1 && wanted(axes.back())) {
    Axis inner = axes.pop_back_val();
    Axis &axis = axes.back();
    axis.loops.append(inner.loops);
    axis.counters |= inner.counters;
    axis.size = nest.extentOf(axis.counters);
  }
}

Operation *Tiler::mainLoadOf(const ReductionLoop &reduction) const {
  Operation *best = nest.stores.front();
  std::pair<int, int> most;
  for (memref::LoadOp load : nest.loads) {
    Counters loops = nest.countersOf(load.getIndices());
    std::pair score(llvm::popcount(loops & reduction.own),
                    llvm::popcount(loops));
    if (nest.reductionAround(load) == &reduction && score > most)
      std::tie(best, most) = std::pair(load.getOperation(), score);
  }
  return best;
}

int64_t Tiler::countTiles(ArrayRef<Axis> axes) const {
  int64_t count = 1;
  for (const Axis &axis : axes)
    if (axis.counters & nest.parallel())
      count = std::min<int64_t>(
          count * llvm::divideCeilSigned(axis.size.most, axis.tile), INT32_MAX);
  return count;
}

static std::string spelled(const Extent &size) {
  return size.isUnknown() ? "?" : std::to_string(size.most);
}

std::string Tiler::digest() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  for (unsigned loop = 0; loop < nest.counters.size(); ++loop)
    out << spelled(nest.extentOf(counterBit(loop))) << " ";
  nest.op->getRegion(0).walk([&](Operation *op) {
    Type type = isa<memref::StoreOp>(op)  ? op->getOperand(0).getType()
                : op->getNumResults() > 0 ? op->getResultTypes()[0]
                                          : Type();
    // The strides stand for the arithmetic of indices.
    if (!type || type.isIndex())
      return;
    out << op->getName() << " " << type.getIntOrFloatBitWidth()
        << (type.isBF16() ? "b " : " ");
    if (isa<memref::LoadOp, memref::StoreOp>(op))
      for (const Index &stride : addresses.of(op).strides)
        out << (stride.isConstant() ? stride.constant() : -1) << " ";
  });
  constexpr unsigned digits = 8;
  return llvm::utohexstr(static_cast<uint32_t>(llvm::xxh3_64bits(text)),
                         /*LowerCase=*/true, digits);
}

FailureOr<ScheduleOverrides> Tiler::pose(StringRef kind,
                                         ArrayRef<Extent> sizes) {
  llvm::raw_string_ostream name(origin.problem);
  llvm::interleave(llvm::map_range(sizes, spelled),
                   name << (nest.fewRows ? "few-rows " : "") << kind << " ",
                   "x");
  Operation *input =
      nest.reductions.empty() ? nullptr : mainLoadOf(nest.reductions.back());
  if (isa_and_nonnull<memref::LoadOp>(input))
    name << " " << input->getResultTypes()[0];
  name << " " << nest.stores.front()->getOperand(0).getType();
  origin.key = origin.problem + " #" + digest();
  auto tuned = options.tuned.find(origin.key);
  if (tuned == options.tuned.end())
    tuned = options.tuned.find(origin.problem);
  if (tuned == options.tuned.end())
    return options.schedule;
  FailureOr<ScheduleOverrides> wish =
      parseSchedule(tuned->second, target, nest.op->getLoc());
  if (failed(wish))
    return failure();
  return options.schedule.orElse(*wish);
}

int64_t Tiler::splitFor(const ScheduleOverrides &wish, int64_t tiles,
                        int64_t steps) const {
  // Each part should be worth the dispatch that adds them up.
  constexpr int64_t leastSteps = 32;
  int64_t enough = enoughWorkgroups(target);
  if (!maySplit)
    return 1;
  if (wish.split)
    return *wish.split;
  if (2 * tiles >= enough || steps < 4 * leastSteps)
    return 1;
  return powerOfTwoBelow(
      std::min(2 * enough / std::max<int64_t>(tiles, 1), steps / leastSteps));
}

Tiling Tiler::finish(Tiling tiling, const ScheduleOverrides &chosen,
                     ArrayRef<ScheduleOverrides> candidates) {
  for (Operation *access : llvm::concat<Operation *>(
           SmallVector<Operation *>(nest.loads.begin(), nest.loads.end()),
           SmallVector<Operation *>(nest.stores.begin(), nest.stores.end()))) {
    const View &view = addresses.of(access).view;
    int64_t multiple = 16 / storageBytes(getElementTypeOrSelf(view.root));
    bool isFlat =
        llvm::count_if(tiling.axes, [&](const Axis &axis) {
          return !addresses.of(access).strides[axis.loops.back()].is(0);
        }) < 2;
    if (isFlat || view.strides.size() < 2)
      continue;
    const Index &row = view.strides[view.strides.size() - 2];
    if (row.isConstant() && row.constant() % multiple != 0 &&
        row.constant() > multiple) {
      notes.push_back(("rows are " + Twine(row.constant()) +
                       " elements apart; 128-bit accesses need a multiple of " +
                       Twine(multiple))
                          .str());
      break;
    }
  }
  tiling.isSmall = isSmall(nest);
  origin.chosen = chosen.text();
  for (const ScheduleOverrides &each : candidates)
    origin.candidates.push_back(each.text());
  tiling.kernel.origin = toAttribute(origin, nest.op->getContext());
  return tiling;
}

FailureOr<Tiling> Tiler::run(bool assumeSmall) {
  if (SmallVector<const ReductionLoop *, 2> main = nest.mainReductions();
      !main.empty()) {
    const ReductionLoop &reduction = *main.front();
    if ((valueLoopsOf(nest, reduction) &&
         nest.mostIterations(nest.parallel() & ~reduction.outer) <= 1) ||
        chainOf(nest))
      return tileAttention(reduction);
    if (std::optional<Factors> factors = nest.factorsOf(reduction);
        factors && !reduction.isOnline())
      return tileProduct(reduction, *factors, assumeSmall);
  }
  if (KernelSchedule::defaults(target, options.schedule).staging &&
      levelOf(nest.op) == Level::Host)
    if (SmallVector<Patch, 2> patches = findPatches(nest); !patches.empty())
      return tileWindows(patches.front());
  return tileOthers();
}

} // namespace lanewise
