#include "Tile/Fusion/Attention.h"

#include "Tile/Fusion/Online.h"
#include "Tile/Fusion/SharedLoads.h"

using namespace mlir;

namespace lanewise {
namespace {

/// From a softmax's maximum to its product there are no more nests than this.
constexpr size_t mostNestsInAttention = 8;

/// The nests from `first` to a product. With `untilAllMeet`, on to the nest
/// in which all that follows from it meets again. Empty if none is nearby.
NestGroup followToProduct(NestGraph &graph, size_t first, bool untilAllMeet) {
  NestGroup group;
  bool hasProduct = false;
  for (Nodes pending = {first};
       !pending.empty() && group.size() < mostNestsInAttention;) {
    size_t number = pending.extract(pending.begin()).value();
    group.push_back(number);
    hasProduct |= llvm::any_of(graph.nest(number).reductions,
                               [](const ReductionLoop &reduction) {
                                 return reduction.endsInDotProduct();
                               });
    if (hasProduct && (pending.empty() || !untilAllMeet))
      return group;
    std::optional<Nodes> readers = graph.readersOf(number);
    if (!readers && !untilAllMeet)
      readers = graph.readersOf(number, /*firstOnly=*/true);
    if (readers)
      pending.merge(*readers);
    else if (untilAllMeet)
      return {};
  }
  return {};
}

/// Whether the last of `group` can store the results of one of the others,
/// for the nests after it.
bool canKeep(NestGraph &graph, size_t number, ArrayRef<size_t> group,
             scf::ParallelOp last) {
  const Nest &nest = graph.nest(number);
  std::optional<Nest> reader = Nest::of(last);
  return reader && !nest.reductions.empty() &&
         llvm::all_of(nest.stores, [&](memref::StoreOp store) {
           BufferId buffer = bufferOf(store.getMemRef());
           const Nodes &all = graph.usersOf(buffer);
           return canStoreAgain(*reader, store.getMemRef()) &&
                  !graph.writersOf(buffer).contains(group.back()) &&
                  std::all_of(all.upper_bound(number),
                              all.upper_bound(group.back()), [&](size_t user) {
                                return llvm::is_contained(group, user);
                              });
         });
}

} // namespace

SmallVector<NestGroup, 2> softmaxesFrom(NestGraph &graph, size_t first) {
  SmallVector<NestGroup, 2> groups;
  for (bool untilAllMeet : {true, false}) {
    NestGroup group = followToProduct(graph, first, untilAllMeet);
    if (!llvm::is_contained(groups, group) &&
        llvm::any_of(group, [&](size_t number) {
          return hasExponential(graph.nest(number));
        }))
      groups.push_back(group);
  }
  return groups;
}

StringRef fuseSoftmax(NestGraph &graph, ArrayRef<size_t> group,
                      const Target &target) {
  size_t last = group.back();
  Draft draft(graph[last].op);
  SmallVector<bool> movedChecks;
  SmallVector<size_t> inlined, beside, waiting;
  for (size_t number : llvm::reverse(group.drop_back())) {
    if (graph.isBeside(number, last)) {
      beside.push_back(number);
      waiting.push_back(number);
      continue;
    }
    llvm::erase_if(waiting, [&](size_t other) {
      return addRowMap(draft.copy, graph.nest(other), graph.nest(number));
    });
    inlined.push_back(number);
    std::optional<Nodes> readers = graph.readersOf(number);
    if (!readers || readers->empty() || *readers->rbegin() > last) {
      if (!graph.readersOf(number, /*firstOnly=*/true) ||
          !canKeep(graph, number, group, draft.copy))
        return "some of its results are needed elsewhere too";
      for (memref::StoreOp store : graph.nest(number).stores)
        storeAgain(draft.copy, store.getMemRef());
    }
    Inlining inlining = graph.inliningOf(number);
    if (graph.isDisturbed(number, last) || failed(inlining.into(draft.copy)))
      return "its inputs change, or it is rearranged, in between";
    movedChecks.push_back(inlining.movedChecks);
  }
  if (!waiting.empty())
    return "some of its results are needed elsewhere too";
  if (StringRef reason = makeAttention(draft.copy); !reason.empty())
    return reason;
  if (StringRef reason = objectionTo(draft.copy, graph.nest(last), target);
      !reason.empty())
    return reason;
  graph.replace(last, draft.take());
  for (auto [number, moved] : llvm::zip_equal(inlined, movedChecks))
    graph.retire(number, moved);
  for (size_t number : beside)
    graph.replace(number, nullptr);
  return "";
}

} // namespace lanewise
