// Buffers in the device's own memory, and moving bytes to and from them.

#ifndef LANEWISE_RUNTIME_MEMORY_H
#define LANEWISE_RUNTIME_MEMORY_H

#include "Runtime/Commands.h"

namespace lanewise {

/// A range of a Vulkan buffer.
struct DeviceBuffer {
  std::shared_ptr<Context> context;
  /// Both null if the buffer was adopted.
  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> owned;
  VkBuffer handle = VK_NULL_HANDLE;
  int64_t offset = 0, capacity = 0;
  /// Null unless the host can reach it.
  uint8_t *mapped = nullptr;
};

using SharedBuffer = std::shared_ptr<DeviceBuffer>;

/// One for a device, which threads may share. Transfers have finished when
/// they return.
class Memory {
public:
  explicit Memory(std::shared_ptr<Context> owner)
      : context(std::move(owner)), commands(*context) {}

  /// What a buffer of `bytes` takes. Throws if the device cannot bind that.
  int64_t padded(int64_t bytes) const;
  /// Throws unless `array` lies on this device.
  const SharedBuffer &bufferOf(const ArrayView &array) const;

  SharedBuffer allocate(int64_t bytes) const;
  void upload(const DeviceBuffer &to, std::span<const uint8_t> bytes);
  void download(const DeviceBuffer &from, int64_t offset,
                std::span<uint8_t> bytes);

  const std::shared_ptr<Context> context;

private:
  SharedBuffer allocate(int64_t bytes, VkMemoryPropertyFlags flags) const;
  const DeviceBuffer &stagingFor(int64_t bytes);

  std::mutex stagingLock;
  SharedBuffer staging;
  Commands commands;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_MEMORY_H
