// A kernel as the driver has compiled it, and its descriptor sets.

#ifndef LANEWISE_RUNTIME_PIPELINE_H
#define LANEWISE_RUNTIME_PIPELINE_H

#include "Runtime/Memory.h"

#include <map>

namespace lanewise {

class Pipeline {
public:
  Pipeline(const Context &context, const Kernel &kernel, VkPipelineCache cache);

  /// Records all that a dispatch needs before it. `set` may be null.
  void bind(VkCommandBuffer commands, VkDescriptorSet set,
            std::span<const uint32_t> pushConstants) const;

private:
  friend class DescriptorSets;
  void createLayout(const Kernel &kernel);

  VkDevice device;
  Owned<VkDescriptorSetLayout> setLayout;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> pipeline;
};

/// The sets that one command buffer uses with one pipeline.
class DescriptorSets {
public:
  /// Null if there are no buffers. They must last until `recycle`.
  VkDescriptorSet holding(const std::vector<const DeviceBuffer *> &buffers,
                          const Pipeline &pipeline);
  /// Lets the sets be filled anew, once no recorded command will run again.
  void recycle() { filled.clear(); }

private:
  void addSet(const Pipeline &pipeline, uint32_t bindings);

  std::vector<Owned<VkDescriptorPool>> pools;
  std::vector<VkDescriptorSet> sets;
  std::map<std::vector<const DeviceBuffer *>, VkDescriptorSet> filled;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_PIPELINE_H
