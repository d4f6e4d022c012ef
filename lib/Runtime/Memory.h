// Buffers in the device's own memory, and moving bytes to and from them.

#ifndef LANEWISE_RUNTIME_MEMORY_H
#define LANEWISE_RUNTIME_MEMORY_H

#include "Runtime/Commands.h"

namespace lanewise {

struct DeviceBuffer {
  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> handle;
  int64_t capacity = 0;
  /// Null unless the host can reach it.
  uint8_t *mapped = nullptr;
};

/// Transfers have finished when they return.
class Memory {
public:
  explicit Memory(Context &context) : context(context), commands(context) {}

  DeviceBuffer allocate(int64_t bytes) const;
  void upload(const DeviceBuffer &to, std::span<const uint8_t> bytes);
  void download(const DeviceBuffer &from, int64_t offset,
                std::span<uint8_t> bytes);

private:
  DeviceBuffer allocate(int64_t bytes, VkMemoryPropertyFlags flags) const;
  void growStaging(int64_t bytes);

  Context &context;
  DeviceBuffer staging;
  Commands commands;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_MEMORY_H
