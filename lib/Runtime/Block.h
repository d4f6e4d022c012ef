// One allocation of the device's memory, with a buffer over all of it.

#ifndef LANEWISE_RUNTIME_BLOCK_H
#define LANEWISE_RUNTIME_BLOCK_H

#include "Runtime/Vulkan.h"

#include <span>

namespace lanewise {

class Context;

struct Block {
  /// Takes the first of the `wanted` kinds of memory that the device has.
  Block(const Context &context, int64_t bytes,
        std::span<const VkMemoryPropertyFlags> wanted);

  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> buffer;
  int64_t bytes;
  VkMemoryPropertyFlags flags = 0;
  /// Null unless the last of the wanted kinds is visible to the host.
  uint8_t *mapped = nullptr;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_BLOCK_H
