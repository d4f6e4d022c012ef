#include "Tile/Patches.h"

#include "Analysis/Polynomial.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace lanewise {
namespace {

/// A longer window would take most of shared memory for its own margin.
constexpr int64_t longestWindow = 32, mostTaps = 1024;
/// How often an element has to be read for the copy to pay.
constexpr int64_t leastReuse = 2;

/// Finds how a value depends on the loops, by the indices that it is made from.
class SlideFinder {
public:
  explicit SlideFinder(const Nest &nest) : nest(nest) {}

  /// None if a result's loop and a tap's meet in any other way.
  std::optional<SmallVector<Slide, 3>> run(Value value) {
    if (!visit(value))
      return std::nullopt;
    Counters sliding = 0;
    for (const Slide &slide : slides) {
      Counters both = counterBit(slide.result) | counterBit(slide.tap);
      if ((sliding | alone) & both)
        return std::nullopt;
      sliding |= both;
    }
    return slides;
  }

private:
  bool visit(Value value) {
    if (!nest.defines(value) || !seen.insert(value).second)
      return true;
    return value.getType().isIndex() ? visitIndex(value) : visitSource(value);
  }

  bool visitSource(Value value) {
    Operation *op = value.getDefiningOp();
    return op &&
           !op->walk([&](Operation *inner) {
                // Sums of indices are read where they are used.
                bool isSum =
                    inner != op &&
                    isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(inner) &&
                    inner->getResultTypes()[0].isIndex();
                return WalkResult(
                    success(isSum ||
                            llvm::all_of(inner->getOperands(), [&](Value each) {
                              return visit(each);
                            })));
              }).wasInterrupted();
  }

  bool visitIndex(Value value) {
    SmallVector<std::pair<unsigned, int64_t>, 2> results, taps;
    Polynomial sum = Polynomial::of(value);
    for (const auto &[coefficient, factors] : sum.terms())
      for (Value factor : factors) {
        const Value *counter = llvm::find(nest.counters, factor);
        auto loop = static_cast<unsigned>(counter - nest.counters.begin());
        if (counter == nest.counters.end()) {
          if (nest.defines(factor) && !visitSource(factor))
            return false;
        } else if (factors.size() > 1) {
          alone |= counterBit(loop);
        } else {
          (loop < nest.rank ? results : taps).emplace_back(loop, coefficient);
        }
      }
    if (results.size() != 1 || taps.size() != 1 ||
        results[0].second % taps[0].second != 0 ||
        results[0].second / taps[0].second < 1) {
      for (auto [loop, coefficient] :
           llvm::concat<std::pair<unsigned, int64_t>>(results, taps))
        alone |= counterBit(loop);
      return true;
    }
    Slide found = {results[0].first, taps[0].first,
                   results[0].second / taps[0].second};
    if (!llvm::is_contained(slides, found))
      slides.push_back(found);
    return true;
  }

  const Nest &nest;
  DenseSet<Value> seen;
  SmallVector<Slide, 3> slides;
  /// The loops that some index has outside a slide.
  Counters alone = 0;
};

bool hasShortWindow(const Nest &nest) {
  if (nest.reductions.size() != 1 || nest.rank == 0)
    return false;
  const ReductionLoop &window = nest.reductions.front();
  return !window.isOnline() && !window.isPrologue() &&
         window.outer == nest.parallel() &&
         nest.mostIterations(window.own) <= mostTaps &&
         llvm::none_of(
             nest.checks,
             [&](cf::AssertOp check) { return nest.reductionAround(check); }) &&
         llvm::all_of(loopsIn(window.own), [&](unsigned loop) {
           int64_t taps = getConstantIntValue(nest.sizes[loop]).value_or(0);
           return taps > 1 && taps <= longestWindow;
         });
}

} // namespace

const Slide *Patch::slideOf(unsigned loop) const {
  const Slide *found = llvm::find_if(slides, [&](const Slide &slide) {
    return slide.result == loop || slide.tap == loop;
  });
  return found == slides.end() ? nullptr : found;
}

SmallVector<Patch, 2> findPatches(const Nest &nest, bool widens) {
  if (!hasShortWindow(nest))
    return {};
  const ReductionLoop &window = nest.reductions.front();
  SmallVector<Patch, 2> sliding, fixed;
  for (memref::LoadOp load : nest.loads) {
    // With the branch that pads it.
    Operation *top = window.body().findAncestorOpInBlock(*load);
    if (!top || top->getNumResults() != 1)
      continue;
    Value value = top->getResult(0);
    if (widens && value.hasOneUse() &&
        isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(*value.user_begin()))
      value = value.user_begin()->getResult(0);
    auto slides = SlideFinder(nest).run(value);
    auto isKnown = [&](const Patch &patch) { return patch.value == value; };
    if (slides && !value.getType().isIndex() && !value.getType().isInteger(1) &&
        llvm::none_of(llvm::concat<Patch>(sliding, fixed), isKnown))
      (slides->empty() ? fixed : sliding).push_back({value, load, *slides});
  }
  if (sliding.empty())
    return {};
  int64_t area = 1;
  Counters results = 0, taps = 0;
  for (const Slide &slide : sliding.front().slides) {
    area *= std::min(slide.stride, mostTaps);
    results |= counterBit(slide.result);
    taps |= counterBit(slide.tap);
  }
  if (taps != window.own || nest.mostIterations(taps) < leastReuse * area)
    return {};
  llvm::copy_if(fixed, std::back_inserter(sliding), [&](const Patch &patch) {
    return !(nest.countersOf(patch.value) & results);
  });
  return sliding;
}

} // namespace lanewise
