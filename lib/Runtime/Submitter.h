// Turns the steps of a plan into commands. They gather in one list, which ends
// early only if the host must see what it writes, or if it grows long.

#ifndef LANEWISE_RUNTIME_SUBMITTER_H
#define LANEWISE_RUNTIME_SUBMITTER_H

#include "Program/Plan.h"
#include "Runtime/PlanFacts.h"
#include "Runtime/Profiler.h"
#include "Runtime/Slots.h"

namespace lanewise {

class Submitter : public PlanDevice {
public:
  /// Records into `theirs` and runs nothing, unless that is null.
  Submitter(LoadedProgram &loaded, const PlanFacts &facts, Slots &slots,
            VkCommandBuffer theirs);
  Submitter(const Submitter &) = delete;
  Submitter &operator=(const Submitter &) = delete;
  ~Submitter() override { loaded.context.queue().waitQuietly(serial); }

  /// Starts a call, and drops what an earlier one has not submitted.
  /// `newProfiler` times its dispatches.
  void begin(Submit when = Submit::Now, Profiler *newProfiler = nullptr);
  /// Hands over the uploads, the commands so far, and the downloads.
  void flush();
  /// The newest submission that this has made.
  Serial lastSerial() const { return serial; }
  CallCounts counts() const { return {submits, barriers, slots.allocations()}; }

  void barrier() override { mustWait = true; }
  void willDispatch(const DispatchStep &step) override {
    if (profiler)
      profiler->name(step);
  }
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

  Transfers uploads, downloads;

private:
  /// Makes room for a command, and tells whether it needs a barrier.
  bool startCommand(const Load &more);
  /// Gives the offset of `bytes` in the parameters.
  int64_t addParameter(std::string_view bytes, int64_t alignment);
  SharedBuffer uploadedParameters();
  void recordIntoTheirs();
  void submit();

  LoadedProgram &loaded;
  const PlanFacts &facts;
  Slots &slots;
  CommandCache cache;
  CommandList list;
  std::vector<uint8_t> parameters;
  SharedBuffer parameterBuffer;
  Load load;
  /// Whether a command buffer is kept for the list, to be submitted again. The
  /// numbers that change from call to call then stay out of it.
  bool isKept = true;
  Submit timing = Submit::Now;
  Profiler *profiler = nullptr;
  bool mustWait = false;
  Serial serial = 0;
  int64_t submits = 0, barriers = 0;

  VkCommandBuffer theirs;
  /// What the commands in `theirs` use.
  std::vector<SharedBuffer> recordedParameters;
  SetPool recordedSets;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_SUBMITTER_H
