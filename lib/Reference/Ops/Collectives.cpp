// Barriers, shuffles and reductions across threads. Each sees only the threads
// that reach it. Subgroups are runs of consecutive threads.

#include "Reference/Formula.h"
#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;

namespace lanewise::reference {

using Threads = ArrayRef<Frame *>;

void forEachSubgroup(Threads threads, function_ref<void(Threads)> visit) {
  while (!threads.empty()) {
    int64_t first = threads[0]->thread - laneOf(*threads[0]);
    Threads lanes = threads.take_while([&](Frame *thread) {
      return thread->thread - laneOf(*thread) == first;
    });
    visit(lanes);
    threads = threads.drop_front(lanes.size());
  }
}

namespace {

/// The lane to read from, and how many lanes take part.
struct Pick {
  int64_t lane, width;
};

/// Gives each thread the first operand of another lane, and says whether both
/// lie below the width. Otherwise, or if that lane is absent, it gets poison.
void exchange(Operation *op, Threads threads,
              function_ref<Pick(Frame &, Threads)> pick) {
  forEachSubgroup(threads, [&](Threads lanes) {
    for (Frame *thread : lanes) {
      auto [from, width] = pick(*thread, lanes);
      bool isValid = from >= 0 && from < width && laneOf(*thread) < width;
      const auto *source = llvm::find_if(
          lanes, [from](Frame *other) { return laneOf(*other) == from; });
      Value result = op->getResult(0);
      thread->set(result, isValid && source != lanes.end()
                              ? (*source)->view(op->getOperand(0))
                              : thread->allocate(result.getType()));
      if (op->getNumResults() == 2)
        thread->scalar(op->getResult(1)) = Scalar::ofTruth(isValid);
    }
  });
}

void meet(Threads threads, gpu::ShuffleOp op) {
  exchange(op, threads, [&](Frame &thread, Threads) -> Pick {
    int64_t lane = laneOf(thread), offset = thread.integer(op.getOffset()),
            width = thread.integer(op.getWidth());
    switch (op.getMode()) {
    case gpu::ShuffleMode::XOR:
      return {lane ^ offset, width};
    case gpu::ShuffleMode::UP:
      return {lane - offset, width};
    case gpu::ShuffleMode::DOWN:
      return {lane + offset, width};
    case gpu::ShuffleMode::IDX:
      return {offset, width};
    }
    llvm_unreachable("every mode is listed");
  });
}

void meet(Threads threads, gpu::RotateOp op) {
  exchange(op, threads, [&](Frame &thread, Threads) -> Pick {
    return {(laneOf(thread) + op.getOffset()) % op.getWidth(), op.getWidth()};
  });
}

void meet(Threads threads, gpu::SubgroupBroadcastOp op) {
  exchange(op, threads, [&](Frame &thread, Threads lanes) -> Pick {
    return {op.getLane() ? thread.integer(op.getLane()) : laneOf(*lanes[0]),
            thread.call->options.subgroupSize};
  });
}

/// Gives all of `threads` the combination of their first operands.
void reduce(Operation *op, Threads threads,
            function_ref<Scalar(Scalar, Scalar)> combine) {
  View total = threads[0]->view(op->getOperand(0)).copy();
  for (Frame *thread : threads.drop_front()) {
    View term = thread->view(op->getOperand(0));
    for (int64_t i = 0; i < total.count(); ++i)
      total.set(i, combine(total.get(i), term.get(i)));
  }
  for (Frame *thread : threads)
    thread->set(op->getResult(0), total);
}

/// The two dialects spell their kinds alike.
Formula formulaOf(gpu::AllReduceOperation kind, Format format) {
  return Formula::combining(
      *vector::symbolizeCombiningKind(gpu::stringifyAllReduceOperation(kind)),
      format);
}

void meet(Threads threads, gpu::SubgroupReduceOp op) {
  Formula combine = formulaOf(op.getOp(), threads[0]->formatOf(op.getType()));
  int64_t size = op.getClusterSize().value_or(
              threads[0]->call->options.subgroupSize),
          stride = op.getClusterStride();
  forEachSubgroup(threads, [&](Threads lanes) {
    llvm::SmallMapVector<int64_t, SmallVector<Frame *>, 4> clusters;
    for (Frame *thread : lanes) {
      int64_t lane = laneOf(*thread);
      clusters[lane - (lane / stride % size * stride)].push_back(thread);
    }
    for (const auto &cluster : clusters)
      reduce(op, cluster.second, combine);
  });
}

void translate(Translator &t, gpu::AllReduceOp op) {
  if (std::optional<gpu::AllReduceOperation> kind = op.getOp())
    return t.emitMeeting(
        op, [op, combine = formulaOf(*kind, t.formatOf(op.getType()))](
                Threads threads) { reduce(op, threads, combine); });
  t.emitMeeting(op,
                [op, body = t.translateBody(op.getBody())](Threads threads) {
                  Frame &frame = *threads[0];
                  reduce(op, threads, [&](Scalar total, Scalar term) {
                    frame.scalar(body.arguments[0]) = total;
                    frame.scalar(body.arguments[1]) = term;
                    frame.run(body.code);
                    return frame.scalar(body.results[0]);
                  });
                });
}

/// A tile program runs in order anyway.
void translate(Translator &t, gpu::BarrierOp op) {
  if (t.isInThread())
    t.emitMeeting(op, [](Threads) {});
}

} // namespace

void addCollectiveOps(OpTable &table) {
  table.addTranslated<gpu::ShuffleOp, gpu::RotateOp, gpu::SubgroupBroadcastOp,
                      gpu::SubgroupReduceOp>([](Translator &t, auto op) {
    t.emitMeeting(op, [op](Threads threads) { meet(threads, op); });
  });
  table.addTranslated<gpu::AllReduceOp, gpu::BarrierOp>(
      [](Translator &t, auto op) { translate(t, op); });
}

} // namespace lanewise::reference
