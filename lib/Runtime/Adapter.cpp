#include "Runtime/Adapter.h"

#include "Target/Profile.h"

#include <algorithm>
#include <cstring>
#include <utility>

using namespace lanewise;

constexpr uint32_t amdVendor = 0x1002, intelVendor = 0x8086,
                   nvidiaVendor = 0x10DE;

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
  describeHardware();
  describeQuirks();
  restrictTo(std::set(info.target.features));
}

void Adapter::query() {
  auto offered =
      enumerate(VkExtensionProperties{}, vkEnumerateDeviceExtensionProperties,
                handle, nullptr);
  // Drivers go on listing an extension that has become core.
  auto has = [&](const char *name) {
    return std::ranges::any_of(offered, [&](const auto &extension) {
      return std::strcmp(extension.extensionName, name) == 0;
    });
  };
  auto use = [&](const char *name) {
    if (has(name))
      extensions.push_back(name);
    return has(name);
  };
  chain(properties, allocations);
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
  if (use("VK_KHR_cooperative_matrix")) {
    chain(features, matrices);
    if (use("VK_KHR_shader_bfloat16"))
      chain(features, bfloat16);
    // Its instructions need SPIR-V 1.6.
    vkGetPhysicalDeviceProperties(handle, &properties.properties);
    if (properties.properties.apiVersion >= VK_API_VERSION_1_3 &&
        use("VK_NV_cooperative_matrix2"))
      chain(features, matrices2);
  }
  if (use(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
    chain(features, dotProducts);
    chain(properties, dotProductRates);
  }
  if (use(VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME))
    chain(features, addresses);
  if (has(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME))
    chain(properties, nvidiaCores);
  if (has(VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME))
    chain(properties, amdCores);
  if (has(VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME))
    chain(properties, armCores);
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
  matrices.robustBufferAccess = VK_FALSE;
  addresses.bufferDeviceAddressCaptureReplay = VK_FALSE;
  addresses.bufferDeviceAddressMultiDevice = VK_FALSE;
  // Drivers may set workgroup memory aside for this scope, which is not used.
  matrices2.workgroupScope = VK_FALSE;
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
  VkPhysicalDeviceMemoryProperties memory;
  vkGetPhysicalDeviceMemoryProperties(handle, &memory);
  for (VkMemoryHeap heap :
       std::span(memory.memoryHeaps, memory.memoryHeapCount))
    if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
      info.memoryBytes =
          std::max(info.memoryBytes, static_cast<int64_t>(heap.size));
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
  target.maxAllocationBytes = static_cast<int64_t>(
      std::min<VkDeviceSize>(allocations.maxMemoryAllocationSize, INT64_MAX));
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
  offer(Feature::RoundFloat16, floatControls.shaderRoundingModeRTEFloat16);
  offer(Feature::CooperativeMatrix,
        matrices.cooperativeMatrix && memoryModel.vulkanMemoryModel);
  offer(Feature::BFloat16Matrices, bfloat16.type && bfloat16.cooperativeMatrix);
  offer(Feature::CooperativeMatrix2, matrices2.reductions &&
                                         matrices2.conversions &&
                                         matrices2.perElementOperations);
  offer(
      Feature::SubgroupArithmetic,
      (subgroups.supportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT) &&
          (subgroups.supportedOperations & VK_SUBGROUP_FEATURE_CLUSTERED_BIT));
  offer(Feature::IntegerDotProduct,
        dotProducts.shaderIntegerDotProduct &&
            dotProductRates.integerDotProduct4x8BitPackedSignedAccelerated);
  offer(Feature::BufferAddresses, addresses.bufferDeviceAddress);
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
  using enum khr::Component;
  struct Types {
    khr::Component input, accumulator;
    const char *inputName, *accumulatorName;
  };
  static constexpr std::array<Types, 6> known = {{{F16, F16, "f16", "f16"},
                                                  {F16, F32, "f16", "f32"},
                                                  {BF16, F32, "bf16", "f32"},
                                                  {F32, F32, "f32", "f32"},
                                                  {S8, S32, "i8", "i32"},
                                                  {U8, U32, "ui8", "i32"}}};
  if (!info.target.has(Feature::CooperativeMatrix))
    return;
  using List = VkResult(VKAPI_PTR *)(VkPhysicalDevice, uint32_t *,
                                     khr::MatrixProperties *);
  auto list = reinterpret_cast<List>(vkGetInstanceProcAddr(
      instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  for (const auto &shape : enumerate(khr::MatrixProperties(), list, handle))
    for (const Types &types : known)
      if (shape.scope == khr::subgroupScope && !shape.saturates &&
          shape.a == types.input && shape.b == types.input &&
          shape.c == types.accumulator && shape.result == types.accumulator)
        info.target.matrices.push_back({shape.m, shape.n, shape.k,
                                        types.inputName,
                                        types.accumulatorName});
}

void Adapter::describeHardware() {
  uint32_t vendor = properties.properties.vendorID;
  Hardware &hardware = info.target.hardware;
  hardware = typicalHardware(driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE
                                 ? Family::Cpu
                             : vendor == nvidiaVendor ? Family::Nvidia
                             : vendor == amdVendor    ? Family::Amd
                             : vendor == intelVendor  ? Family::Intel
                                                      : Family::Other);
  if (nvidiaCores.shaderSMCount > 0) {
    hardware.cores = nvidiaCores.shaderSMCount;
    hardware.subgroupsPerCore = nvidiaCores.shaderWarpsPerSM;
  } else if (armCores.shaderCoreCount > 0) {
    hardware.cores = armCores.shaderCoreCount;
    hardware.subgroupsPerCore = armCores.shaderWarpsPerCore;
  } else if (amdCores.shaderEngineCount > 0) {
    // A workgroup runs on four SIMD units: one compute unit before RDNA, and a
    // pair since.
    constexpr int64_t simdsPerCore = 4;
    int64_t simds = int64_t{amdCores.shaderEngineCount} *
                    amdCores.shaderArraysPerEngineCount *
                    amdCores.computeUnitsPerShaderArray *
                    amdCores.simdPerComputeUnit;
    hardware.cores = std::max<int64_t>(simds / simdsPerCore, 1);
    hardware.subgroupsPerCore = simdsPerCore * amdCores.wavefrontsPerSimd;
    hardware.registersPerThread = amdCores.maxVgprAllocation;
    hardware.registersPerCore =
        simdsPerCore * amdCores.vgprsPerSimd * amdCores.wavefrontSize;
  }
}

void Adapter::describeQuirks() {
  if (driver.driverID != VK_DRIVER_ID_MESA_LLVMPIPE)
    return;
  Target &target = info.target;
  target.quirks = {Quirk::SlowMatrices, Quirk::BrokenRounding,
                   Quirk::SlowCompiler, Quirk::SlowMultiplyAdds,
                   Quirk::BrokenZeroDivision};
  // Seen on 22 and not on 26. The versions between get the safe choice.
  if (VK_API_VERSION_MAJOR(properties.properties.driverVersion) < 26)
    target.quirks.insert(Quirk::LoopLimit);
  if (target.subgroupSize > 8)
    target.quirks.insert(Quirk::BrokenInt64);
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
    target.features.erase(Feature::SubgroupArithmetic);
  }
  std::erase_if(target.matrices, [&](const MatrixShape &shape) {
    return !target.has(Feature::Subgroups) ||
           !target.has(Feature::CooperativeMatrix) ||
           (shape.input == "bf16" && !target.has(Feature::BFloat16Matrices));
  });
  if (target.matrices.empty())
    for (Feature feature :
         {Feature::CooperativeMatrix, Feature::BFloat16Matrices,
          Feature::CooperativeMatrix2})
      target.features.erase(feature);
}
