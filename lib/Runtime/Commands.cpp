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

std::set<Variant> CommandList::variants() const {
  std::set<Variant> all;
  for (const Command &command : commands)
    if (command.kind == Command::Kind::Dispatch)
      all.insert(command.variant);
  return all;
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

void lanewise::buildPipelines(Context &context, const CommandList &list,
                              Pipelines &pipelines) {
  std::vector<CommandList> runs = list.dryRuns(pipelines);
  if (!runs.empty())
    pipelines.build(list.variants());
  // A driver for the CPU compiles a kernel only when it is first dispatched,
  // which would be a long silence in the middle of the first call.
  if (!context.progress() || context.info().kind != DeviceKind::Cpu ||
      runs.size() < 2)
    return;
  Queue &queue = context.queue();
  for (int64_t done = 0; const CommandList &run : runs) {
    context.progress()("machine code", done, std::ssize(runs));
    queue.wait(queue.add({}, [&](Batch &batch) {
      record(run, batch.commands(), batch.sets, &pipelines);
    }));
    context.progress()("machine code", ++done, std::ssize(runs));
  }
}

namespace {

class Recorder {
public:
  Recorder(const CommandList &list, VkCommandBuffer into, SetPool &pool,
           const Pipelines *pipelines, Profiler *profiler)
      : list(list), into(into), pool(pool), pipelines(pipelines),
        profiler(profiler) {}

  void run() &&;

private:
  void dispatch(const Command &command, std::vector<BufferRange> ranges,
                std::span<const uint32_t> words);
  void transfer(const Command &command, std::span<const BufferRange> ranges,
                std::span<const uint32_t> words) const;

  const CommandList &list;
  VkCommandBuffer into;
  SetPool &pool;
  const Pipelines *pipelines;
  Profiler *profiler;
  /// By a pipeline and what is bound for it.
  std::map<std::pair<const Pipeline *, std::vector<BufferRange>>,
           VkDescriptorSet>
      sets;
};

} // namespace

void Recorder::dispatch(const Command &command, std::vector<BufferRange> ranges,
                        std::span<const uint32_t> words) {
  const Pipeline &pipeline = pipelines->get(command.variant);
  auto [set, isNew] = sets.try_emplace({&pipeline, std::move(ranges)});
  if (isNew)
    set->second = pipeline.makeSet(pool, set->first.second, list.parameters);
  pipeline.bind(into, set->second, words, command.scalarsAt);
  if (profiler)
    profiler->start(into);
  if (auto [x, y, z] = command.workgroups; command.workgroupsAt < 0)
    vkCmdDispatch(into, x, y, z);
  else
    vkCmdDispatchIndirect(into, list.parameters.handle,
                          list.parameters.offset + command.workgroupsAt);
  if (profiler)
    profiler->stop(into);
}

void Recorder::transfer(const Command &command,
                        std::span<const BufferRange> ranges,
                        std::span<const uint32_t> words) const {
  const BufferRange &from = ranges.front(), &to = ranges.back();
  if (command.kind == Command::Kind::Fill)
    return vkCmdFillBuffer(into, to.handle, to.offset, to.bytes, words.front());
  VkBufferCopy region{static_cast<VkDeviceSize>(from.offset),
                      static_cast<VkDeviceSize>(to.offset),
                      static_cast<VkDeviceSize>(to.bytes)};
  vkCmdCopyBuffer(into, from.handle, to.handle, 1, &region);
}

void Recorder::run() && {
  const BufferRange *nextRange = list.ranges.data();
  const uint32_t *nextWord = list.words.data();
  for (const Command &command : list.commands) {
    std::vector ranges(nextRange, nextRange + command.rangeCount);
    for (BufferRange &range : ranges)
      if (!range.handle)
        range = list.parameters.part(range.offset, range.bytes);
    // Dispatches that overlap have no time of their own.
    if (command.barrier || profiler)
      recordBarrier(into, /*isFull=*/false);
    if (command.kind == Command::Kind::Dispatch)
      dispatch(command, std::move(ranges), {nextWord, command.wordCount});
    else
      transfer(command, ranges, {nextWord, command.wordCount});
    nextRange += command.rangeCount;
    nextWord += command.wordCount;
  }
  recordBarrier(into, /*isFull=*/true);
}

void lanewise::record(const CommandList &list, VkCommandBuffer into,
                      SetPool &sets, const Pipelines *pipelines,
                      Profiler *profiler) {
  Recorder(list, into, sets, pipelines, profiler).run();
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
  entries.push_front({{context.device(), context.adapter().queueFamily},
                      SetPool(context.device())});
}

CommandCache::Entry &CommandCache::entryFor(const CommandList &list,
                                            Pipelines &pipelines) {
  if (auto found = std::ranges::find(entries, list, &Entry::list);
      found != entries.end()) {
    entries.splice(entries.begin(), entries, found);
    return *found;
  }
  buildPipelines(context, list, pipelines);
  putFreeEntryFirst();
  Entry &entry = entries.front();
  entry.list.clear();
  entry.pool.reset();
  entry.sets.reset();
  // A call is submitted again while the one before may still run.
  entry.handle = entry.pool.begin(VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT);
  record(list, entry.handle, entry.sets, &pipelines);
  check(vkEndCommandBuffer(entry.handle), "record commands");
  entry.list = list;
  return entry;
}
