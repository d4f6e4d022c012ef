// Runs programs with a Vulkan device, buffers and command buffers that the
// caller owns (docs/embedding.md). Throws `Error`.

#ifndef LANEWISE_INTEROP_H
#define LANEWISE_INTEROP_H

#include "lanewise/Runtime.h"

#include <vulkan/vulkan_core.h>

namespace lanewise {

/// For `Device`'s constructor. The handles must outlast all that uses them.
struct VulkanDevice {
  /// Of Vulkan 1.1 or later.
  VkInstance instance = VK_NULL_HANDLE;
  VkPhysicalDevice physicalDevice = VK_NULL_HANDLE;
  VkDevice device = VK_NULL_HANDLE;
  /// A compute queue. Creating an `Executable`, calls, uploads and downloads
  /// submit to it, so nothing else may meanwhile. A `Recording` never does.
  VkQueue queue = VK_NULL_HANDLE;
  uint32_t queueFamily = 0;
  /// Those that `device` was created with.
  std::set<Feature> features;
  /// As in `DeviceOptions`.
  std::string cacheFolder;
};

/// For `Device::adopt`: a storage buffer that can also be the source and the
/// destination of a copy. From `offset`, it has room for the array's size
/// rounded up to 16 bytes. An array past `maxStorageBufferRange` is passed by
/// its address, so its buffer needs the usage `SHADER_DEVICE_ADDRESS` too, and
/// its memory the flag `DEVICE_ADDRESS`.
struct VulkanBuffer {
  VkBuffer buffer = VK_NULL_HANDLE;
  int64_t offset = 0;
};

/// One call, recorded into the caller's command buffer. It holds the call's
/// temporaries and descriptor sets, so keep it while those commands may run.
class Recording {
public:
  /// Each array but a scalar argument lies on the device. After an error, the
  /// command buffer must be reset.
  Recording(Executable &executable, VkCommandBuffer commands,
            std::span<const ArrayView> arguments,
            std::span<const ArrayView> results);
  ~Recording();

  /// Once the commands have run, throws if an assertion in a kernel failed.
  void check() const;

private:
  std::unique_ptr<Caller> caller;
  std::function<void()> checks;
};

} // namespace lanewise

#endif // LANEWISE_INTEROP_H
