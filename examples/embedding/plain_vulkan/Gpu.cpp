#include "Gpu.h"

static void check(VkResult result) {
  require(result >= 0, "Vulkan error " + std::to_string(result));
}

Gpu::Gpu() {
  VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo instanceInfo{.sType =
                                        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                    .pApplicationInfo = &application};
  VkInstance instance;
  check(vkCreateInstance(&instanceInfo, nullptr, &instance));
  uint32_t first = 1;
  check(vkEnumeratePhysicalDevices(instance, &first, &physical));

  // These hold every feature that a manifest can name, but for matrices.
  VkPhysicalDeviceVulkan13Features v13{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, &v13};
  VkPhysicalDeviceVulkan11Features v11{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &v12};
  VkPhysicalDeviceFeatures2 features{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11};
  vkGetPhysicalDeviceFeatures2(physical, &features);
  float priority = 1;
  VkDeviceQueueCreateInfo queueInfo{
      .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
      .queueCount = 1,
      .pQueuePriorities = &priority};
  VkDeviceCreateInfo deviceInfo{VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features,
                                0, 1, &queueInfo};
  check(vkCreateDevice(physical, &deviceInfo, nullptr, &device));
  vkGetDeviceQueue(device, 0, 0, &queue);

  VkCommandPoolCreateInfo poolInfo{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
  check(vkCreateCommandPool(device, &poolInfo, nullptr, &pool));
  VkCommandBufferAllocateInfo request{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = pool,
      .commandBufferCount = 1};
  check(vkAllocateCommandBuffers(device, &request, &commands));
}

void Gpu::allocate(Buffer &buffer, int64_t bytes) const {
  vkDestroyBuffer(device, buffer.handle, nullptr);
  vkFreeMemory(device, buffer.memory, nullptr);
  buffer.bytes = bytes;
  VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                          .size = std::max<uint64_t>((bytes + 15) / 16, 1) * 16,
                          .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                   VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  check(vkCreateBuffer(device, &info, nullptr, &buffer.handle));
  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(device, buffer.handle, &needs);
  VkPhysicalDeviceMemoryProperties offered;
  vkGetPhysicalDeviceMemoryProperties(physical, &offered);
  uint32_t type = 0;
  while (!(needs.memoryTypeBits >> type & 1) ||
         !(offered.memoryTypes[type].propertyFlags &
           VK_MEMORY_PROPERTY_HOST_COHERENT_BIT))
    ++type;
  VkMemoryAllocateFlagsInfo flags{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                  nullptr,
                                  VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkMemoryAllocateInfo request{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags,
                               needs.size, type};
  check(vkAllocateMemory(device, &request, nullptr, &buffer.memory));
  check(vkBindBufferMemory(device, buffer.handle, buffer.memory, 0));
  check(vkMapMemory(device, buffer.memory, 0, VK_WHOLE_SIZE, 0,
                    reinterpret_cast<void **>(&buffer.mapped)));
}

VkDeviceAddress Gpu::addressOf(VkBuffer buffer) const {
  VkBufferDeviceAddressInfo info{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                 nullptr, buffer};
  return vkGetBufferDeviceAddress(device, &info);
}

Kernel Gpu::build(const Json &kernel, const string &spirv) const {
  constexpr auto storage = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
  constexpr auto compute = VK_SHADER_STAGE_COMPUTE_BIT;
  Kernel built;
  uint32_t count = kernel["bindings"].size();
  vector<VkDescriptorSetLayoutBinding> bindings(count);
  for (uint32_t i = 0; i < count; ++i)
    bindings[i] = {i, storage, 1, compute};
  VkDescriptorSetLayoutCreateInfo setInfo{
      VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr, 0, count,
      bindings.data()};
  VkDescriptorSetLayout setLayout;
  check(vkCreateDescriptorSetLayout(device, &setInfo, nullptr, &setLayout));
  VkDescriptorPoolSize size{storage, count + 1};
  VkDescriptorPoolCreateInfo poolInfo{
      VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, 1, 1, &size};
  VkDescriptorPool sets;
  check(vkCreateDescriptorPool(device, &poolInfo, nullptr, &sets));
  VkDescriptorSetAllocateInfo request{
      VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, sets, 1,
      &setLayout};
  check(vkAllocateDescriptorSets(device, &request, &built.set));

  VkPushConstantRange words{compute, 0,
                            4 * kernel["push_constant_words"].get<uint32_t>()};
  VkPipelineLayoutCreateInfo layoutInfo{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
      .setLayoutCount = 1,
      .pSetLayouts = &setLayout,
      .pushConstantRangeCount = words.size > 0,
      .pPushConstantRanges = &words};
  check(vkCreatePipelineLayout(device, &layoutInfo, nullptr, &built.layout));

  VkShaderModuleCreateInfo code{
      VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0, spirv.size(),
      reinterpret_cast<const uint32_t *>(spirv.data())};
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = compute,
                .pName = "main"},
      .layout = built.layout};
  check(vkCreateShaderModule(device, &code, nullptr, &info.stage.module));
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo lanes{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      nullptr, kernel["subgroup_size"]};
  if (uint32_t width = lanes.requiredSubgroupSize) {
    info.stage.pNext = &lanes;
    if (kernel["workgroup_size"][0].get<uint32_t>() % width == 0)
      info.stage.flags =
          VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  }
  check(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, nullptr,
                                 &built.pipeline));
  return built;
}

void Gpu::dispatch(const Kernel &kernel, const vector<VkBuffer> &buffers,
                   const vector<uint32_t> &words, const vector<int64_t> &grid) {
  check(vkResetCommandPool(device, pool, 0));
  for (uint32_t i = 0; i < buffers.size(); ++i) {
    VkDescriptorBufferInfo whole{buffers[i], 0, VK_WHOLE_SIZE};
    VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                               .dstSet = kernel.set,
                               .dstBinding = i,
                               .descriptorCount = 1,
                               .descriptorType =
                                   VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                               .pBufferInfo = &whole};
    vkUpdateDescriptorSets(device, 1, &write, 0, nullptr);
  }
  VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(vkBeginCommandBuffer(commands, &begin));
  vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel.pipeline);
  vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                          kernel.layout, 0, 1, &kernel.set, 0, nullptr);
  if (!words.empty())
    vkCmdPushConstants(commands, kernel.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                       4 * words.size(), words.data());
  vkCmdDispatch(commands, grid[0], grid[1], grid[2]);
  VkMemoryBarrier barrier{
      VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_SHADER_WRITE_BIT,
      VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                       VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT |
                           VK_PIPELINE_STAGE_HOST_BIT,
                       0, 1, &barrier, 0, nullptr, 0, nullptr);
  check(vkEndCommandBuffer(commands));
  VkSubmitInfo submit{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                      .commandBufferCount = 1,
                      .pCommandBuffers = &commands};
  check(vkQueueSubmit(queue, 1, &submit, VK_NULL_HANDLE));
  check(vkQueueWaitIdle(queue));
}
