#include "Runtime/Heap.h"

#include "lanewise/Error.h"

#include <algorithm>
#include <utility>

using namespace lanewise;

/// Blocks double from the first size, so that a small program takes little, up
/// to the second, of which 4,096 exceed any device's memory.
constexpr int64_t smallestBlock = 1 << 20, largestBlock = 64 << 20;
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
  VkDevice device = context->device();
  std::string action = "allocate " + std::to_string(bytes) + " bytes";
  bool hasAddress = context->info().target.has(Feature::BufferAddresses);
  VkBufferCreateInfo info{LANEWISE_STYPE(BUFFER_CREATE_INFO),
                          .size = static_cast<VkDeviceSize>(bytes),
                          .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                   VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                                   VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (hasAddress)
    info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  Block block{.buffer = create(device, info, vkCreateBuffer, vkDestroyBuffer,
                               action.c_str()),
              .bytes = bytes};

  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(device, block.buffer.get(), &needs);
  std::optional<uint32_t> type;
  for (VkMemoryPropertyFlags kind : wanted)
    type = type ? type : context->memoryType(needs.memoryTypeBits, kind);
  if (!type)
    throw Error("the device has no memory for storage buffers");
  flags = context->flagsOf(*type);
  VkMemoryAllocateFlagsInfo addressed{
      LANEWISE_STYPE(MEMORY_ALLOCATE_FLAGS_INFO),
      .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkMemoryAllocateInfo request{LANEWISE_STYPE(MEMORY_ALLOCATE_INFO),
                               .pNext = hasAddress ? &addressed : nullptr,
                               .allocationSize = needs.size,
                               .memoryTypeIndex = *type};
  block.memory =
      create(device, request, vkAllocateMemory, vkFreeMemory, action.c_str());
  check(vkBindBufferMemory(device, block.buffer.get(), block.memory.get(), 0),
        action.c_str());
  if (wanted.back() & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT)
    check(vkMapMemory(device, block.memory.get(), 0, VK_WHOLE_SIZE, 0,
                      reinterpret_cast<void **>(&block.mapped)),
          "map a buffer");
  uint64_t id = BufferRange::newId();
  blocks.emplace(id, std::move(block));
  addGap(id, 0, bytes);
}

/// Makes a gap of `bytes`.
void Heap::grow(int64_t bytes) {
  int64_t total = 0;
  for (const auto &[id, block] : blocks)
    total += block.bytes;
  int64_t usual = std::clamp(total, smallestBlock, largestBlock);
  try {
    // A large array would leave most of a usual block to waste.
    addBlock(2 * bytes > usual ? bytes : usual);
  } catch (const Error &) {
    while (!retired.empty())
      releaseOldest();
    if (gaps.lower_bound({bytes, 0, 0}) != gaps.end())
      return;
    std::erase_if(blocks, [&](const auto &entry) {
      return gaps.erase({entry.second.bytes, entry.first, 0}) > 0;
    });
    addBlock(bytes);
  }
}

void Heap::addGap(uint64_t id, int64_t offset, int64_t bytes) {
  blocks.at(id).gaps[offset] = bytes;
  gaps.emplace(bytes, id, offset);
}

void Heap::removeGap(uint64_t id, int64_t offset) {
  gaps.erase({blocks.at(id).gaps.extract(offset).mapped(), id, offset});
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
  removeGap(id, offset);
  if (size > needed)
    addGap(id, offset + needed, size - needed);
  const Block &block = blocks.at(id);
  return {{id, block.buffer.get(), offset, bytes},
          block.mapped ? block.mapped + offset : nullptr,
          block.mapped && (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT)};
}

void Heap::release(const BufferRange &range) {
  Block &block = blocks.at(range.id);
  int64_t start = range.offset, end = start + aligned(range.bytes);
  if (auto after = block.gaps.find(end); after != block.gaps.end())
    removeGap(range.id, std::exchange(end, end + after->second));
  if (auto next = block.gaps.lower_bound(start); next != block.gaps.begin())
    if (auto [offset, bytes] = *std::prev(next); offset + bytes == start)
      removeGap(range.id, start = offset);
  // One empty block stays, so that a loop does not allocate it anew each time.
  auto isEmpty = [&](const auto &entry) {
    return gaps.contains({entry.second.bytes, entry.first, 0});
  };
  if (end - start == block.bytes &&
      (block.bytes > largestBlock || std::ranges::any_of(blocks, isEmpty)))
    blocks.erase(range.id);
  else
    addGap(range.id, start, end - start);
}

void Heap::releaseOldest() {
  context->queue().wait(retired.begin()->first);
  BufferRange range = retired.extract(retired.begin()).mapped();
  retiredBytes -= range.bytes;
  release(range);
}

void Heap::releaseFinished() {
  while (!retired.empty() && context->queue().isDone(retired.begin()->first))
    releaseOldest();
}

void Heap::give(const BufferRange &range, Serial lastUse) {
  // The lock may have been held at the fork.
  if (isCutOffByFork())
    return;
  std::scoped_lock held(lock);
  retired.emplace(lastUse, range);
  retiredBytes += range.bytes;
  releaseFinished();
}

void Heap::trim() {
  std::scoped_lock held(lock);
  releaseFinished();
}

void Heap::invalidate(const BufferRange &range) {
  std::scoped_lock held(lock);
  if (flags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
    return;
  VkMappedMemoryRange part{LANEWISE_STYPE(MAPPED_MEMORY_RANGE),
                           .memory = blocks.at(range.id).memory.get(),
                           .offset = static_cast<VkDeviceSize>(range.offset),
                           .size =
                               static_cast<VkDeviceSize>(aligned(range.bytes))};
  check(vkInvalidateMappedMemoryRanges(context->device(), 1, &part),
        "read a buffer");
}
