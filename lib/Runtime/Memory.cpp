#include "Runtime/Memory.h"

#include "lanewise/Error.h"

#include <algorithm>

using namespace lanewise;

DeviceBuffer Memory::allocate(int64_t bytes,
                              VkMemoryPropertyFlags flags) const {
  VkDevice device = context.device();
  DeviceBuffer buffer{.capacity = bytes};
  VkBufferCreateInfo info{LANEWISE_STYPE(BUFFER_CREATE_INFO),
                          .size = static_cast<VkDeviceSize>(bytes),
                          .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  buffer.handle =
      create(device, info, vkCreateBuffer, vkDestroyBuffer, "create a buffer");

  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(device, buffer.handle.get(), &needs);
  std::optional<uint32_t> type =
      context.memoryType(needs.memoryTypeBits, flags);
  // The host reads cached memory many times faster.
  if (auto cached = context.memoryType(
          needs.memoryTypeBits, flags | VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
      cached && flags == mappable)
    type = cached;
  if (!type)
    throw Error("the device has no memory for storage buffers");
  VkMemoryAllocateInfo request{LANEWISE_STYPE(MEMORY_ALLOCATE_INFO),
                               .allocationSize = needs.size,
                               .memoryTypeIndex = *type};
  buffer.memory = create(device, request, vkAllocateMemory, vkFreeMemory,
                         "allocate a buffer");
  check(vkBindBufferMemory(device, buffer.handle.get(), buffer.memory.get(), 0),
        "allocate a buffer");
  if (flags & mappable)
    check(vkMapMemory(device, buffer.memory.get(), 0, VK_WHOLE_SIZE, 0,
                      reinterpret_cast<void **>(&buffer.mapped)),
          "map a buffer");
  return buffer;
}

DeviceBuffer Memory::allocate(int64_t bytes) const {
  return allocate(bytes, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT |
                             (context.isUnified() ? mappable : 0));
}

void Memory::growStaging(int64_t bytes) {
  if (staging.capacity < bytes)
    staging = allocate(bytes, mappable);
}

void Memory::upload(const DeviceBuffer &to, std::span<const uint8_t> bytes) {
  if (to.mapped || bytes.empty()) {
    std::ranges::copy(bytes, to.mapped);
    return;
  }
  growStaging(std::ssize(bytes));
  std::ranges::copy(bytes, staging.mapped);
  commands.copy(staging.handle.get(), 0, to.handle.get(), 0, std::ssize(bytes));
  commands.submit();
}

void Memory::download(const DeviceBuffer &from, int64_t offset,
                      std::span<uint8_t> bytes) {
  if (!from.mapped && !bytes.empty()) {
    growStaging(std::ssize(bytes));
    commands.copy(from.handle.get(), offset, staging.handle.get(), 0,
                  std::ssize(bytes));
    commands.submit();
  }
  std::copy_n(from.mapped ? from.mapped + offset : staging.mapped, bytes.size(),
              bytes.begin());
}
