#include "Runtime/Submitter.h"

#include "Support/Files.h"
#include "lanewise/Error.h"

#include <algorithm>
#include <utility>

using namespace lanewise;

/// Bounds the memory that a long loop's commands take.
constexpr size_t mostCommands = 1 << 16;
/// No instruction moves more.
constexpr double bytesPerInstruction = 16;
/// Enough for the buffers of `x = f(x)` to alternate, with a few branches.
constexpr size_t keptLists = 8, mostLists = 64;

Submitter::Submitter(LoadedProgram &loaded, const PlanFacts &facts,
                     Slots &slots, VkCommandBuffer theirs)
    : loaded(loaded), facts(facts), slots(slots),
      cache(loaded.context, keptLists, mostLists), theirs(theirs),
      recordedSets(loaded.context.device()) {}

void Submitter::begin(Submit when, Profiler *newProfiler) {
  timing = when;
  profiler = newProfiler;
  isKept = when == Submit::Now && !profiler && !theirs;
  uploads.clear();
  downloads.clear();
  list.clear();
  parameters.clear();
  load = {};
  submits = barriers = 0;
}

/// Null if there are none.
SharedBuffer Submitter::uploadedParameters() {
  Memory &memory = *loaded.memory;
  if (parameters.empty())
    return nullptr;
  if (isKept && (!parameterBuffer ||
                 parameterBuffer->range.bytes < std::ssize(parameters)))
    parameterBuffer = memory.allocate(2 * std::ssize(parameters));
  SharedBuffer buffer = isKept
                            ? parameterBuffer
                            : memory.allocateForUpload(std::ssize(parameters));
  memory.write(buffer, parameters, uploads);
  list.parameters = buffer->range;
  return buffer;
}

void Submitter::recordIntoTheirs() {
  recordedParameters.push_back(uploadedParameters());
  if (submits++ == 0)
    recordBarrier(theirs, /*isFull=*/true);
  loaded.pipelines.build(list.variants());
  record(list, theirs, recordedSets, &loaded.pipelines);
  if (!downloads.list.commands.empty())
    record(downloads.list, theirs, recordedSets);
}

void Submitter::submit() {
  SharedBuffer numbers = uploadedParameters();
  CommandCache::Entry *entry = nullptr;
  std::function<void(Batch &)> body;
  if (isKept && !list.commands.empty()) {
    entry = &cache.entryFor(list, loaded.pipelines);
    body = [&](Batch &batch) { batch.add(entry->handle); };
  } else if (!list.commands.empty()) {
    buildPipelines(loaded.context, list, loaded.pipelines);
    body = [&](Batch &batch) {
      record(list, batch.commands(), batch.sets, &loaded.pipelines, profiler);
    };
  }
  Serial made = loaded.memory->enqueue(uploads, load, body, downloads);
  if (made == 0)
    return;
  serial = made;
  ++submits;
  slots.markSubmitted(serial);
  if (entry)
    entry->lastUse = serial;
  if (numbers)
    numbers->markUsed(serial, /*writes=*/false);
  if (timing == Submit::Now)
    loaded.context.queue().flush();
  if (profiler) {
    loaded.context.queue().wait(serial);
    profiler->collect();
  }
}

void Submitter::flush() {
  if (theirs)
    recordIntoTheirs();
  else
    submit();
  list.clear();
  parameters.clear();
  load = {};
}

bool Submitter::startCommand(const Load &more) {
  if (list.commands.size() >= (profiler ? Profiler::capacity : mostCommands) ||
      (load.commands > 0 && (load + more).isExcessive()))
    flush();
  load = load + more;
  // Every list ends with a barrier.
  bool waits = std::exchange(mustWait, false) && !list.commands.empty();
  barriers += waits;
  return waits;
}

int64_t Submitter::addParameter(std::string_view bytes, int64_t alignment) {
  int64_t offset = (std::ssize(parameters) + alignment - 1) & -alignment;
  parameters.resize(offset);
  parameters.insert(parameters.end(), bytes.begin(), bytes.end());
  return offset;
}

