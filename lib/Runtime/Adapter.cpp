#include "Runtime/Adapter.h"

#include "Target/Profile.h"

#include <algorithm>
#include <cstring>
#include <utility>

using namespace lanewise;

constexpr uint32_t intelVendor = 0x8086;

template <typename Head, typename Link>
static void chain(Head &head, Link &link) {
  link.pNext = std::exchange(head.pNext, &link);
}

Adapter::Adapter(VkInstance instance, VkPhysicalDevice handle,
                 uint32_t queueFamily, int64_t index)
    : handle(handle), queueFamily(queueFamily), info{.index = index} {
  query();
  describeLimits();
  describeFeatures();
  describeSubgroups();
  describeMatrices(instance);
  describeQuirks();
  if (!info.target.matrices.empty())
    info.target.features.insert(Feature::CooperativeMatrix);
}

void Adapter::query() {
  auto offered =
      enumerate(VkExtensionProperties{}, vkEnumerateDeviceExtensionProperties,
                handle, nullptr);
  // Drivers go on listing an extension that has become core.
  auto use = [&](const char *name) {
    bool found = std::ranges::any_of(offered, [&](const auto &extension) {
      return std::strcmp(extension.extensionName, name) == 0;
    });
    if (found)
      extensions.push_back(name);
    return found;
  };
  chain(features, storage16);
  chain(properties, subgroups);
  use("VK_KHR_portability_subset");
  if (use(VK_KHR_8BIT_STORAGE_EXTENSION_NAME))
    chain(features, storage8);
  if (use(VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME))
    chain(features, narrowTypes);
  if (use(VK_KHR_SHADER_ATOMIC_INT64_EXTENSION_NAME))
    chain(features, atomics);
  if (use(VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME))
    chain(features, memoryModel);
  if (use(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME))
    chain(features, matrices);
  if (use(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME))
    chain(properties, floatControls);
  if (use(VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME))
    chain(properties, driver);
  if (use(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
    chain(features, sizeControl);
    chain(properties, subgroupSizes);
  }
  vkGetPhysicalDeviceFeatures2(handle, &features);
  vkGetPhysicalDeviceProperties2(handle, &properties);

  // Robust access costs time, and kernels mask their own edges. On the CPU an
  // index out of range would reach the memory of the whole process.
  const VkPhysicalDeviceFeatures core = features.features;
  features.features = {.robustBufferAccess = properties.properties.deviceType ==
                                             VK_PHYSICAL_DEVICE_TYPE_CPU,
                       .shaderFloat64 = core.shaderFloat64,
                       .shaderInt64 = core.shaderInt64,
                       .shaderInt16 = core.shaderInt16};
  matrices.cooperativeMatrixRobustBufferAccess = VK_FALSE;
}

static DeviceKind kindOf(VkPhysicalDeviceType type) {
  constexpr std::array kinds = {DeviceKind::Other, DeviceKind::Integrated,
                                DeviceKind::Discrete, DeviceKind::Virtual,
                                DeviceKind::Cpu};
  return kinds.at(type);
}

void Adapter::describeLimits() {
  const VkPhysicalDeviceProperties &core = properties.properties;
  info.kind = kindOf(core.deviceType);
  info.driver = driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE
                    ? "lavapipe"
                    : driver.driverName;
  info.driver.append(" ").append(driver.driverInfo);
  info.vulkanVersion = std::to_string(VK_API_VERSION_MAJOR(core.apiVersion)) +
                       "." +
                       std::to_string(VK_API_VERSION_MINOR(core.apiVersion));

  auto count = [](uint32_t n) { return std::min<int64_t>(n, INT32_MAX); };
  const VkPhysicalDeviceLimits &limits = core.limits;
  Target &target = info.target;
  target.name = core.deviceName;
  target.maxThreads = limits.maxComputeWorkGroupInvocations;
  std::ranges::copy(limits.maxComputeWorkGroupSize,
                    target.maxWorkgroupSize.begin());
  target.maxWorkgroupsPerAxis =
      count(std::ranges::min(limits.maxComputeWorkGroupCount));
  target.workgroupBytes = limits.maxComputeSharedMemorySize;
  target.maxBuffers = count(std::min(
      {limits.maxPerStageDescriptorStorageBuffers,
       limits.maxDescriptorSetStorageBuffers, limits.maxPerStageResources}));
  target.maxBufferBytes =
      std::min<int64_t>(limits.maxStorageBufferRange / 16 * 16, largestBuffer);
  target.pushConstantBytes = limits.maxPushConstantsSize;
}

void Adapter::describeFeatures() {
  auto offer = [&](Feature feature, bool offered) {
    if (offered)
      info.target.features.insert(feature);
  };
  offer(Feature::Float16, narrowTypes.shaderFloat16);
  offer(Feature::Float64, features.features.shaderFloat64);
  offer(Feature::Int8, narrowTypes.shaderInt8);
  offer(Feature::Int64, features.features.shaderInt64);
  offer(Feature::Int64Atomics,
        atomics.shaderBufferInt64Atomics && atomics.shaderSharedInt64Atomics);
  offer(Feature::Storage8, storage8.storageBuffer8BitAccess);
  offer(Feature::Storage16, storage16.storageBuffer16BitAccess);
  offer(Feature::PreserveFloat16,
        floatControls.shaderSignedZeroInfNanPreserveFloat16);
  offer(Feature::PreserveFloat32,
        floatControls.shaderSignedZeroInfNanPreserveFloat32);
  offer(Feature::PreserveFloat64,
        floatControls.shaderSignedZeroInfNanPreserveFloat64);
}

/// Subgroups are used only if they can be made full, and of one known size.
void Adapter::describeSubgroups() {
  int64_t min = subgroupSizes.minSubgroupSize;
  int64_t max = subgroupSizes.maxSubgroupSize;
  bool canChoose =
      sizeControl.subgroupSizeControl &&
      (subgroupSizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
  bool hasOperations =
      (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) &&
      (subgroups.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) &&
      (subgroups.supportedOperations & VK_SUBGROUP_FEATURE_BALLOT_BIT);
  // lavapipe computes wrong subgroup results with more than 16 lanes.
  bool broken = driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE && max > 16;
  if (!sizeControl.computeFullSubgroups || !hasOperations || broken ||
      (min != max && !canChoose))
    return;

  Target &target = info.target;
  info.minSubgroupSize = min;
  info.maxSubgroupSize = max;
  target.features.insert(Feature::Subgroups);
  // The widths that each vendor's matrix units are built for.
  int64_t preferred = properties.properties.vendorID == intelVendor ? 16 : 32;
  target.subgroupSize = std::clamp(preferred, min, max);
  if (min != max)
    target.maxThreads =
        std::min(target.maxThreads, subgroupSizes.maxComputeWorkgroupSubgroups *
                                        target.subgroupSize);
}

void Adapter::describeMatrices(VkInstance instance) {
  struct Types {
    VkComponentTypeNV input, accumulator;
    const char *inputName, *accumulatorName;
  };
  static constexpr std::array<Types, 5> known = {
      {{VK_COMPONENT_TYPE_FLOAT16_NV, VK_COMPONENT_TYPE_FLOAT16_NV, "f16",
        "f16"},
       {VK_COMPONENT_TYPE_FLOAT16_NV, VK_COMPONENT_TYPE_FLOAT32_NV, "f16",
        "f32"},
       {VK_COMPONENT_TYPE_FLOAT32_NV, VK_COMPONENT_TYPE_FLOAT32_NV, "f32",
        "f32"},
       {VK_COMPONENT_TYPE_SINT8_NV, VK_COMPONENT_TYPE_SINT32_NV, "i8", "i32"},
       {VK_COMPONENT_TYPE_UINT8_NV, VK_COMPONENT_TYPE_UINT32_NV, "ui8",
        "i32"}}};
  if (!matrices.cooperativeMatrix || !memoryModel.vulkanMemoryModel ||
      !info.target.has(Feature::Subgroups))
    return;
  auto list =
      reinterpret_cast<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
          vkGetInstanceProcAddr(
              instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  VkCooperativeMatrixPropertiesKHR blank{
      LANEWISE_STYPE(COOPERATIVE_MATRIX_PROPERTIES_KHR)};
  for (const auto &shape : enumerate(blank, list, handle))
    for (const Types &types : known)
      if (shape.scope == VK_SCOPE_SUBGROUP_NV &&
          !shape.saturatingAccumulation && shape.AType == types.input &&
          shape.BType == types.input && shape.CType == types.accumulator &&
          shape.ResultType == types.accumulator)
        info.target.matrices.push_back({shape.MSize, shape.NSize, shape.KSize,
                                        types.inputName,
                                        types.accumulatorName});
}

void Adapter::describeQuirks() {
  if (driver.driverID != VK_DRIVER_ID_MESA_LLVMPIPE)
    return;
  Target &target = info.target;
  target.quirks = {Quirk::CheapUniformLoads, Quirk::SlowMatrices,
                   Quirk::BrokenRounding};
  // Seen on 22 and not on 26. The versions between get the safe choice.
  if (VK_API_VERSION_MAJOR(properties.properties.driverVersion) < 26)
    target.quirks.insert(Quirk::LoopLimit);
  if (matrices.cooperativeMatrix && target.subgroupSize != 8) {
    target.quirks.insert(Quirk::BrokenMatrices);
    target.matrices.clear();
  }
}

void Adapter::restrictTo(const std::set<Feature> &enabled) {
  Target &target = info.target;
  std::erase_if(target.features,
                [&](Feature feature) { return !enabled.contains(feature); });
  if (!target.has(Feature::Subgroups)) {
    target.subgroupSize = info.minSubgroupSize = info.maxSubgroupSize = 1;
    target.features.erase(Feature::CooperativeMatrix);
  }
  if (!target.has(Feature::CooperativeMatrix))
    target.matrices.clear();
}
