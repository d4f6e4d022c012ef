// Takes the candidate that saves the most time, and then looks again at the
// nests around it. What a candidate makes is tried on copies, and dropped if it
// is no good kernel.

#include "Tile/Fusion/Fusion.h"

#include "Tile/Fusion/Attention.h"
#include "Tile/Fusion/Candidates.h"
#include "Tile/Fusion/Factors.h"
#include "Tile/Fusion/Grids.h"
#include "Tile/Fusion/Online.h"
#include "Tile/Fusion/SharedLoads.h"

#include <queue>

using namespace mlir;

namespace lanewise {
namespace {

bool checksInReduction(const Nest &nest) {
  return llvm::any_of(nest.checks, [&](Operation *check) {
    return nest.reductionAround(check) != nullptr;
  });
}

class Fusion {
public:
  Fusion(NestGraph &graph, const Target &target)
      : graph(graph), target(target), versions(graph.size()),
        misses(graph.size()) {}

  void run() {
    while (std::optional<Candidate> best = takeBest())
      attempt(*best);
    for (auto [number, miss] : llvm::enumerate(misses))
      if (graph[number].nest && !miss.empty())
        addNote(graph[number].op, miss);
  }

private:
  struct Entry {
    Candidate candidate;
    /// Of its nest, when it was found.
    int64_t version;

    /// Of equals, the last comes first, so that a chain grows from its end.
    bool operator<(const Entry &other) const {
      return std::pair(candidate.nanoseconds, candidate.nest) <
             std::pair(other.candidate.nanoseconds, other.candidate.nest);
    }
  };
  struct Queue {
    std::priority_queue<Entry> entries;
    /// The nests that it has yet to look at.
    llvm::SetVector<size_t> stale;
  };

  /// A producer made its reader too long. While it only grows, it still would.
  struct Overflow {
    int64_t producerLength, readerVersion;
    StringRef reason;
  };

  std::optional<Candidate> takeBest() {
    for (size_t number : std::exchange(graph.touched, {})) {
      ++versions[number];
      misses[number].clear();
      for (Queue &queue : queues)
        queue.stale.insert(number);
    }
    for (auto [price, queue] : llvm::enumerate(queues)) {
      for (size_t number : queue.stale.takeVector()) {
        Candidates found =
            candidatesFor(graph, number, static_cast<Price>(price), target);
        noteMiss(number, found.objection);
        for (Candidate &each : found.all)
          queue.entries.push({std::move(each), versions[number]});
      }
      while (!queue.entries.empty()) {
        Entry entry = queue.entries.top();
        queue.entries.pop();
        if (entry.version == versions[entry.candidate.nest])
          return entry.candidate;
      }
    }
    return std::nullopt;
  }

  void noteMiss(size_t number, StringRef objection) {
    if (!objection.empty() && misses[number].empty())
      misses[number] =
          ("its result is stored, not fused into what reads it: " + objection)
              .str();
  }

  void attempt(const Candidate &candidate) {
    if (candidate.way == Way::Softmax)
      return absorbSoftmax(candidate.nest);
    if (llvm::any_of(candidate.others,
                     [&](size_t other) { return !graph[other].nest; }))
      return graph.touched.push_back(candidate.nest);
    if (candidate.way == Way::Share)
      return share(*candidate.others.begin(), candidate.nest);
    noteMiss(candidate.nest, absorb(candidate));
  }

  /// Returns why not, if it cannot.
  StringRef absorb(const Candidate &candidate) {
    auto [producer, way, saved, readers] = candidate;
    // What has moved since may now stand between them.
    if (graph.readersOf(producer, way == Way::Keep) != readers ||
        (!readers.empty() && graph.isDisturbed(producer, *readers.rbegin()))) {
      graph.touched.push_back(producer);
      return "";
    }
    Inlining inlining = graph.inliningOf(producer);
    inlining.asPrologue = way == Way::Prologue;
    int64_t length = lengthOf(inlining.producer.op);
    std::deque<Draft> drafts;
    for (size_t number : readers) {
      if (auto known = overflows.find({producer, number});
          way == Way::Inline && known != overflows.end() &&
          length >= known->second.producerLength &&
          versions[number] == known->second.readerVersion)
        return known->second.reason;
      const Nest &reader = graph.nest(number);
      scf::ParallelOp copy = drafts.emplace_back(reader.op).copy;
      if (way == Way::Keep)
        storeAgain(copy, inlining.producer.stores.front()->getOperand(1));
      // The passes of a softmax become one, which needs each score once.
      if (way == Way::Chain && reader.mainReductions().size() > 1)
        if (StringRef reason = makeOnline(copy); !reason.empty())
          return reason;
      if (failed(inlining.into(copy)))
        return "it is read through a view that the loops cannot follow";
      if (!inlining.producer.reductions.empty() && !reader.reductions.empty())
        pairProducts(copy);
      if (StringRef reason = objectionTo(copy, reader, target);
          !reason.empty()) {
        if (way == Way::Inline && isTooLong(copy))
          overflows[{producer, number}] = {length, versions[number], reason};
        return reason;
      }
    }
    // What stays behind for its assertions gets no tiles.
    if (!inlining.movedChecks && checksInReduction(inlining.producer))
      return "its sums would have to run again, to check their indices";
    for (auto [reader, draft] : llvm::zip_equal(readers, drafts))
      graph.replace(reader, draft.take());
    graph.retire(producer, inlining.movedChecks);
    return "";
  }

  void absorbSoftmax(size_t first) {
    StringRef refusal;
    for (const NestGroup &group : softmaxesFrom(graph, first)) {
      StringRef reason = fuseSoftmax(graph, group, target);
      if (reason.empty())
        return;
      refusal = refusal.empty() ? reason : refusal;
    }
    if (!refusal.empty())
      misses[first] =
          ("this softmax is stored, not fused as flash attention: " + refusal)
              .str();
  }

  void share(size_t earlier, size_t later) {
    if (!sharesLoads(graph.nest(earlier), graph.nest(later)) ||
        !graph.isBeside(earlier, later))
      return;
    Draft draft(graph[later].op);
    addBody(draft.copy, graph.nest(earlier), draft.copy.getInductionVars());
    if (!objectionTo(draft.copy, graph.nest(later), target).empty())
      return;
    graph.replace(later, draft.take());
    graph.replace(earlier, nullptr);
  }

  NestGraph &graph;
  const Target &target;
  std::array<Queue, priceCount> queues;
  std::vector<int64_t> versions;
  /// By producer and reader. Without it, each step of a long chain would copy
  /// the full kernel after it again.
  DenseMap<std::pair<size_t, size_t>, Overflow> overflows;
  /// For each nest, what `explain` says of why it is still there.
  std::vector<std::string> misses;
};

} // namespace

void fuseNests(Block &block, const Options &options) {
  NestGraph graph(block);
  Fusion(graph, options.target).run();
  fuseIntoGrids(graph, options.target);

  narrowBuffers(block);
  for (scf::ParallelOp op : llvm::to_vector(block.getOps<scf::ParallelOp>())) {
    simplifyProducts(op, options);
    if (std::optional<Nest> nest = Nest::of(op))
      mergeSiblingReductions(*nest);
  }
}

} // namespace lanewise
