// Hands out ranges of a few large allocations. Some drivers allow only 4,096
// allocations, and each takes long.

#ifndef LANEWISE_RUNTIME_HEAP_H
#define LANEWISE_RUNTIME_HEAP_H

#include "Runtime/Context.h"

#include <map>

namespace lanewise {

/// No Vulkan device asks for more in the offset of a binding.
constexpr int64_t bindingAlignment = 256;

/// A part of a Vulkan buffer.
struct BufferRange {
  /// Stands for the buffer. Unlike a handle, it is never used again.
  uint64_t id = 0;
  VkBuffer handle = VK_NULL_HANDLE;
  int64_t offset = 0, bytes = 0;

  static uint64_t newId();
  BufferRange part(int64_t start, int64_t count) const {
    return {id, handle, offset + start, count};
  }
  auto operator<=>(const BufferRange &) const = default;
};

/// Of one type of memory. Threads may share it.
class Heap {
public:
  struct Allocation {
    BufferRange range;
    /// Null unless the host can reach it.
    uint8_t *mapped = nullptr;
    /// Whether the host reads it many times faster than uncached memory.
    bool isCached = false;
    /// The last submission that used it for something else.
    Serial earlierUse = 0;
  };

  /// Commands run in order, so the device can use a range again at once. The
  /// host has to wait for it.
  enum class Reuse : uint8_t { AtOnce, WhenDone };

  /// Takes the first of the `wanted` kinds of memory that the device has.
  Heap(std::shared_ptr<Context> context,
       std::vector<VkMemoryPropertyFlags> wanted, Reuse reuse)
      : context(std::move(context)), wanted(std::move(wanted)), reuse(reuse) {}
  ~Heap();

  Allocation take(int64_t bytes);
  void give(const BufferRange &range, Serial lastUse);
  /// Empty blocks stay, for the next call, up to about so many bytes.
  void keepUpTo(int64_t bytes);
  /// Frees what only waited for submissions which have finished.
  void trim();
  /// Waits for the device, and frees all empty blocks.
  void shrink();
  /// Lets the host see what the device has written to `range`.
  void invalidate(const BufferRange &range);

  HeapUse use();
  void resetPeaks();

private:
  struct Free {
    int64_t bytes;
    Serial lastUse;
  };
  struct Area {
    Block block;
    /// By their offsets. No two touch.
    std::map<int64_t, Free> gaps;
  };
  /// Size, block and offset, so that the best fit comes first.
  using Gap = std::tuple<int64_t, uint64_t, int64_t>;

  void addBlock(int64_t bytes);
  void grow(int64_t bytes);
  void addGap(uint64_t id, int64_t offset, Free free);
  Free removeGap(uint64_t id, int64_t offset);
  void release(const BufferRange &range, Serial lastUse);
  void releaseFinished();
  void releaseOldest();
  void freeEmptyBlocks(int64_t keptBytes, bool waits);

  std::shared_ptr<Context> context;
  std::vector<VkMemoryPropertyFlags> wanted;
  Reuse reuse;
  std::mutex lock;
  std::map<uint64_t, Area> areas;
  std::set<Gap> gaps;
  /// Ranges that were given back while the device still used them.
  std::multimap<Serial, BufferRange> retired;
  int64_t retiredBytes = 0, emptyBytes = 0, wantedBytes = 0;
  HeapUse used;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_HEAP_H
