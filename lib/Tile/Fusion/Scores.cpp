#include "Tile/Fusion/Scores.h"

#include "Tile/Fusion/Inlining.h"
#include "Tile/Fusion/Maximum.h"
#include "Tile/Fusion/Online.h"

using namespace mlir;

namespace lanewise {

/// Attention's gradients need the scores and the gradient of the weights.
constexpr size_t mostScoreProducts = 2;

std::optional<Chain> chainOf(const Nest &nest) {
  if (nest.reductions.empty())
    return std::nullopt;
  const ReductionLoop &main = nest.reductions.front();
  SmallVector<const ReductionLoop *, 2> products = nest.reductionsIn(main);
  if (products.empty() || products.size() > mostScoreProducts ||
      products.size() + 1 < nest.reductions.size() ||
      nest.mostIterations(nest.parallel() & ~main.outer) > 1)
    return std::nullopt;
  Chain chain{.rows = nest.parallel()};
  for (const ReductionLoop *product : products) {
    std::optional<Factors> factors = nest.factorsOf(*product);
    if (!factors || product->outer != products.front()->outer ||
        (main.own & ~product->outer))
      return std::nullopt;
    chain.rows &= factors->alone[0] | factors->alone[1];
  }
  chain.values = main.outer & ~products.front()->outer;
  if (!chain.values)
    return main.isOnline() && chain.rows ? std::optional(chain) : std::nullopt;
  std::optional<Factors> factors = nest.factorsOf(main);
  if (!factors || !llvm::is_contained(factors->alone, chain.values) ||
      nest.mostIterations(chain.values) > widestResult)
    return std::nullopt;
  chain.rows &= factors->alone[0] | factors->alone[1];
  return chain.rows ? std::optional(chain) : std::nullopt;
}

Counters valueLoopsOf(const Nest &nest, const ReductionLoop &reduction) {
  return reduction.isOnline() && reduction.endsInDotProduct() &&
                 isMaximum(reduction.folds.front())
             ? reduction.outer & ~nest.countersOf(reduction.folds.front().term)
             : 0;
}

bool makesScores(const Nest &nest) {
  return nest.stores.size() == 1 && nest.reductions.size() == 1 &&
         nest.reductions[0].loops.size() == 1 &&
         !nest.reductions[0].isOnline() && nest.factorsOf(nest.reductions[0]) &&
         nest.mostIterations(nest.reductions[0].own) <= widestResult;
}

bool takesScores(const Nest &reader, ArrayRef<memref::LoadOp> loads) {
  SmallVector<const ReductionLoop *, 2> main = reader.mainReductions();
  if (loads.empty() || !llvm::all_of(loads, [&](memref::LoadOp load) {
        return llvm::is_contained(main, reader.reductionAround(load)) &&
               !isa<scf::IfOp>(load->getParentOp()) && readsAll(reader, load);
      }))
    return false;
  Counters values = reader.parallel() &
                    ~reader.countersOf(memref::LoadOp(loads[0]).getResult());
  if (main.size() > 1)
    return !values && findsMaximum(reader) && hasExponential(reader);
  std::optional<Factors> factors = reader.factorsOf(*main.front());
  return loads.size() == 1 && factors &&
         llvm::is_contained(factors->alone, values) &&
         reader.mostIterations(values) <= widestResult;
}

} // namespace lanewise
