#include "Tile/Fusion/SharedLoads.h"

#include "Analysis/Polynomial.h"
#include "Tile/Fusion/Legality.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace lanewise {

bool isLoneReduction(const Nest &nest) {
  if (nest.reductions.size() != 1 || nest.stores.empty() ||
      !nest.checks.empty())
    return false;
  const ReductionLoop &reduction = nest.reductions.front();
  return !reduction.folds.empty() && !reduction.isOnline() &&
         !reduction.isPrologue() && !nest.factorsOf(reduction) &&
         nest.mostIterations(nest.parallel() & ~reduction.outer) <= 1;
}

bool sharesLoads(const Nest &a, const Nest &b) {
  if (!isLoneReduction(a) || !isLoneReduction(b) || a.rank != b.rank ||
      !llvm::all_of_zip(a.sizes, b.sizes, [](Value first, Value second) {
        return Polynomial::of(first) == Polynomial::of(second);
      }))
    return false;
  Counters all = a.reductions[0].own | a.reductions[0].outer;
  auto isSameIndex = [&](Value first, Value second) {
    return first.getDefiningOp() || second.getDefiningOp()
               ? Polynomial::of(first) == Polynomial::of(second)
               : a.countersOf(first) &&
                     a.countersOf(first) == b.countersOf(second);
  };
  for (memref::LoadOp first : a.loads)
    for (memref::LoadOp second : b.loads)
      if (first.getMemRef() == second.getMemRef() &&
          a.countersOf(first.getResult()) == all &&
          llvm::all_of_zip(first.getIndices(), second.getIndices(),
                           isSameIndex))
        return true;
  return false;
}

void addBody(scf::ParallelOp nest, const Nest &other, ValueRange at) {
  scf::ParallelOp source = other.op;
  IRMapping values;
  values.map(source.getInductionVars(), at);
  // A nest ends with its stores.
  auto stores = nest.getOps<memref::StoreOp>();
  OpBuilder middle(*stores.begin()), end(nest.getBody()->getTerminator());
  for (Operation &op : source.getBody()->without_terminator())
    (isa<memref::StoreOp>(op) ? end : middle).clone(op, values);
  addSources(nest, source);
  tidy(nest);
}

bool addRowMap(scf::ParallelOp nest, const Nest &map, const Nest &rows) {
  std::optional<Nest> reader = Nest::of(nest);
  if (!reader || !map.reductions.empty() || !map.checks.empty() ||
      rows.reductions.empty() || rows.stores.size() != 1)
    return false;
  Value memref = memref::StoreOp(rows.stores.front()).getMemRef();
  auto loadIn = [&](const Nest &each) {
    const auto *found = llvm::find_if(each.loads, [&](memref::LoadOp load) {
      return load.getMemRef() == memref;
    });
    return found == each.loads.end() ? nullptr : *found;
  };
  memref::LoadOp own = loadIn(map), theirs = loadIn(*reader);
  if (!own || !theirs || !canStoreAgain(*reader, memref) ||
      !canStoreAgain(map, memref))
    return false;
  SmallVector<Value> at;
  for (Value counter : ArrayRef(map.counters)) {
    auto place = llvm::find(own.getIndices(), counter);
    if (place == own.getIndices().end())
      return false;
    at.push_back(theirs.getIndices()[place - own.getIndices().begin()]);
  }
  addBody(nest, map, at);
  return true;
}

void pairProducts(scf::ParallelOp op) {
  std::optional<Nest> nest = Nest::of(op);
  if (!nest || nest->mainReductions().size() != 2 ||
      !llvm::all_of(nest->reductions, [&](const ReductionLoop &each) {
        return each.folds.size() == 1 && nest->factorsOf(each);
      }))
    return;
  Draft draft(op);
  mergeSiblingReductions(*Nest::of(draft.copy));
  if (Nest both = *Nest::of(draft.copy);
      both.reductions.size() == 1 && both.factorsOf(both.reductions.front()))
    mergeSiblingReductions(*nest);
}

void mergeSiblingReductions(const Nest &nest) {
  SmallVector<const ReductionLoop *, 2> main = nest.mainReductions();
  auto isLike = [&](const ReductionLoop *reduction) {
    return !reduction->folds.empty() &&
           haveSameLoops(*reduction, *main.front());
  };
  if (main.size() < 2 || !llvm::all_of(main, isLike))
    return;
  scf::ForOp merged = mergeReductions(main);
  if (!hoistReduction(merged, main.front()->op()))
    return merged.erase();
  ValueRange results = merged.getResults();
  for (const ReductionLoop *reduction : main) {
    size_t count = reduction->folds.size();
    reduction->op()->replaceAllUsesWith(results.take_front(count));
    results = results.drop_front(count);
    reduction->op().erase();
  }
  tidy(nest.op);
}

} // namespace lanewise
