#include "Runtime/Commands.h"

#include "Runtime/Profiler.h"

#include <algorithm>

using namespace lanewise;

void CommandList::copy(const BufferRange &from, const BufferRange &to,
                       bool barrier) {
  commands.push_back({Command::Kind::Copy, barrier, 2, 0});
  ranges.insert(ranges.end(), {from, to});
}

void CommandList::fill(const BufferRange &to, uint32_t word, bool barrier) {
  commands.push_back({Command::Kind::Fill, barrier, 1, 1});
  ranges.push_back(to);
  words.push_back(word);
}

void CommandList::clear() {
  commands.clear();
  ranges.clear();
  words.clear();
  parameters = {};
}

std::vector<CommandList>
CommandList::dryRuns(const Pipelines &pipelines) const {
  std::vector<CommandList> lists;
  std::set<Variant> seen;
  const BufferRange *range = ranges.data();
  const uint32_t *word = words.data();
  for (const Command &command : commands) {
    if (command.kind == Command::Kind::Dispatch &&
        !pipelines.has(command.variant) &&
        seen.insert(command.variant).second) {
      lists.push_back({{command},
                       {range, range + command.rangeCount},
                       {word, word + command.wordCount},
                       parameters});
      lists.back().commands[0].workgroups = {};
      lists.back().commands[0].workgroupsAt = -1;
    }
    range += command.rangeCount;
    word += command.wordCount;
  }
  return lists;
}

static void recordBarrier(VkCommandBuffer into, bool isFull) {
  VkPipelineStageFlags stages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  constexpr VkAccessFlags writes =
      VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  VkMemoryBarrier barrier{LANEWISE_STYPE(MEMORY_BARRIER),
                          .srcAccessMask = writes,
                          .dstAccessMask = writes | VK_ACCESS_SHADER_READ_BIT |
                                           VK_ACCESS_TRANSFER_READ_BIT};
  if (isFull) {
    stages |= VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT;
    barrier.dstAccessMask |= VK_ACCESS_INDIRECT_COMMAND_READ_BIT |
                             VK_ACCESS_UNIFORM_READ_BIT |
                             VK_ACCESS_HOST_READ_BIT;
  }
  vkCmdPipelineBarrier(into, stages,
                       stages | (isFull ? VK_PIPELINE_STAGE_HOST_BIT : 0), 0, 1,
                       &barrier, 0, nullptr, 0, nullptr);
}

void lanewise::recordFullBarrier(VkCommandBuffer into) {
  recordBarrier(into, true);
}

namespace {

class Recorder {
public:
  Recorder(const CommandList &list, VkCommandBuffer into, Pipelines *pipelines,
           Profiler *profiler)
      : list(list), into(into), pipelines(pipelines), profiler(profiler) {}

  Owned<VkDescriptorPool> run() &&;

private:
  /// A pipeline and what is bound for it.
  using SetKey = std::pair<const Pipeline *, std::vector<BufferRange>>;

  /// Calls `visit` with each command, its ranges and its words.
  template <typename Visit>
  void forEachCommand(Visit visit) const {
    const BufferRange *nextRange = list.ranges.data();
    const uint32_t *nextWord = list.words.data();
    for (const Command &command : list.commands) {
      std::vector ranges(nextRange, nextRange + command.rangeCount);
      for (BufferRange &range : ranges)
        if (!range.handle)
          range = list.parameters.part(range.offset, range.bytes);
      visit(command, std::move(ranges), std::span(nextWord, command.wordCount));
      nextRange += command.rangeCount;
      nextWord += command.wordCount;
    }
  }

  Owned<VkDescriptorPool> makeSets();
  void dispatch(const Command &command, std::vector<BufferRange> ranges,
                std::span<const uint32_t> words);

  const CommandList &list;
  VkCommandBuffer into;
  Pipelines *pipelines;
  Profiler *profiler;
  std::map<SetKey, VkDescriptorSet> sets;
};

} // namespace

Owned<VkDescriptorPool> Recorder::makeSets() {
  size_t buffers = 0;
  forEachCommand([&](const Command &command, std::vector<BufferRange> ranges,
                     auto) {
    if (command.kind == Command::Kind::Dispatch &&
        sets.try_emplace({&pipelines->get(command.variant), std::move(ranges)})
            .second)
      buffers += command.rangeCount;
  });
  if (sets.empty())
    return nullptr;
  Owned<VkDescriptorPool> pool = pipelines->makePool(sets.size(), buffers);
  for (auto &[key, set] : sets)
    set = key.first->makeSet(pool.get(), key.second, list.parameters);
  return pool;
}

void Recorder::dispatch(const Command &command, std::vector<BufferRange> ranges,
                        std::span<const uint32_t> words) {
  const Pipeline &pipeline = pipelines->get(command.variant);
  pipeline.bind(into, sets.at({&pipeline, std::move(ranges)}), words,
                command.scalarsAt);
  if (profiler)
    profiler->start(into, command.variant.kernel);
  if (auto [x, y, z] = command.workgroups; command.workgroupsAt < 0)
    vkCmdDispatch(into, x, y, z);
  else
    vkCmdDispatchIndirect(into, list.parameters.handle,
                          list.parameters.offset + command.workgroupsAt);
  if (profiler)
    profiler->stop(into);
}

