// A command buffer that puts a barrier before a command only if it conflicts
// with one since the last barrier.

#ifndef LANEWISE_RUNTIME_COMMANDS_H
#define LANEWISE_RUNTIME_COMMANDS_H

#include "Runtime/Context.h"

#include <unordered_map>
#include <unordered_set>

namespace lanewise {

struct BufferUse {
  VkBuffer buffer;
  bool writes;
};

class Commands {
public:
  /// Records into `theirs`, which is open and which its owner submits, unless
  /// that is null.
  explicit Commands(Context &context, VkCommandBuffer theirs = VK_NULL_HANDLE);
  bool areTheirs() const { return !pool; }

  /// Where to record one command with these `uses`.
  VkCommandBuffer next(std::span<const BufferUse> uses);
  void copy(VkBuffer from, int64_t fromOffset, VkBuffer to, int64_t toOffset,
            int64_t bytes);
  /// Makes later commands wait for all earlier ones.
  void barrier();

  /// The commands that have not run yet.
  int64_t pending() const { return commandCount; }
  bool willWrite(VkBuffer buffer) const { return written.contains(buffer); }
  int64_t barriers() const { return barrierCount; }

  /// Runs the pending commands, of which there must be some, and waits.
  /// In their command buffer, only orders them before all that follows.
  void submit();
  /// Runs the last submission again, if nothing was recorded since.
  void resubmit() { context.execute(handle, done.get()); }
  void discard();

private:
  void begin();

  Context &context;
  Owned<VkCommandPool> pool;
  Owned<VkFence> done;
  VkCommandBuffer handle;
  int64_t commandCount = 0, barrierCount = 0;
  /// Each buffer used since the last barrier, and whether it was written.
  std::unordered_map<VkBuffer, bool> inFlight;
  std::unordered_set<VkBuffer> written;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_COMMANDS_H
