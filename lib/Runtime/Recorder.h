// Turns the steps of a plan into Vulkan commands. They gather in one command
// buffer, which runs early only when the host must see what it writes.

#ifndef LANEWISE_RUNTIME_RECORDER_H
#define LANEWISE_RUNTIME_RECORDER_H

#include "Program/Plan.h"
#include "Runtime/Profiler.h"
#include "Runtime/Slots.h"

namespace lanewise {

class Recorder : public PlanDevice {
public:
  /// Records into `theirs` and runs nothing, unless that is null.
  Recorder(LoadedProgram &loaded, Slots &slots, VkCommandBuffer theirs);

  /// Starts a call, whose dispatches `newProfiler` times unless it is null.
  void begin(Profiler *newProfiler);
  /// Ends the call, and tells whether `replay` can repeat it: it was one
  /// submission, which depends on no buffer's contents.
  bool finish();
  void replay() { commands.resubmit(); }
  CallCounts counts() const;

  void allocate(int64_t buffer, int64_t bytes) override {
    slots.allocate(buffer, bytes);
  }
  void dispatch(int64_t kernel, std::array<int64_t, 3> workgroups,
                std::span<const int64_t> buffers,
                std::span<const uint32_t> pushConstants) override;
  void copy(int64_t from, int64_t fromOffset, int64_t to, int64_t toOffset,
            int64_t bytes) override;
  void write(int64_t buffer, int64_t offset, uint32_t value) override;
  void read(int64_t buffer, int64_t offset, std::span<uint8_t> bytes) override;

private:
  /// Runs the pending commands.
  void flush();
  void makeRoomForCommand();

  LoadedProgram &loaded;
  Slots &slots;
  /// For each kernel.
  std::vector<DescriptorSets> sets;
  Commands commands;
  Profiler *profiler = nullptr;
  int64_t submits = 0, earlierBarriers = 0;
  bool hasRead = false;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_RECORDER_H
