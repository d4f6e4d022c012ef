#include "Runtime/Pipeline.h"

using namespace lanewise;

constexpr VkDescriptorType storageBuffer = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
constexpr VkShaderStageFlagBits compute = VK_SHADER_STAGE_COMPUTE_BIT;
constexpr uint32_t setsInPool = 16;

void Pipeline::createLayout(const Kernel &kernel) {
  std::vector<VkDescriptorSetLayoutBinding> bindings(kernel.writes.size());
  for (uint32_t i = 0; i < bindings.size(); ++i)
    bindings[i] = {i, storageBuffer, 1, compute};
  VkDescriptorSetLayoutCreateInfo setInfo{
      LANEWISE_STYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO),
      .bindingCount = static_cast<uint32_t>(bindings.size()),
      .pBindings = bindings.data()};
  setLayout = create(device, setInfo, vkCreateDescriptorSetLayout,
                     vkDestroyDescriptorSetLayout, "lay out a kernel");

  VkDescriptorSetLayout onlySet = setLayout.get();
  VkPushConstantRange words{
      compute, 0, static_cast<uint32_t>(4 * kernel.pushConstantWords)};
  VkPipelineLayoutCreateInfo info{LANEWISE_STYPE(PIPELINE_LAYOUT_CREATE_INFO),
                                  .setLayoutCount = 1, .pSetLayouts = &onlySet,
                                  .pushConstantRangeCount = words.size > 0,
                                  .pPushConstantRanges = &words};
  layout = create(device, info, vkCreatePipelineLayout, vkDestroyPipelineLayout,
                  "lay out a kernel");
}

Pipeline::Pipeline(const Context &context, const Kernel &kernel,
                   VkPipelineCache cache)
    : device(context.device()) {
  createLayout(kernel);
  std::string action = "build the kernel " + kernel.name;
  VkShaderModuleCreateInfo code{LANEWISE_STYPE(SHADER_MODULE_CREATE_INFO),
                                .codeSize = 4 * kernel.spirv.size(),
                                .pCode = kernel.spirv.data()};
  Owned<VkShaderModule> shader = create(device, code, vkCreateShaderModule,
                                        vkDestroyShaderModule, action.c_str());

  VkComputePipelineCreateInfo info{
      LANEWISE_STYPE(COMPUTE_PIPELINE_CREATE_INFO),
      .stage = {LANEWISE_STYPE(PIPELINE_SHADER_STAGE_CREATE_INFO),
                .stage = compute, .module = shader.get(), .pName = "main"},
      .layout = layout.get()};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
      LANEWISE_STYPE(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO),
      .requiredSubgroupSize = static_cast<uint32_t>(kernel.subgroupSize)};
  if (kernel.subgroupSize != 0) {
    // Asking for the only size would just lower the limit on threads.
    if (context.info().minSubgroupSize != context.info().maxSubgroupSize)
      info.stage.pNext = &size;
    if (kernel.workgroupSize[0] % kernel.subgroupSize == 0)
      info.stage.flags =
          VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  }
  VkPipeline handle = VK_NULL_HANDLE;
  check(vkCreateComputePipelines(device, cache, 1, &info, nullptr, &handle),
        action.c_str());
  pipeline = {handle, [owner = device](VkPipeline made) {
                vkDestroyPipeline(owner, made, nullptr);
              }};
}

void Pipeline::bind(VkCommandBuffer commands, VkDescriptorSet set,
                    std::span<const uint32_t> pushConstants) const {
  vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.get());
  if (set)
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                            layout.get(), 0, 1, &set, 0, nullptr);
  if (!pushConstants.empty())
    vkCmdPushConstants(commands, layout.get(), compute, 0,
                       pushConstants.size_bytes(), pushConstants.data());
}

void DescriptorSets::addSet(const Pipeline &pipeline, uint32_t bindings) {
  if (sets.size() == pools.size() * setsInPool) {
    VkDescriptorPoolSize size{storageBuffer, setsInPool * bindings};
    VkDescriptorPoolCreateInfo info{LANEWISE_STYPE(DESCRIPTOR_POOL_CREATE_INFO),
                                    .maxSets = setsInPool, .poolSizeCount = 1,
                                    .pPoolSizes = &size};
    pools.push_back(create(pipeline.device, info, vkCreateDescriptorPool,
                           vkDestroyDescriptorPool, "bind buffers"));
  }
  VkDescriptorSetLayout onlySet = pipeline.setLayout.get();
  VkDescriptorSetAllocateInfo request{
      LANEWISE_STYPE(DESCRIPTOR_SET_ALLOCATE_INFO),
      .descriptorPool = pools.back().get(), .descriptorSetCount = 1,
      .pSetLayouts = &onlySet};
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(vkAllocateDescriptorSets(pipeline.device, &request, &set),
        "bind buffers");
  sets.push_back(set);
}

VkDescriptorSet
DescriptorSets::holding(const std::vector<const DeviceBuffer *> &buffers,
                        const Pipeline &pipeline) {
  if (buffers.empty())
    return VK_NULL_HANDLE;
  if (auto found = filled.find(buffers); found != filled.end())
    return found->second;
  if (filled.size() == sets.size())
    addSet(pipeline, buffers.size());
  VkDescriptorSet set = sets[filled.size()];
  for (uint32_t binding = 0; binding < buffers.size(); ++binding) {
    const DeviceBuffer &buffer = *buffers[binding];
    VkDescriptorBufferInfo range{buffer.handle,
                                 static_cast<VkDeviceSize>(buffer.offset),
                                 static_cast<VkDeviceSize>(buffer.capacity)};
    VkWriteDescriptorSet write{LANEWISE_STYPE(WRITE_DESCRIPTOR_SET),
                               .dstSet = set,
                               .dstBinding = binding,
                               .descriptorCount = 1,
                               .descriptorType = storageBuffer,
                               .pBufferInfo = &range};
    vkUpdateDescriptorSets(pipeline.device, 1, &write, 0, nullptr);
  }
  return filled[buffers] = set;
}
