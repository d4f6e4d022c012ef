#include "Runtime/Recorder.h"

#include <algorithm>

using namespace lanewise;

/// Bounds the memory that a long loop's commands take.
constexpr int64_t maxPendingCommands = 1 << 16;

Recorder::Recorder(LoadedProgram &loaded, Slots &slots, VkCommandBuffer theirs)
    : loaded(loaded), slots(slots), sets(loaded.program.kernels.size()),
      commands(loaded.context, theirs) {}

void Recorder::begin(Profiler *newProfiler) {
  commands.discard();
  profiler = newProfiler;
  submits = 0;
  earlierBarriers = commands.barriers();
  hasRead = false;
  for (DescriptorSets &ofKernel : sets)
    ofKernel.recycle();
  slots.dropOutgrown();
}

CallCounts Recorder::counts() const {
  return {submits, commands.barriers() - earlierBarriers, slots.allocations()};
}

void Recorder::flush() {
  if (commands.pending() == 0)
    return;
  commands.submit();
  ++submits;
  if (profiler)
    profiler->collect();
}

bool Recorder::finish() {
  flush();
  loaded.savePipelines();
  return submits == 1 && !hasRead && !profiler;
}

void Recorder::makeRoomForCommand() {
  if (commands.pending() >=
      (profiler ? Profiler::capacity : maxPendingCommands))
    flush();
}

void Recorder::dispatch(int64_t kernel, std::array<int64_t, 3> workgroups,
                        std::span<const int64_t> buffers,
                        std::span<const uint32_t> pushConstants) {
  const Kernel &code = loaded.program.kernels[kernel];
  const Target &target = loaded.context.info().target;
  if (int64_t most = std::ranges::max(workgroups);
      most > target.maxWorkgroupsPerAxis)
    throw Error("the kernel ", code.name, " needs ", most,
                " workgroups along one axis, but ", target.name, " has ",
                target.maxWorkgroupsPerAxis,
                "; compile it with --target native");
  std::vector<const DeviceBuffer *> bound;
  std::vector<BufferUse> uses;
  for (size_t i = 0; i < buffers.size(); ++i) {
    bound.push_back(slots.checked(buffers[i], 0, 0).get());
    uses.push_back({bound.back()->handle, code.writes[i]});
  }
  const Pipeline &pipeline = loaded.pipeline(kernel);

  makeRoomForCommand();
  // Dispatches that overlap have no time of their own.
  if (profiler)
    commands.barrier();
  VkCommandBuffer into = commands.next(uses);
  pipeline.bind(into, sets[kernel].holding(bound, pipeline), pushConstants);
  if (profiler)
    profiler->start(into, kernel);
  vkCmdDispatch(into, workgroups[0], workgroups[1], workgroups[2]);
  if (profiler)
    profiler->stop(into);
}

void Recorder::copy(int64_t from, int64_t fromOffset, int64_t to,
                    int64_t toOffset, int64_t bytes) {
  const DeviceBuffer &source = *slots.checked(from, fromOffset, bytes);
  const DeviceBuffer &destination = *slots.checked(to, toOffset, bytes);
  bool same = &source == &destination;
  if (bytes == 0 || (same && fromOffset == toOffset))
    return;
  if (same && std::abs(fromOffset - toOffset) < bytes)
    throw Error("the program copies between overlapping parts of one buffer; "
                "copy through a temporary");
  makeRoomForCommand();
  commands.copy(source.handle, source.offset + fromOffset, destination.handle,
                destination.offset + toOffset, bytes);
}

void Recorder::write(int64_t buffer, int64_t offset, uint32_t value) {
  const DeviceBuffer &to = *slots.checked(buffer, offset, sizeof(value));
  if (offset % sizeof(value) != 0)
    throw Error("the plan writes at offset ", offset,
                ", which is no multiple of 4; compile the program again");
  makeRoomForCommand();
  std::array uses = {BufferUse{to.handle, true}};
  vkCmdFillBuffer(commands.next(uses), to.handle, to.offset + offset,
                  sizeof(value), value);
}

void Recorder::read(int64_t buffer, int64_t offset, std::span<uint8_t> bytes) {
  if (commands.areTheirs())
    throw Error("@", loaded.program.entry,
                " reads a value back from the device, for a size, a branch or "
                "a check, which no command buffer can; call it instead");
  const DeviceBuffer &from = *slots.checked(buffer, offset, std::ssize(bytes));
  hasRead = true;
  if (commands.willWrite(from.handle))
    flush();
  loaded.memory->download(from, offset, bytes);
}
