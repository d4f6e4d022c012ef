// Has the first Vulkan device compile kernels for subgroups of 32, and runs
// none. usage: load_kernels FILE.spv... Lanewise's runtime cannot stand in:
// RADV's pretend GPU has no fences.

#include <vulkan/vulkan.h>

#include <array>
#include <fstream>
#include <iostream>
#include <iterator>
#include <vector>

#define INFO(type) .sType = VK_STRUCTURE_TYPE_##type##_CREATE_INFO

constexpr VkShaderStageFlagBits compute = VK_SHADER_STAGE_COMPUTE_BIT;

static void check(VkResult result) {
  if (result >= VK_SUCCESS)
    return;
  std::cerr << "error: Vulkan status " << result << "\n";
  std::exit(1);
}

static VkDevice openDevice() {
  VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo instanceInfo{INFO(INSTANCE),
                                    .pApplicationInfo = &application};
  VkInstance instance = nullptr;
  check(vkCreateInstance(&instanceInfo, nullptr, &instance));
  VkPhysicalDevice first = nullptr;
  uint32_t count = 1;
  check(vkEnumeratePhysicalDevices(instance, &count, &first));
  float priority = 1;
  VkDeviceQueueCreateInfo queue{INFO(DEVICE_QUEUE), .queueCount = 1,
                                .pQueuePriorities = &priority};
  VkDeviceCreateInfo info{INFO(DEVICE), .queueCreateInfoCount = 1,
                          .pQueueCreateInfos = &queue};
  VkDevice device = nullptr;
  check(vkCreateDevice(first, &info, nullptr, &device));
  return device;
}

/// More buffers and push constants than any kernel uses.
static VkPipelineLayout roomyLayout(VkDevice device) {
  std::array<VkDescriptorSetLayoutBinding, 64> buffers{};
  for (uint32_t i = 0; i < buffers.size(); ++i)
    buffers[i] = {i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, compute};
  VkDescriptorSetLayoutCreateInfo setInfo{INFO(DESCRIPTOR_SET_LAYOUT),
                                          .bindingCount = buffers.size(),
                                          .pBindings = buffers.data()};
  VkDescriptorSetLayout set = nullptr;
  check(vkCreateDescriptorSetLayout(device, &setInfo, nullptr, &set));
  VkPushConstantRange words{compute, 0, 256};
  VkPipelineLayoutCreateInfo info{
      INFO(PIPELINE_LAYOUT), .setLayoutCount = 1, .pSetLayouts = &set,
      .pushConstantRangeCount = 1, .pPushConstantRanges = &words};
  VkPipelineLayout layout = nullptr;
  check(vkCreatePipelineLayout(device, &info, nullptr, &layout));
  return layout;
}

int main(int argc, char **argv) {
  VkDevice device = openDevice();
  VkPipelineLayout layout = roomyLayout(device);
  // What the driver printed so far is about its own shaders.
  std::cerr << "=== kernels ===\n";
  for (int i = 1; i < argc; ++i) {
    std::ifstream file(argv[i], std::ios::binary);
    std::vector<char> code(std::istreambuf_iterator<char>(file), {});
    VkShaderModuleCreateInfo codeInfo{
        INFO(SHADER_MODULE), .codeSize = code.size(),
        .pCode = reinterpret_cast<uint32_t *>(code.data())};
    VkShaderModule shader = nullptr;
    check(vkCreateShaderModule(device, &codeInfo, nullptr, &shader));
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
        INFO(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE),
        .requiredSubgroupSize = 32};
    VkComputePipelineCreateInfo info{
        INFO(COMPUTE_PIPELINE),
        .stage = {INFO(PIPELINE_SHADER_STAGE), .pNext = &size, .stage = compute,
                  .module = shader, .pName = "main"},
        .layout = layout};
    VkPipeline pipeline = nullptr;
    check(vkCreateComputePipelines(device, nullptr, 1, &info, nullptr,
                                   &pipeline));
  }
}
