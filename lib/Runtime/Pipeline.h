// A kernel as the driver has compiled it, with its descriptor sets.

#ifndef LANEWISE_RUNTIME_PIPELINE_H
#define LANEWISE_RUNTIME_PIPELINE_H

#include "Runtime/Context.h"

#include <map>

namespace lanewise {

class Pipeline {
public:
  Pipeline(const Context &context, const Kernel &kernel);

  /// Records all that a dispatch needs before it.
  void bind(VkCommandBuffer commands, const std::vector<VkBuffer> &buffers,
            std::span<const uint32_t> pushConstants);

  /// Drops the descriptor sets, as is due when a buffer has been destroyed.
  void forgetBuffers();

private:
  void createLayout(const Kernel &kernel);
  VkDescriptorSet createSet(const std::vector<VkBuffer> &buffers);

  VkDevice device;
  Owned<VkDescriptorSetLayout> setLayout;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> pipeline;
  std::vector<Owned<VkDescriptorPool>> pools;
  uint32_t setsLeftInPool = 0;
  std::map<std::vector<VkBuffer>, VkDescriptorSet> sets;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_PIPELINE_H
