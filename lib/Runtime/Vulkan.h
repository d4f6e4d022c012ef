// The Vulkan API, with the loader opened on first use so that compiling needs
// none, and with errors as exceptions.

#ifndef LANEWISE_RUNTIME_VULKAN_H
#define LANEWISE_RUNTIME_VULKAN_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <functional>
#include <memory>
#include <vector>

// clang-format off
#define LANEWISE_VULKAN_FUNCTIONS(X)                                           \
  X(vkAllocateCommandBuffers) X(vkAllocateDescriptorSets) X(vkAllocateMemory)  \
  X(vkBeginCommandBuffer) X(vkBindBufferMemory) X(vkCmdBindDescriptorSets)     \
  X(vkCmdBindPipeline) X(vkCmdCopyBuffer) X(vkCmdDispatch) X(vkCmdFillBuffer)  \
  X(vkCmdPipelineBarrier) X(vkCmdPushConstants) X(vkCmdResetQueryPool)         \
  X(vkCmdWriteTimestamp) X(vkCreateBuffer) X(vkCreateCommandPool)              \
  X(vkCreateComputePipelines) X(vkCreateDescriptorPool)                        \
  X(vkCreateDescriptorSetLayout) X(vkCreateDevice) X(vkCreateFence)            \
  X(vkCreateInstance) X(vkCreatePipelineCache) X(vkCreatePipelineLayout)       \
  X(vkCreateQueryPool) X(vkCreateShaderModule) X(vkDestroyBuffer)              \
  X(vkDestroyCommandPool) X(vkDestroyDescriptorPool)                           \
  X(vkDestroyDescriptorSetLayout) X(vkDestroyDevice) X(vkDestroyFence)         \
  X(vkDestroyInstance) X(vkDestroyPipeline) X(vkDestroyPipelineCache)          \
  X(vkDestroyPipelineLayout) X(vkDestroyQueryPool) X(vkDestroyShaderModule)    \
  X(vkEndCommandBuffer) X(vkEnumerateDeviceExtensionProperties)                \
  X(vkEnumerateInstanceExtensionProperties) X(vkEnumeratePhysicalDevices)      \
  X(vkFreeMemory) X(vkGetBufferMemoryRequirements) X(vkGetDeviceQueue)         \
  X(vkGetInstanceProcAddr) X(vkGetPhysicalDeviceFeatures2)                     \
  X(vkGetPhysicalDeviceMemoryProperties) X(vkGetPhysicalDeviceProperties)      \
  X(vkGetPhysicalDeviceProperties2)                                            \
  X(vkGetPhysicalDeviceQueueFamilyProperties) X(vkGetPipelineCacheData)        \
  X(vkGetQueryPoolResults) X(vkMapMemory) X(vkQueueSubmit)                     \
  X(vkResetCommandPool) X(vkResetFences) X(vkUpdateDescriptorSets)             \
  X(vkWaitForFences) X(vkCmdDispatchIndirect) X(vkGetDeviceProcAddr)           \
  X(vkGetFenceStatus) X(vkInvalidateMappedMemoryRanges)                        \
  X(vkResetDescriptorPool)
// clang-format on

/// The first field of the structure `VK_STRUCTURE_TYPE_##name`.
#define LANEWISE_STYPE(name) .sType = VK_STRUCTURE_TYPE_##name

namespace lanewise {

// Usable after `loadVulkan`.
#define LANEWISE_DECLARE(name) inline PFN_##name name;
LANEWISE_VULKAN_FUNCTIONS(LANEWISE_DECLARE)
#undef LANEWISE_DECLARE

/// Throws "cannot `action`" and the cause, unless `result` is a success.
void check(VkResult result, const char *action);

/// Throws what to install.
[[noreturn]] void failWithoutDriver(const char *problem);

template <typename Handle>
using Owned =
    std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

void loadVulkan();
Owned<VkInstance> createInstance();

template <typename Info, typename Handle>
Owned<Handle> create(VkDevice device, const Info &info,
                     VkResult (*make)(VkDevice, const Info *,
                                      const VkAllocationCallbacks *, Handle *),
                     void (*destroy)(VkDevice, Handle,
                                     const VkAllocationCallbacks *),
                     const char *action) {
  Handle handle = VK_NULL_HANDLE;
  check(make(device, &info, nullptr, &handle), action);
  return {handle, [=](Handle made) { destroy(device, made, nullptr); }};
}

/// What `list(arguments..., &count, items)` gives. Each item starts as `blank`.
template <typename T, typename List, typename... Arguments>
std::vector<T> enumerate(const T &blank, List list, Arguments... arguments) {
  uint32_t count = 0;
  list(arguments..., &count, nullptr);
  std::vector<T> items(count, blank);
  if (count > 0)
    list(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

} // namespace lanewise

#endif // LANEWISE_RUNTIME_VULKAN_H
