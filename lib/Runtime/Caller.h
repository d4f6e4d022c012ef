// Carries a call from its arguments, through the plan, to its results. A call
// with the sizes, scalars and buffers of the one before is only resubmitted.

#ifndef LANEWISE_RUNTIME_CALLER_H
#define LANEWISE_RUNTIME_CALLER_H

#include "Runtime/Recorder.h"

namespace lanewise {

class Caller {
public:
  /// Records into `theirs` and runs nothing, unless that is null.
  explicit Caller(std::shared_ptr<LoadedProgram> program,
                  VkCommandBuffer theirs = VK_NULL_HANDLE);

  /// Starts a call. Its results go to `destinations`, if there are any. With
  /// `sameTensors`, those of the call before are not uploaded again.
  void prepare(std::span<const ArrayView> arguments,
               std::span<const ArrayView> destinations = {},
               bool sameTensors = false);
  void execute(Profiler *profiler = nullptr);
  /// Updates the memrefs that lie on the host, and gives the results.
  std::vector<ArrayView> collect(std::span<const ArrayView> arguments);

  CallCounts counts() const { return recorder.counts(); }

  const std::shared_ptr<LoadedProgram> loaded;

private:
  /// Where the last call left a result. `type` has no elements.
  struct PlacedResult {
    ArrayView type;
    int64_t slot;
  };

  /// Whether the buffer of a result holds nothing else that outlasts the call.
  bool ownsBuffer(size_t result) const;
  void placeResults(const Variables &variables);

  const Program &program;
  Slots slots;
  Recorder recorder;
  std::span<const ArrayView> wanted;
  std::vector<PlacedResult> results;
  Variables given;
  /// What the call that can be resubmitted was given.
  std::optional<Variables> recorded;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_CALLER_H
