// A Vulkan layer that makes lavapipe act like a GPU's driver: its pipeline
// cache holds something, its memory runs out, and its device can be lost.
//
//   MOCK_MEMORY=N   an allocation of more than N bytes fails
//   MOCK_LOST=1     waiting for a submission reports a lost device
//   MOCK_BUSY=1     no submission is known to be done until it is waited for
//   MOCK_DROP=1     submissions run nothing, and waiting for them succeeds
//   MOCK_DISCRETE=1 the device is a discrete GPU, so data goes through staging

#include <vulkan/vk_layer.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/// Read by tests in the same process.
_Atomic long liveAllocations, allocations, descriptorPools, recordings,
    recordedDispatches, submits, waits;

static PFN_vkGetInstanceProcAddr nextInstanceFunction;
static PFN_vkGetDeviceProcAddr nextDeviceFunction;
static PFN_vkGetPhysicalDeviceProperties2 nextProperties;
static VkDevice lastDevice;
static const char compiled[] = "kernels that took long to compile";

#define NEXT(name) ((PFN_##name)nextDeviceFunction(device, #name))

static VkResult mock_vkCreateInstance(const VkInstanceCreateInfo *info,
                                      const VkAllocationCallbacks *allocator,
                                      VkInstance *instance) {
  VkLayerInstanceCreateInfo *link = (void *)info->pNext;
  while (link->sType != VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO ||
         link->function != VK_LAYER_LINK_INFO)
    link = (void *)link->pNext;
  nextInstanceFunction = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
  link->u.pLayerInfo = link->u.pLayerInfo->pNext;
  VkResult result = ((PFN_vkCreateInstance)nextInstanceFunction(
      NULL, "vkCreateInstance"))(info, allocator, instance);
  if (result == VK_SUCCESS)
    nextProperties = (PFN_vkGetPhysicalDeviceProperties2)nextInstanceFunction(
        *instance, "vkGetPhysicalDeviceProperties2");
  return result;
}

static VkResult mock_vkCreateDevice(VkPhysicalDevice physical,
                                    const VkDeviceCreateInfo *info,
                                    const VkAllocationCallbacks *allocator,
                                    VkDevice *device) {
  VkLayerDeviceCreateInfo *link = (void *)info->pNext;
  while (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO ||
         link->function != VK_LAYER_LINK_INFO)
    link = (void *)link->pNext;
  nextDeviceFunction = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
  link->u.pLayerInfo = link->u.pLayerInfo->pNext;
  return ((PFN_vkCreateDevice)nextInstanceFunction(NULL, "vkCreateDevice"))(
      physical, info, allocator, device);
}

static VkResult mock_vkAllocateMemory(VkDevice device,
                                      const VkMemoryAllocateInfo *info,
                                      const VkAllocationCallbacks *allocator,
                                      VkDeviceMemory *memory) {
  const char *limit = getenv("MOCK_MEMORY");
  if (limit && info->allocationSize > strtoull(limit, NULL, 10))
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  ++liveAllocations;
  ++allocations;
  return NEXT(vkAllocateMemory)(device, info, allocator, memory);
}

static void mock_vkFreeMemory(VkDevice device, VkDeviceMemory memory,
                              const VkAllocationCallbacks *allocator) {
  --liveAllocations;
  NEXT(vkFreeMemory)(device, memory, allocator);
}

static VkResult mock_vkCreateDescriptorPool(
    VkDevice device, const VkDescriptorPoolCreateInfo *info,
    const VkAllocationCallbacks *allocator, VkDescriptorPool *pool) {
  ++descriptorPools;
  return NEXT(vkCreateDescriptorPool)(device, info, allocator, pool);
}

static void
mock_vkDestroyDescriptorPool(VkDevice device, VkDescriptorPool pool,
                             const VkAllocationCallbacks *allocator) {
  --descriptorPools;
  NEXT(vkDestroyDescriptorPool)(device, pool, allocator);
}

