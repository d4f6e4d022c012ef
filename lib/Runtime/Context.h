// An open Vulkan device and its queue.

#ifndef LANEWISE_RUNTIME_CONTEXT_H
#define LANEWISE_RUNTIME_CONTEXT_H

#include "Runtime/Adapter.h"
#include "Runtime/Fork.h"
#include "Runtime/Queue.h"
#include "lanewise/Interop.h"

namespace lanewise {

class Context {
public:
  explicit Context(const DeviceOptions &options);
  explicit Context(const VulkanDevice &theirs);
  Context(const Context &) = delete;
  Context &operator=(const Context &) = delete;
  ~Context() { submissions->waitQuietly(submissions->newest()); }

  VkDevice device() const { return logical.get(); }
  const Adapter &adapter() const { return *physical; }
  const DeviceInfo &info() const { return physical->info; }
  const std::string &cacheFolder() const { return pipelineFolder; }

  /// Whether the host can map the memory that kernels work on.
  bool isUnified() const { return unified; }
  /// The first of the `allowed` memory types with all of `flags`.
  std::optional<uint32_t> memoryType(uint32_t allowed,
                                     VkMemoryPropertyFlags flags) const;
  VkMemoryPropertyFlags flagsOf(uint32_t type) const {
    return memory.memoryTypes[type].propertyFlags;
  }
  /// 0 if the queue has no timestamps.
  uint32_t timestampBits() const { return validBits; }
  double millisecondsBetween(uint64_t firstTick, uint64_t lastTick) const;

  Queue &queue() const { return *submissions; }
  /// Whether its owner uses the queue and the buffers between our calls.
  bool isAdopted() const { return !instance; }
  const Progress &progress() const { return onProgress; }
  VkDeviceAddress addressOf(VkBuffer buffer) const;

private:
  void describe(bool useUnified);

  ForkGuard forkGuard;
  std::string pipelineFolder;
  /// Null if the device was adopted.
  Owned<VkInstance> instance;
  std::unique_ptr<Adapter> physical;
  Owned<VkDevice> logical;
  std::unique_ptr<Queue> submissions;
  Progress onProgress;
  VkPhysicalDeviceMemoryProperties memory{};
  bool unified = false;
  uint32_t validBits = 0;
};

constexpr VkMemoryPropertyFlags mappable =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

} // namespace lanewise

#endif // LANEWISE_RUNTIME_CONTEXT_H