Owned<VkDescriptorPool> Recorder::run() && {
  if (pipelines) {
    std::set<Variant> needed;
    for (const Command &command : list.commands)
      if (command.kind == Command::Kind::Dispatch)
        needed.insert(command.variant);
    pipelines->build(needed);
  }
  Owned<VkDescriptorPool> pool = makeSets();
  forEachCommand([&](const Command &command, std::vector<BufferRange> ranges,
                     std::span<const uint32_t> words) {
    // Dispatches that overlap have no time of their own.
    if (command.barrier || profiler)
      recordBarrier(into, /*isFull=*/false);
    if (command.kind == Command::Kind::Dispatch)
      return dispatch(command, std::move(ranges), words);
    const BufferRange &from = ranges.front(), &to = ranges.back();
    if (command.kind == Command::Kind::Fill)
      return vkCmdFillBuffer(into, to.handle, to.offset, to.bytes,
                             words.front());
    VkBufferCopy region{static_cast<VkDeviceSize>(from.offset),
                        static_cast<VkDeviceSize>(to.offset),
                        static_cast<VkDeviceSize>(to.bytes)};
    vkCmdCopyBuffer(into, from.handle, to.handle, 1, &region);
  });
  recordFullBarrier(into);
  return pool;
}

Owned<VkDescriptorPool> lanewise::record(const CommandList &list,
                                         VkCommandBuffer into,
                                         Pipelines *pipelines,
                                         Profiler *profiler) {
  return Recorder(list, into, pipelines, profiler).run();
}

CommandCache::~CommandCache() {
  for (const Entry &entry : entries)
    context.queue().waitQuietly(entry.lastUse);
}

void CommandCache::putFreeEntryFirst() {
  Queue &queue = context.queue();
  while (entries.size() > kept && queue.isDone(entries.back().lastUse))
    entries.pop_back();
  if (entries.size() >= most ||
      (entries.size() >= kept && queue.isDone(entries.back().lastUse))) {
    queue.wait(entries.back().lastUse);
    entries.splice(entries.begin(), entries, std::prev(entries.end()));
    return;
  }
  VkCommandPoolCreateInfo info{LANEWISE_STYPE(COMMAND_POOL_CREATE_INFO),
                               .queueFamilyIndex =
                                   context.adapter().queueFamily};
  Entry entry{.pool = create(context.device(), info, vkCreateCommandPool,
                             vkDestroyCommandPool, "create a command pool")};
  VkCommandBufferAllocateInfo request{
      LANEWISE_STYPE(COMMAND_BUFFER_ALLOCATE_INFO),
      .commandPool = entry.pool.get(), .commandBufferCount = 1};
  check(vkAllocateCommandBuffers(context.device(), &request, &entry.handle),
        "create a command buffer");
  entries.push_front(std::move(entry));
}

/// A driver for the CPU compiles a kernel only when it is first dispatched,
/// which would be a long silence in the middle of the first call.
void CommandCache::compileByDryRuns(const CommandList &list,
                                    Pipelines &pipelines) {
  std::vector<CommandList> runs = list.dryRuns(pipelines);
  std::set<Variant> variants;
  for (const CommandList &run : runs)
    variants.insert(run.commands[0].variant);
  pipelines.build(variants);
  for (int64_t done = 0; const CommandList &run : runs) {
    context.progress()("machine code", done, std::ssize(runs));
    context.queue().wait(
        context.queue().submit({&entryFor(run, &pipelines).handle, 1}));
    context.progress()("machine code", ++done, std::ssize(runs));
  }
}

CommandCache::Entry &CommandCache::entryFor(const CommandList &list,
                                            Pipelines *pipelines,
                                            Profiler *profiler) {
  if (auto found = std::ranges::find(entries, list, &Entry::list);
      found != entries.end() && !profiler) {
    entries.splice(entries.begin(), entries, found);
    return *found;
  }
  if (pipelines && context.progress() && context.info().kind == DeviceKind::Cpu)
    compileByDryRuns(list, *pipelines);
  putFreeEntryFirst();
  Entry &entry = entries.front();
  entry.list.clear();
  // A call is submitted again while the one before may still run.
  VkCommandBufferBeginInfo info{
      LANEWISE_STYPE(COMMAND_BUFFER_BEGIN_INFO),
      .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};
  check(vkResetCommandPool(context.device(), entry.pool.get(), 0),
        "record commands");
  check(vkBeginCommandBuffer(entry.handle, &info), "record commands");
  entry.sets = record(list, entry.handle, pipelines, profiler);
  check(vkEndCommandBuffer(entry.handle), "record commands");
  if (!profiler)
    entry.list = list;
  return entry;
}
