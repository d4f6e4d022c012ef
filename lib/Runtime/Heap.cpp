#include "Runtime/Heap.h"

#include "lanewise/Error.h"

#include <algorithm>
#include <utility>

using namespace lanewise;

/// A new block adds an eighth to the heap, so that little lies unused. Smaller
/// ones would leave more gaps that cannot join. 4,096 of the largest exceed any
/// device's memory.
constexpr int64_t smallestBlock = 4 << 20, largestBlock = 64 << 20;
/// Past this much memory that only waits for the device, the host waits too.
constexpr int64_t mostRetiredBytes = 256 << 20;

static int64_t aligned(int64_t bytes) {
  return (bytes + bindingAlignment - 1) & -bindingAlignment;
}

uint64_t BufferRange::newId() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

Heap::~Heap() { context->queue().waitQuietly(context->queue().newest()); }

void Heap::addBlock(int64_t bytes) {
  uint64_t id = BufferRange::newId();
  areas.emplace(id, Area{{*context, bytes, wanted}});
  addGap(id, 0, {bytes, 0});
  used.reserved += bytes;
  used.mostReserved = std::max(used.mostReserved, used.reserved);
}

/// Makes a gap of `bytes`.
void Heap::grow(int64_t bytes) {
  int64_t usual =
      std::clamp(aligned(used.reserved / 8), smallestBlock, largestBlock);
  // They are too small, and would pile up as sizes grow.
  freeEmptyBlocks(0, /*waits=*/true);
  try {
    // A large array would leave most of a usual block to waste.
    addBlock(2 * bytes > usual ? bytes : usual);
  } catch (const OutOfMemory &) {
    while (!retired.empty())
      releaseOldest();
    if (gaps.lower_bound({bytes, 0, 0}) != gaps.end())
      return;
    freeEmptyBlocks(0, /*waits=*/true);
    addBlock(bytes);
  }
}

void Heap::freeEmptyBlocks(int64_t keptBytes, bool waits) {
  for (auto next = areas.begin();
       next != areas.end() && emptyBytes > keptBytes;) {
    auto &[id, area] = *next++;
    auto gap = area.gaps.begin();
    if (gap == area.gaps.end() || gap->second.bytes < area.block.bytes)
      continue;
    if (waits)
      context->queue().wait(gap->second.lastUse);
    if (!context->queue().isDone(gap->second.lastUse))
      continue;
    used.reserved -= removeGap(id, 0).bytes;
    areas.erase(std::prev(next));
  }
}

void Heap::addGap(uint64_t id, int64_t offset, Free free) {
  Area &area = areas.at(id);
  area.gaps[offset] = free;
  gaps.emplace(free.bytes, id, offset);
  emptyBytes += free.bytes == area.block.bytes ? free.bytes : 0;
}

Heap::Free Heap::removeGap(uint64_t id, int64_t offset) {
  Area &area = areas.at(id);
  Free free = area.gaps.extract(offset).mapped();
  gaps.erase({free.bytes, id, offset});
  emptyBytes -= free.bytes == area.block.bytes ? free.bytes : 0;
  return free;
}

Heap::Allocation Heap::take(int64_t bytes) {
  std::scoped_lock held(lock);
  releaseFinished();
  while (retiredBytes > mostRetiredBytes)
    releaseOldest();
  int64_t needed = aligned(bytes);
  if (gaps.lower_bound({needed, 0, 0}) == gaps.end())
    grow(needed);
  auto [size, id, offset] = *gaps.lower_bound({needed, 0, 0});
  Serial lastUse = removeGap(id, offset).lastUse;
  if (size > needed)
    addGap(id, offset + needed, {size - needed, lastUse});
  used.allocated += needed;
  used.mostAllocated = std::max(used.mostAllocated, used.allocated);
  const Block &block = areas.at(id).block;
  return {{id, block.buffer.get(), offset, bytes},
          block.mapped ? block.mapped + offset : nullptr,
          block.mapped && (block.flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT),
          lastUse};
}

void Heap::release(const BufferRange &range, Serial lastUse) {
  Area &area = areas.at(range.id);
  int64_t start = range.offset;
  Free free = {aligned(range.bytes), lastUse};
  used.allocated -= free.bytes;
  auto join = [&](int64_t offset) {
    Free other = removeGap(range.id, offset);
    free = {free.bytes + other.bytes, std::max(free.lastUse, other.lastUse)};
  };
  if (area.gaps.contains(start + free.bytes))
    join(start + free.bytes);
  if (auto next = area.gaps.lower_bound(start); next != area.gaps.begin())
    if (auto [offset, gap] = *std::prev(next); offset + gap.bytes == start)
      join(start = offset);
  addGap(range.id, start, free);
}

void Heap::releaseOldest() {
  context->queue().wait(retired.begin()->first);
  BufferRange range = retired.extract(retired.begin()).mapped();
  retiredBytes -= range.bytes;
  release(range, 0);
}

void Heap::releaseFinished() {
  while (!retired.empty() && context->queue().isDone(retired.begin()->first))
    releaseOldest();
  // One block stays, so that a loop does not allocate it anew each time.
  freeEmptyBlocks(wantedBytes + largestBlock, /*waits=*/false);
}

void Heap::give(const BufferRange &range, Serial lastUse) {
  // The lock may have been held at the fork.
  if (isCutOffByFork())
    return;
  std::scoped_lock held(lock);
  if (reuse == Reuse::AtOnce) {
    release(range, lastUse);
  } else {
    retired.emplace(lastUse, range);
    retiredBytes += range.bytes;
  }
  releaseFinished();
}

void Heap::keepUpTo(int64_t bytes) {
  std::scoped_lock held(lock);
  wantedBytes = bytes;
  releaseFinished();
}

void Heap::trim() {
  std::scoped_lock held(lock);
  releaseFinished();
}

void Heap::shrink() {
  std::scoped_lock held(lock);
  while (!retired.empty())
    releaseOldest();
  freeEmptyBlocks(0, /*waits=*/true);
}

void Heap::invalidate(const BufferRange &range) {
  std::scoped_lock held(lock);
  const Block &block = areas.at(range.id).block;
  if (block.flags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
    return;
  VkMappedMemoryRange part{
      LANEWISE_STYPE(MAPPED_MEMORY_RANGE), .memory = block.memory.get(),
      .offset = static_cast<VkDeviceSize>(range.offset),
      .size = static_cast<VkDeviceSize>(aligned(range.bytes))};
  check(vkInvalidateMappedMemoryRanges(context->device(), 1, &part),
        "read a buffer");
}

HeapUse Heap::use() {
  std::scoped_lock held(lock);
  return used;
}

void Heap::resetPeaks() {
  std::scoped_lock held(lock);
  used.mostAllocated = used.allocated;
  used.mostReserved = used.reserved;
}
