// A physical device: what it offers, as Vulkan says it and as a `Target`.

#ifndef LANEWISE_RUNTIME_ADAPTER_H
#define LANEWISE_RUNTIME_ADAPTER_H

#include "Runtime/Vulkan.h"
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
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      LANEWISE_STYPE(PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR)};

  VkPhysicalDeviceSubgroupProperties subgroups{
      LANEWISE_STYPE(PHYSICAL_DEVICE_SUBGROUP_PROPERTIES)};
  VkPhysicalDeviceSubgroupSizeControlProperties subgroupSizes{
      LANEWISE_STYPE(PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES)};
  VkPhysicalDeviceFloatControlsProperties floatControls{
      LANEWISE_STYPE(PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES)};
  VkPhysicalDeviceDriverProperties driver{
      LANEWISE_STYPE(PHYSICAL_DEVICE_DRIVER_PROPERTIES)};
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_ADAPTER_H
