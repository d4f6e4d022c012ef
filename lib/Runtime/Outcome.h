// A call returns before its kernels have run, so an assertion in one of them
// fails later: when the host reads anything that depends on that call.

#ifndef LANEWISE_RUNTIME_OUTCOME_H
#define LANEWISE_RUNTIME_OUTCOME_H

#include "Runtime/Queue.h"

#include <string>

namespace lanewise {

/// Of one call.
struct Outcome;
struct CallFailure;

/// What some array's contents depend on.
struct Origin {
  /// Null if nothing can fail.
  std::shared_ptr<Outcome> outcome;
  /// A failed call has no results, but what it changed in place is usable again
  /// once the failure has been reported.
  bool isResult = false;
};

/// One for a device, which threads may share. It guards all `Origin`s too.
class Outcomes {
public:
  explicit Outcomes(Queue &queue) : queue(queue) {}

  /// The outcome of a call that ends with `serial`. It fails if one of its
  /// `inputs` does, or if `check`, which may be empty, then throws.
  std::shared_ptr<Outcome> add(Serial serial, std::span<Origin *const> inputs,
                               std::function<void()> check);
  void assign(Origin &origin, Origin value);

  /// Waits for the call behind `origin`, and throws its failure.
  void report(const Origin &origin);
  /// Waits for all calls, and throws a failure that was never reported.
  void reportAny();

private:
  void settleFinished();

  Queue &queue;
  std::mutex lock;
  /// Each comes after those that it depends on.
  std::deque<std::shared_ptr<Outcome>> unsettled;
  /// Those that may not have been reported, from the oldest.
  std::vector<std::shared_ptr<CallFailure>> failures;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_OUTCOME_H
