#include "Runtime/Memory.h"

#include "lanewise/Error.h"

#include <algorithm>

using namespace lanewise;

int64_t Memory::padded(int64_t bytes) const {
  const Target &target = context->info().target;
  if (bytes < 0)
    throw Error("the program allocates an array of a negative size");
  if (bytes > target.maxBufferBytes)
    throw Error("an array takes ", bytes, " bytes, but ", target.name,
                " binds at most ", target.maxBufferBytes,
                " in one buffer; split it into smaller arrays");
  return std::max<int64_t>((bytes + 15) / 16 * 16, 16);
}

const SharedBuffer &Memory::bufferOf(const ArrayView &array) const {
  if (!array.buffer || array.buffer->context != context)
    throw Error("an array lies on ",
                array.buffer ? "another device" : "the host",
                "; upload it to this device first");
  return array.buffer;
}

SharedBuffer Memory::allocate(int64_t bytes,
                              VkMemoryPropertyFlags flags) const {
  VkDevice device = context->device();
  std::string action = "allocate " + std::to_string(bytes) + " bytes";
  DeviceBuffer buffer{.context = context, .capacity = bytes};
  VkBufferCreateInfo info{LANEWISE_STYPE(BUFFER_CREATE_INFO),
                          .size = static_cast<VkDeviceSize>(bytes),
                          .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  buffer.owned =
      create(device, info, vkCreateBuffer, vkDestroyBuffer, action.c_str());
  buffer.handle = buffer.owned.get();

  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(device, buffer.handle, &needs);
  std::optional<uint32_t> type =
      context->memoryType(needs.memoryTypeBits, flags);
  // The host reads cached memory many times faster.
  if (auto cached = context->memoryType(
          needs.memoryTypeBits, flags | VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
      cached && flags == mappable)
    type = cached;
  if (!type)
    throw Error("the device has no memory for storage buffers");
  VkMemoryAllocateInfo request{LANEWISE_STYPE(MEMORY_ALLOCATE_INFO),
                               .allocationSize = needs.size,
                               .memoryTypeIndex = *type};
  buffer.memory =
      create(device, request, vkAllocateMemory, vkFreeMemory, action.c_str());
  check(vkBindBufferMemory(device, buffer.handle, buffer.memory.get(), 0),
        action.c_str());
  if (flags & mappable)
    check(vkMapMemory(device, buffer.memory.get(), 0, VK_WHOLE_SIZE, 0,
                      reinterpret_cast<void **>(&buffer.mapped)),
          "map a buffer");
  return std::make_shared<DeviceBuffer>(std::move(buffer));
}

SharedBuffer Memory::allocate(int64_t bytes) const {
  return allocate(padded(bytes), VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT |
                                     (context->isUnified() ? mappable : 0));
}

const DeviceBuffer &Memory::stagingFor(int64_t bytes) {
  if (!staging || staging->capacity < bytes)
    staging = allocate(bytes, mappable);
  return *staging;
}

void Memory::upload(const DeviceBuffer &to, std::span<const uint8_t> bytes) {
  if (to.mapped || bytes.empty()) {
    std::ranges::copy(bytes, to.mapped);
    return;
  }
  std::scoped_lock lock(stagingLock);
  const DeviceBuffer &from = stagingFor(std::ssize(bytes));
  std::ranges::copy(bytes, from.mapped);
  commands.copy(from.handle, 0, to.handle, to.offset, std::ssize(bytes));
  commands.submit();
}

void Memory::download(const DeviceBuffer &from, int64_t offset,
                      std::span<uint8_t> bytes) {
  if (bytes.empty())
    return;
  if (from.mapped) {
    std::copy_n(from.mapped + offset, bytes.size(), bytes.begin());
    return;
  }
  std::scoped_lock lock(stagingLock);
  const DeviceBuffer &to = stagingFor(std::ssize(bytes));
  commands.copy(from.handle, from.offset + offset, to.handle, 0,
                std::ssize(bytes));
  commands.submit();
  std::copy_n(to.mapped, bytes.size(), bytes.begin());
}
