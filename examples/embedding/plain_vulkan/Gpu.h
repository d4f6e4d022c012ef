// The least Vulkan that runs a manifest's kernels. For brevity, it waits after
// each dispatch, keeps all buffers mapped, and cleans nothing up.

#ifndef PLAIN_VULKAN_GPU_H
#define PLAIN_VULKAN_GPU_H

#include <nlohmann/json.hpp>
#include <vulkan/vulkan.h>

using Json = nlohmann::json;
using std::string, std::vector;

inline void require(bool holds, const string &message) {
  if (!holds)
    throw std::runtime_error(message);
}

struct Buffer {
  VkBuffer handle = VK_NULL_HANDLE;
  VkDeviceMemory memory = VK_NULL_HANDLE;
  char *mapped = nullptr;
  int64_t bytes = 0;
};

struct Kernel {
  VkPipelineLayout layout;
  VkPipeline pipeline;
  VkDescriptorSet set;
};

class Gpu {
public:
  Gpu();
  void allocate(Buffer &buffer, int64_t bytes) const;
  VkDeviceAddress addressOf(VkBuffer buffer) const;
  Kernel build(const Json &kernel, const string &spirv) const;
  void dispatch(const Kernel &kernel, const vector<VkBuffer> &buffers,
                const vector<uint32_t> &words, const vector<int64_t> &grid);

private:
  VkPhysicalDevice physical = VK_NULL_HANDLE;
  VkDevice device;
  VkQueue queue;
  VkCommandPool pool;
  VkCommandBuffer commands;
};

#endif // PLAIN_VULKAN_GPU_H
