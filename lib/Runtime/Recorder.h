// Turns the steps of a plan into Vulkan commands. They gather in one command
// buffer, which runs early only when the host must see what it writes.

#ifndef LANEWISE_RUNTIME_RECORDER_H
#define LANEWISE_RUNTIME_RECORDER_H

#include "Program/Plan.h"
#include "Runtime/Memory.h"
#include "Runtime/Pipeline.h"
#include "Runtime/Profiler.h"

namespace lanewise {

class Recorder : public PlanDevice {
public:
  Recorder(Context &context, const Program &program);

  /// Starts a call, whose dispatches `newProfiler` times unless it is null.
  void begin(Profiler *newProfiler);
  /// Sizes and fills a buffer that no pending command uses.
  void upload(int64_t buffer, std::span<const uint8_t> bytes);
  /// Runs the pending commands.
  void flush();
  /// Flushes, and tells whether the call was one submission, which `replay`
  /// then repeats.
  bool finish();
  void replay() { commands.resubmit(); }
  const CallCounts &counts() const { return callCounts; }

  void allocate(int64_t buffer, int64_t bytes) override;
  void dispatch(int64_t kernel, std::array<int64_t, 3> workgroups,
                std::span<const int64_t> buffers,
                std::span<const uint32_t> pushConstants) override;
  void copy(int64_t from, int64_t fromOffset, int64_t to, int64_t toOffset,
            int64_t bytes) override;
  void write(int64_t buffer, int64_t offset, uint32_t value) override;
  void read(int64_t buffer, int64_t offset, std::span<uint8_t> bytes) override;

private:
  struct Slot {
    DeviceBuffer storage;
    /// What the plan asked for, rounded up. The storage may hold more.
    int64_t bytes = 0;
  };

  /// Throws unless `buffer` is allocated and holds that range.
  VkBuffer checked(int64_t buffer, int64_t offset, int64_t bytes) const;
  void makeRoomForCommand();

  Context &context;
  const Program &program;
  Memory memory;
  std::vector<Slot> slots;
  /// Outgrown buffers, which recorded commands may still use.
  std::vector<DeviceBuffer> retired;
  std::vector<std::unique_ptr<Pipeline>> pipelines;
  Commands commands;
  Profiler *profiler = nullptr;
  CallCounts callCounts;
  int64_t earlierBarriers = 0;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_RECORDER_H
