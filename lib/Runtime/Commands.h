// Commands as plain data. A call lists its commands anew, which is quick, and
// finds the command buffer that was recorded for an equal list.

#ifndef LANEWISE_RUNTIME_COMMANDS_H
#define LANEWISE_RUNTIME_COMMANDS_H

#include "Runtime/Heap.h"
#include "Runtime/Pipeline.h"

#include <list>

namespace lanewise {

class Profiler;

struct Command {
  enum class Kind : uint8_t { Dispatch, Copy, Fill };

  Kind kind = Kind::Dispatch;
  /// Whether it waits for the commands before it.
  bool barrier = false;
  /// How many of the list's ranges and words are its own. A copy has a source
  /// and a destination, and a fill has a destination and a word.
  size_t rangeCount = 0, wordCount = 0;
  Variant variant;
  std::array<int64_t, 3> workgroups{};
  /// Offsets in the list's parameters, or -1 if the command holds these itself.
  int64_t workgroupsAt = -1, scalarsAt = -1;

  bool operator==(const Command &) const = default;
};

struct CommandList {
  std::vector<Command> commands;
  /// One with no buffer lies in `parameters`.
  std::vector<BufferRange> ranges;
  std::vector<uint32_t> words;
  /// Holds the numbers that can change while the commands stay the same.
  BufferRange parameters;

  void copy(const BufferRange &from, const BufferRange &to,
            bool barrier = false);
  void fill(const BufferRange &to, uint32_t word, bool barrier = false);
  void clear();
  std::set<Variant> variants() const;
  /// For each dispatch of a pipeline that is not built yet, once, a list that
  /// binds it in the same way and runs no workgroup.
  std::vector<CommandList> dryRuns(const Pipelines &pipelines) const;

  bool operator==(const CommandList &) const = default;
};

/// Builds the pipelines that the list is the first to need.
void buildPipelines(Context &context, const CommandList &list,
                    Pipelines &pipelines);

/// Records the list and a full barrier. `pipelines` may be null if nothing is
/// dispatched.
void record(const CommandList &list, VkCommandBuffer into, SetPool &sets,
            const Pipelines *pipelines = nullptr, Profiler *profiler = nullptr);

/// The command buffers of the lists that ran last. One thread at a time.
class CommandCache {
public:
  struct Entry {
    CommandPool pool;
    SetPool sets;
    CommandList list;
    VkCommandBuffer handle = VK_NULL_HANDLE;
    /// To be set by whoever submits it.
    Serial lastUse = 0;
  };

  /// Keeps `kept` entries, and up to `most` while the device uses them all.
  CommandCache(Context &context, size_t kept, size_t most)
      : context(context), kept(kept), most(most) {}
  CommandCache(const CommandCache &) = delete;
  CommandCache &operator=(const CommandCache &) = delete;
  ~CommandCache();

  Entry &entryFor(const CommandList &list, Pipelines &pipelines);

private:
  void putFreeEntryFirst();

  Context &context;
  size_t kept, most;
  /// From the one that was used last.
  std::list<Entry> entries;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_COMMANDS_H