static void mock_vkCmdBindPipeline(VkCommandBuffer commands,
                                   VkPipelineBindPoint point,
                                   VkPipeline pipeline) {
  VkDevice device = lastDevice;
  ++recordedDispatches;
  NEXT(vkCmdBindPipeline)(commands, point, pipeline);
}

static VkResult mock_vkQueueSubmit(VkQueue queue, uint32_t count,
                                   const VkSubmitInfo *infos, VkFence fence) {
  VkDevice device = lastDevice;
  ++submits;
  return NEXT(vkQueueSubmit)(queue, getenv("MOCK_DROP") ? 0 : count, infos,
                             fence);
}

static void
mock_vkGetPhysicalDeviceProperties2(VkPhysicalDevice physical,
                                    VkPhysicalDeviceProperties2 *properties) {
  nextProperties(physical, properties);
  if (getenv("MOCK_DISCRETE"))
    properties->properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

static VkResult mock_vkGetFenceStatus(VkDevice device, VkFence fence) {
  return getenv("MOCK_BUSY") || getenv("MOCK_LOST")
             ? VK_NOT_READY
             : NEXT(vkGetFenceStatus)(device, fence);
}

static VkResult mock_vkResetCommandPool(VkDevice device, VkCommandPool pool,
                                        VkCommandPoolResetFlags flags) {
  ++recordings;
  return NEXT(vkResetCommandPool)(device, pool, flags);
}

static VkResult mock_vkWaitForFences(VkDevice device, uint32_t count,
                                     const VkFence *fences, VkBool32 all,
                                     uint64_t timeout) {
  ++waits;
  VkResult result = NEXT(vkWaitForFences)(device, count, fences, all, timeout);
  return getenv("MOCK_LOST") ? VK_ERROR_DEVICE_LOST : result;
}

static VkResult mock_vkCreatePipelineCache(
    VkDevice device, const VkPipelineCacheCreateInfo *info,
    const VkAllocationCallbacks *allocator, VkPipelineCache *cache) {
  bool whole = info->initialDataSize == sizeof compiled &&
               memcmp(info->pInitialData, compiled, sizeof compiled) == 0;
  fprintf(stderr, "the pipeline cache is %s\n",
          whole                   ? "warm"
          : info->initialDataSize ? "corrupt"
                                  : "cold");
  VkPipelineCacheCreateInfo empty = {.sType = info->sType};
  return NEXT(vkCreatePipelineCache)(device, &empty, allocator, cache);
}

static VkResult mock_vkGetPipelineCacheData(VkDevice, VkPipelineCache,
                                            size_t *bytes, void *data) {
  *bytes = sizeof compiled;
  if (data)
    memcpy(data, compiled, sizeof compiled);
  return VK_SUCCESS;
}

#define OFFER(function)                                                        \
  if (strcmp(name, #function) == 0)                                            \
  return (PFN_vkVoidFunction)mock_##function

PFN_vkVoidFunction mock_vkGetDeviceProcAddr(VkDevice device, const char *name) {
  lastDevice = device;
  OFFER(vkGetDeviceProcAddr);
  OFFER(vkAllocateMemory);
  OFFER(vkFreeMemory);
  OFFER(vkCreateDescriptorPool);
  OFFER(vkDestroyDescriptorPool);
  OFFER(vkCmdBindPipeline);
  OFFER(vkQueueSubmit);
  OFFER(vkGetFenceStatus);
  OFFER(vkResetCommandPool);
  OFFER(vkWaitForFences);
  OFFER(vkCreatePipelineCache);
  OFFER(vkGetPipelineCacheData);
  return nextDeviceFunction(device, name);
}

PFN_vkVoidFunction mock_vkGetInstanceProcAddr(VkInstance instance,
                                              const char *name) {
  OFFER(vkGetInstanceProcAddr);
  OFFER(vkCreateInstance);
  OFFER(vkCreateDevice);
  OFFER(vkGetPhysicalDeviceProperties2);
  return nextInstanceFunction(instance, name);
}
