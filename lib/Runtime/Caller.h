// Carries a call of one function from its arguments, through the plan, to its
// results.

#ifndef LANEWISE_RUNTIME_CALLER_H
#define LANEWISE_RUNTIME_CALLER_H

#include "Runtime/Submitter.h"

namespace lanewise {

class Caller {
public:
  /// Records into `theirs` and runs nothing, unless that is null.
  Caller(std::shared_ptr<LoadedProgram> program, const Function &function,
         VkCommandBuffer theirs = VK_NULL_HANDLE);
  Caller(const Caller &) = delete;
  Caller &operator=(const Caller &) = delete;
  ~Caller() { memory.claim(this, 0); }

  /// Waits only if the host needs what the call makes, or nothing else could
  /// report its failure.
  std::vector<ArrayView> call(std::span<const ArrayView> arguments,
                              ResultsFor use, Submit when,
                              Profiler *profiler = nullptr);
  /// Gives the memory of the last call back.
  void release();
  /// Throws a failure that calls have left in the state.
  void finish();
  /// Gives what evaluates the call's checks once its commands have run, if any.
  std::function<void()> record(std::span<const ArrayView> arguments,
                               std::span<const ArrayView> destinations);

  /// The two halves of a call that is timed, each of which waits. With
  /// `sameTensors`, those of the call before are not uploaded again.
  void uploadForTiming(std::span<const ArrayView> arguments, bool sameTensors);
  void runForTiming(Profiler *profiler = nullptr);

  CallCounts counts() const { return submitter.counts(); }

  const std::shared_ptr<LoadedProgram> loaded;
  const Function &function;

private:
  std::vector<ArrayView> run(std::span<const ArrayView> arguments,
                             ResultsFor use);
  void prepare(std::span<const ArrayView> arguments, bool sameTensors = false);
  /// Lists the plan's commands. Gives each result with the storage that it is
  /// left in: its destination, if there are any.
  std::vector<ArrayView> runWork(std::span<const ArrayView> destinations = {});
  std::function<void()> deferChecks();
  /// Makes the call's outcome the origin of all that it writes.
  Origin publish(std::span<const ArrayView> arguments,
                 std::vector<ArrayView> &results, std::function<void()> check);

  Memory &memory;
  const PlanFacts facts;
  /// For each result, whether its buffer holds nothing else after the call.
  std::vector<bool> ownsBuffer;
  Slots slots;
  Submitter submitter;
  Variables variables;
  int64_t claimedBytes = 0;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_CALLER_H
