#include "Runtime/Recorder.h"

#include "lanewise/Error.h"

#include <algorithm>

using namespace lanewise;

/// Bounds the memory that a long loop's commands take.
constexpr int64_t maxPendingCommands = 1 << 16;

Recorder::Recorder(Context &context, const Program &program)
    : context(context), program(program), memory(context),
      slots(program.buffers.size()), pipelines(program.kernels.size()),
      commands(context) {
  for (int64_t i = 0; i < std::ssize(slots); ++i)
    if (const Buffer &buffer = program.buffers[i];
        buffer.kind == Buffer::Kind::Constant)
      upload(
          i,
          std::span(program.data).subspan(buffer.dataOffset, buffer.dataBytes));
}

void Recorder::begin(Profiler *newProfiler) {
  commands.discard();
  profiler = newProfiler;
  callCounts = {};
  earlierBarriers = commands.barriers();
  if (retired.empty())
    return;
  for (const std::unique_ptr<Pipeline> &pipeline : pipelines)
    if (pipeline)
      pipeline->forgetBuffers();
  retired.clear();
}

void Recorder::upload(int64_t buffer, std::span<const uint8_t> bytes) {
  allocate(buffer, std::ssize(bytes));
  memory.upload(slots[buffer].storage, bytes);
}

void Recorder::flush() {
  if (commands.pending() == 0)
    return;
  commands.submit();
  ++callCounts.submits;
  callCounts.barriers = commands.barriers() - earlierBarriers;
  if (profiler)
    profiler->collect();
}

bool Recorder::finish() {
  bool whole = callCounts.submits == 0 && commands.pending() > 0;
  flush();
  return whole;
}

void Recorder::makeRoomForCommand() {
  if (commands.pending() >=
      (profiler ? Profiler::capacity : maxPendingCommands))
    flush();
}

VkBuffer Recorder::checked(int64_t buffer, int64_t offset,
                           int64_t bytes) const {
  const Slot &slot = slots[buffer];
  if (slot.bytes == 0)
    throw Error("the plan uses buffer ", buffer,
                " before it is allocated; compile the program again");
  if (offset < 0 || bytes < 0 || offset > slot.bytes - bytes)
    throw Error("the program accesses ", bytes, " bytes at offset ", offset,
                " of a buffer of ", slot.bytes, "; an index is out of range");
  return slot.storage.handle.get();
}

void Recorder::allocate(int64_t buffer, int64_t bytes) {
  const Target &target = context.info().target;
  if (bytes < 0)
    throw Error("the program allocates an array of a negative size");
  if (bytes > target.maxBufferBytes)
    throw Error("an array takes ", bytes, " bytes, but ", target.name,
                " binds at most ", target.maxBufferBytes,
                " in one buffer; split it into smaller arrays");
  Slot &slot = slots[buffer];
  bytes = std::max<int64_t>((bytes + 15) / 16 * 16, 16);
  if (bytes > slot.storage.capacity) {
    // Doubling bounds what a loop of growing sizes leaves behind.
    DeviceBuffer larger = memory.allocate(
        std::clamp(2 * slot.storage.capacity, bytes, target.maxBufferBytes));
    if (slot.storage.handle)
      retired.push_back(std::move(slot.storage));
    slot.storage = std::move(larger);
    ++callCounts.allocations;
  }
  slot.bytes = bytes;
}

void Recorder::dispatch(int64_t kernel, std::array<int64_t, 3> workgroups,
                        std::span<const int64_t> buffers,
                        std::span<const uint32_t> pushConstants) {
  const Kernel &code = program.kernels[kernel];
  const Target &target = context.info().target;
  if (int64_t most = std::ranges::max(workgroups);
      most > target.maxWorkgroupsPerAxis)
    throw Error("the kernel ", code.name, " needs ", most,
                " workgroups along one axis, but ", target.name, " has ",
                target.maxWorkgroupsPerAxis,
                "; compile it with --target native");
  std::vector<VkBuffer> handles;
  std::vector<Access> accesses;
  for (size_t i = 0; i < buffers.size(); ++i) {
    handles.push_back(checked(buffers[i], 0, 0));
    accesses.push_back({handles.back(), code.writes[i]});
  }
  if (!pipelines[kernel])
    pipelines[kernel] = std::make_unique<Pipeline>(context, code);

  makeRoomForCommand();
  // Dispatches that overlap have no time of their own.
  if (profiler)
    commands.barrier();
  VkCommandBuffer into = commands.next(accesses);
  pipelines[kernel]->bind(into, handles, pushConstants);
  if (profiler)
    profiler->start(into, kernel);
  vkCmdDispatch(into, workgroups[0], workgroups[1], workgroups[2]);
  if (profiler)
    profiler->stop(into);
}

void Recorder::copy(int64_t from, int64_t fromOffset, int64_t to,
                    int64_t toOffset, int64_t bytes) {
  VkBuffer source = checked(from, fromOffset, bytes);
  VkBuffer destination = checked(to, toOffset, bytes);
  if (from == to && fromOffset == toOffset)
    return;
  if (from == to && std::abs(fromOffset - toOffset) < bytes)
    throw Error("the program copies between overlapping parts of one buffer; "
                "copy through a temporary");
  makeRoomForCommand();
  commands.copy(source, fromOffset, destination, toOffset, bytes);
}

void Recorder::write(int64_t buffer, int64_t offset, uint32_t value) {
  std::array accesses = {Access{checked(buffer, offset, sizeof(value)), true}};
  if (offset % sizeof(value) != 0)
    throw Error("the plan writes at offset ", offset,
                ", which is no multiple of 4; compile the program again");
  makeRoomForCommand();
  vkCmdFillBuffer(commands.next(accesses), accesses[0].buffer, offset,
                  sizeof(value), value);
}

void Recorder::read(int64_t buffer, int64_t offset, std::span<uint8_t> bytes) {
  if (commands.willWrite(checked(buffer, offset, std::ssize(bytes))))
    flush();
  memory.download(slots[buffer].storage, offset, bytes);
}
