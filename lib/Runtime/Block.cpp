#include "Runtime/Block.h"

#include "Runtime/Context.h"
#include "lanewise/Error.h"

using namespace lanewise;

Block::Block(const Context &context, int64_t bytes,
             std::span<const VkMemoryPropertyFlags> wanted)
    : bytes(bytes) {
  VkDevice device = context.device();
  std::string action = "allocate " + std::to_string(bytes) + " bytes";
  bool hasAddress = context.info().target.has(Feature::BufferAddresses);
  VkBufferCreateInfo info{LANEWISE_STYPE(BUFFER_CREATE_INFO),
                          .size = static_cast<VkDeviceSize>(bytes),
                          .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                   VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                                   VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (hasAddress)
    info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  buffer =
      create(device, info, vkCreateBuffer, vkDestroyBuffer, action.c_str());

  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(device, buffer.get(), &needs);
  std::optional<uint32_t> type;
  for (VkMemoryPropertyFlags kind : wanted)
    type = type ? type : context.memoryType(needs.memoryTypeBits, kind);
  if (!type)
    throw Error("the device has no memory for storage buffers");
  flags = context.flagsOf(*type);
  VkMemoryAllocateFlagsInfo addressed{
      LANEWISE_STYPE(MEMORY_ALLOCATE_FLAGS_INFO),
      .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkMemoryAllocateInfo request{LANEWISE_STYPE(MEMORY_ALLOCATE_INFO),
                               .pNext = hasAddress ? &addressed : nullptr,
                               .allocationSize = needs.size,
                               .memoryTypeIndex = *type};
  memory =
      create(device, request, vkAllocateMemory, vkFreeMemory, action.c_str());
  check(vkBindBufferMemory(device, buffer.get(), memory.get(), 0),
        action.c_str());
  if (wanted.back() & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT)
    check(vkMapMemory(device, memory.get(), 0, VK_WHOLE_SIZE, 0,
                      reinterpret_cast<void **>(&mapped)),
          "map a buffer");
}
