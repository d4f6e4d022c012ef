// A physical device: what it offers, as Vulkan says it and as a `Target`.

#ifndef LANEWISE_RUNTIME_ADAPTER_H
#define LANEWISE_RUNTIME_ADAPTER_H

#include "Runtime/Vulkan.h"
#include "Support/Khronos.h"
#include "lanewise/Runtime.h"

namespace lanewise {

class Adapter {
public:
  Adapter(VkInstance instance, VkPhysicalDevice handle, uint32_t queueFamily,
          int64_t index);
  /// The structures below point at each other.
  Adapter(const Adapter &) = delete;
  Adapter &operator=(const Adapter &) = delete;

  /// Leaves in `info` only what a device with the `enabled` features can do.
  void restrictTo(const std::set<Feature> &enabled);

  VkPhysicalDevice handle;
  uint32_t queueFamily;
  DeviceInfo info;
  /// The extensions and the chain of features to open it with.
  std::vector<const char *> extensions;
  VkPhysicalDeviceFeatures2 features{
      LANEWISE_STYPE(PHYSICAL_DEVICE_FEATURES_2)};
  VkPhysicalDeviceProperties2 properties{
      LANEWISE_STYPE(PHYSICAL_DEVICE_PROPERTIES_2)};

private:
  void query();
  void describeLimits();
  void describeFeatures();
  void describeSubgroups();
  void describeMatrices(VkInstance instance);
  void describeHardware();
  void describeQuirks();

  VkPhysicalDevice16BitStorageFeatures storage16{
      LANEWISE_STYPE(PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES)};
  VkPhysicalDevice8BitStorageFeatures storage8{
      LANEWISE_STYPE(PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES)};
  VkPhysicalDeviceShaderFloat16Int8Features narrowTypes{
      LANEWISE_STYPE(PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES)};
  VkPhysicalDeviceShaderAtomicInt64Features atomics{
      LANEWISE_STYPE(PHYSICAL_DEVICE_SHADER_ATOMIC_INT64_FEATURES)};
  VkPhysicalDeviceVulkanMemoryModelFeatures memoryModel{
      LANEWISE_STYPE(PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES)};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizeControl{
      LANEWISE_STYPE(PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES)};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dotProducts{
      LANEWISE_STYPE(PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES)};
  VkPhysicalDeviceBufferDeviceAddressFeatures addresses{
      LANEWISE_STYPE(PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES)};
  khr::MatrixFeatures matrices;
  khr::Matrix2Features matrices2;
  khr::BFloat16Features bfloat16;

  VkPhysicalDeviceSubgroupProperties subgroups{
      LANEWISE_STYPE(PHYSICAL_DEVICE_SUBGROUP_PROPERTIES)};
  VkPhysicalDeviceSubgroupSizeControlProperties subgroupSizes{
      LANEWISE_STYPE(PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES)};
  VkPhysicalDeviceFloatControlsProperties floatControls{
      LANEWISE_STYPE(PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES)};
  VkPhysicalDeviceDriverProperties driver{
      LANEWISE_STYPE(PHYSICAL_DEVICE_DRIVER_PROPERTIES)};
  VkPhysicalDeviceMaintenance3Properties allocations{
      LANEWISE_STYPE(PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES)};
  VkPhysicalDeviceShaderIntegerDotProductProperties dotProductRates{
      LANEWISE_STYPE(PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES)};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidiaCores{
      LANEWISE_STYPE(PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV)};
  VkPhysicalDeviceShaderCorePropertiesAMD amdCores{
      LANEWISE_STYPE(PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD)};
  VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM armCores{
      LANEWISE_STYPE(PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM)};
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_ADAPTER_H
