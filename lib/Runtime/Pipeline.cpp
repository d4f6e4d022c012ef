#include "Runtime/Pipeline.h"

#include "Program/Rebind.h"

#include <future>
#include <thread>

using namespace lanewise;

constexpr VkDescriptorType storageBuffer = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
constexpr VkShaderStageFlagBits compute = VK_SHADER_STAGE_COMPUTE_BIT;
constexpr VkDescriptorType uniformBuffer =
    VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC;

void Pipeline::createLayout(const Kernel &kernel) {
  setLayout =
      Bindings{kernel.writes.size(), uniformBytes > 0}.createLayout(device);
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

Pipeline::Pipeline(const Context &context, Kernel kernel,
                   const Variant &variant, VkPipelineCache cache)
    : device(context.device()) {
  passByAddress(kernel, variant.byAddress);
  if (variant.loadsScalars) {
    // Drivers read uniform buffers 16 bytes at a time.
    uniformBytes = (4 * kernel.pushConstantWords + 15) & -16;
    loadScalarsFromBuffer(kernel);
  }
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

VkDescriptorSet Pipeline::makeSet(SetPool &pool,
                                  std::span<const BufferRange> buffers,
                                  const BufferRange &parameters) const {
  VkDescriptorSet set = pool.take({buffers.size(), uniformBytes > 0});
  std::vector<VkDescriptorBufferInfo> ranges;
  std::vector<VkWriteDescriptorSet> writes;
  ranges.reserve(buffers.size() + 1);
  writes.reserve(buffers.size() + 1);
  auto add = [&](const BufferRange &buffer, VkDescriptorType type) {
    ranges.push_back({buffer.handle, static_cast<VkDeviceSize>(buffer.offset),
                      static_cast<VkDeviceSize>(buffer.bytes)});
    writes.push_back({LANEWISE_STYPE(WRITE_DESCRIPTOR_SET), .dstSet = set,
                      .dstBinding = static_cast<uint32_t>(writes.size()),
                      .descriptorCount = 1, .descriptorType = type,
                      .pBufferInfo = &ranges.back()});
  };
  for (const BufferRange &buffer : buffers)
    add(buffer, storageBuffer);
  if (uniformBytes > 0)
    add(parameters.part(0, uniformBytes), uniformBuffer);
  vkUpdateDescriptorSets(device, writes.size(), writes.data(), 0, nullptr);
  return set;
}

void Pipeline::bind(VkCommandBuffer into, VkDescriptorSet set,
                    std::span<const uint32_t> words, int64_t scalarsAt) const {
  auto offset = static_cast<uint32_t>(scalarsAt);
  vkCmdBindPipeline(into, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.get());
  vkCmdBindDescriptorSets(into, VK_PIPELINE_BIND_POINT_COMPUTE, layout.get(), 0,
                          1, &set, uniformBytes > 0, &offset);
  if (!words.empty())
    vkCmdPushConstants(into, layout.get(), compute, 0, words.size_bytes(),
                       words.data());
}

void Pipelines::build(const std::set<Variant> &needed) {
  std::vector<Variant> missing;
  for (const Variant &variant : needed)
    if (!built.contains(variant))
      missing.push_back(variant);
  if (missing.empty())
    return;

  std::mutex lock;
  std::atomic<size_t> next = 0;
  auto report = [&, done = int64_t{0}](int64_t more) mutable {
    if (context.progress())
      context.progress()("kernels", done += more, std::ssize(missing));
  };
  auto work = [&] {
    for (size_t i = next++; i < missing.size(); i = next++) {
      auto made = std::make_unique<Pipeline>(context,
                                             program.kernels[missing[i].kernel],
                                             missing[i], cache.handle());
      std::scoped_lock held(lock);
      built[missing[i]] = std::move(made);
      report(1);
    }
  };
  report(0);
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 <
         std::min<size_t>(std::thread::hardware_concurrency(), missing.size()))
    helpers.push_back(std::async(work));
  work();
  for (std::future<void> &helper : helpers)
    helper.get();
  cache.save();
}
