// An open Vulkan device and its queue.

#ifndef LANEWISE_RUNTIME_CONTEXT_H
#define LANEWISE_RUNTIME_CONTEXT_H

#include "Runtime/Adapter.h"
#include "Runtime/Fork.h"
#include "lanewise/Interop.h"

#include <mutex>

namespace lanewise {

class Context {
public:
  explicit Context(const DeviceOptions &options);
  explicit Context(const VulkanDevice &theirs);

  VkDevice device() const { return logical.get(); }
  const Adapter &adapter() const { return *physical; }
  const DeviceInfo &info() const { return physical->info; }
  const std::string &cacheFolder() const { return pipelineFolder; }

  /// Whether the host can map the memory that kernels work on.
  bool isUnified() const { return unified; }
  /// The first of the `allowed` memory types with all of `flags`.
  std::optional<uint32_t> memoryType(uint32_t allowed,
                                     VkMemoryPropertyFlags flags) const;
  /// 0 if the queue has no timestamps.
  uint32_t timestampBits() const;

  /// Submits and waits on `done`, while other threads may submit.
  void execute(VkCommandBuffer commands, VkFence done);

private:
  void describeMemory(bool useUnified);

  ForkGuard forkGuard;
  std::string pipelineFolder;
  /// Null if the device was adopted.
  Owned<VkInstance> instance;
  std::unique_ptr<Adapter> physical;
  Owned<VkDevice> logical;
  VkQueue queue = VK_NULL_HANDLE;
  std::mutex queueLock;
  VkPhysicalDeviceMemoryProperties memory{};
  bool unified = false;
};

constexpr VkMemoryPropertyFlags mappable =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

} // namespace lanewise

#endif // LANEWISE_RUNTIME_CONTEXT_H