void Submitter::dispatch(int64_t kernel, std::array<int64_t, 3> workgroups,
                         std::span<const int64_t> buffers,
                         std::span<const uint32_t> pushConstants) {
  const Kernel &code = loaded.program->kernels[kernel];
  const Target &target = loaded.context.info().target;
  if (int64_t most = std::ranges::max(workgroups);
      most > target.maxWorkgroupsPerAxis)
    throw Error("the kernel ", code.name, " needs ", most,
                " workgroups along one axis, but ", target.name, " has ",
                target.maxWorkgroupsPerAxis,
                "; compile it with --target native");
  auto instructions = static_cast<double>(code.instructions);
  for (size_t axis = 0; axis < workgroups.size(); ++axis)
    instructions *=
        static_cast<double>(workgroups[axis] * code.workgroupSize[axis]);
  double bound = 0;
  for (int64_t buffer : buffers)
    bound += static_cast<double>(slots.checked(buffer)->range.bytes);
  // A kernel may touch only a little of a large array.
  double bytes = instructions > 0
                     ? std::min(bound, bytesPerInstruction * instructions)
                     : bound;
  Command command{.barrier = startCommand({instructions, bytes, 1}),
                  .rangeCount = buffers.size(),
                  .variant = {kernel, isKept && facts.scalarsVary[kernel]}};
  ++loaded.memory->dispatches;

  for (int64_t i = 0; i < std::ssize(buffers); ++i) {
    BufferRange range = slots.checked(buffers[i])->range;
    if (code.writes[i])
      slots.markWritten(buffers[i]);
    bool takesAddress = std::ranges::count(code.byAddress, i) > 0;
    if (takesAddress || range.bytes > target.maxBufferBytes) {
      if (!takesAddress)
        command.variant.byAddress.push_back(i);
      std::array address = {loaded.context.addressOf(range.handle) +
                            range.offset};
      range = {.offset = addParameter(asBytes(address), bindingAlignment),
               .bytes = sizeof(address)};
    }
    list.ranges.push_back(range);
  }
  if (command.variant.loadsScalars) {
    command.scalarsAt = addParameter(asBytes(pushConstants), bindingAlignment);
  } else {
    command.wordCount = pushConstants.size();
    list.words.insert(list.words.end(), pushConstants.begin(),
                      pushConstants.end());
  }
  if (isKept && facts.workgroupsVary[kernel]) {
    std::array<uint32_t, 3> counts{};
    std::ranges::copy(workgroups, counts.begin());
    command.workgroupsAt = addParameter(asBytes(counts), sizeof(uint32_t));
  } else {
    command.workgroups = workgroups;
  }
  list.commands.push_back(std::move(command));
}

void Submitter::copy(int64_t from, int64_t fromOffset, int64_t to,
                     int64_t toOffset, int64_t bytes) {
  const DeviceBuffer &source = *slots.checked(from, fromOffset, bytes);
  const DeviceBuffer &destination = *slots.checked(to, toOffset, bytes);
  bool same = &source == &destination;
  if (bytes == 0 || (same && fromOffset == toOffset))
    return;
  if (same && std::abs(fromOffset - toOffset) < bytes)
    throw Error("the program copies between overlapping parts of one buffer; "
                "copy through a temporary");
  bool waits = startCommand({0, 2 * static_cast<double>(bytes), 1});
  list.copy(source.range.part(fromOffset, bytes),
            destination.range.part(toOffset, bytes), waits);
  slots.markWritten(to);
}

void Submitter::write(int64_t buffer, int64_t offset, uint32_t value) {
  constexpr int64_t bytes = sizeof(value);
  BufferRange to =
      slots.checked(buffer, offset, bytes)->range.part(offset, bytes);
  if (offset % bytes != 0)
    throw Error("the plan writes at offset ", offset,
                ", which is no multiple of 4; compile the program again");
  bool waits = startCommand({.commands = 1});
  if (isKept && facts.writesVary[buffer])
    list.copy({.offset = addParameter(asBytes(std::array{value}), bytes),
               .bytes = bytes},
              to, waits);
  else
    list.fill(to, value, waits);
  slots.markWritten(buffer);
}

void Submitter::read(int64_t buffer, int64_t offset, std::span<uint8_t> bytes) {
  if (theirs)
    throw Error("this function reads a value back from the device, for a size "
                "or a branch, which no command buffer can; call it instead");
  Memory &memory = *loaded.memory;
  SharedBuffer from = slots.checked(buffer, offset, std::ssize(bytes));
  if (!from->isCached)
    from = memory.fetch(from, std::exchange(offset, 0), std::ssize(bytes),
                        downloads);
  if (slots.willBeWritten(buffer) || !uploads.sources.empty() ||
      !downloads.sources.empty())
    flush();
  memory.download(from, offset, bytes);
}
