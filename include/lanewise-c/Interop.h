// Runs programs with a Vulkan device, buffers and command buffers that the
// caller owns (docs/embedding.md). In libLanewiseRuntime.so.

#ifndef LANEWISE_C_INTEROP_H
#define LANEWISE_C_INTEROP_H

#include "lanewise-c/Runtime.h"

#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The handles must outlast all that is made with the adopted device.
typedef struct LanewiseVulkanDevice {
  /// Of Vulkan 1.1 or later.
  VkInstance instance;
  VkPhysicalDevice physicalDevice;
  VkDevice device;
  /// A compute queue. Creating an executable, calls, uploads and downloads
  /// submit to it, so nothing else may meanwhile. Recording never does.
  VkQueue queue;
  uint32_t queueFamily;
  /// What `device` was created with, by the names of docs/manifest.md, like
  /// "float16,storage16". Null for none.
  const char *features;
  /// Where the driver's compiled kernels last between runs. Null for nowhere.
  const char *cacheFolder;
} LanewiseVulkanDevice;

/// One recorded call. It holds the call's temporaries and descriptor sets, so
/// keep it while its commands may run.
typedef struct LanewiseRecording LanewiseRecording;

LanewiseDevice *lanewiseDeviceAdopt(const LanewiseVulkanDevice *theirs);

/// `buffer` is a storage buffer that can also be the source and the destination
/// of a copy. From `offset`, it has room for the array's size rounded up to 16
/// bytes. An array past `maxStorageBufferRange` is passed by its address, so
/// its buffer needs the usage `SHADER_DEVICE_ADDRESS` too, and its memory the
/// flag `DEVICE_ADDRESS`.
LanewiseArray *lanewiseArrayAdopt(const LanewiseDevice *device,
                                  LanewiseType type, VkBuffer buffer,
                                  VkDeviceSize offset);

/// Adds a call to the open `commands`, and runs nothing. Each array but a
/// scalar argument lies on the device, and `results` have the results' types.
/// After a failure, the command buffer must be reset.
LanewiseRecording *lanewiseExecutableRecord(LanewiseExecutable *executable,
                                            VkCommandBuffer commands,
                                            LanewiseArray *const *arguments,
                                            size_t argumentCount,
                                            LanewiseArray *const *results,
                                            size_t resultCount);
/// Once the commands have run, fails if an assertion in a kernel did.
bool lanewiseRecordingCheck(const LanewiseRecording *recording);
void lanewiseRecordingDestroy(LanewiseRecording *recording);

#ifdef __cplusplus
}
#endif

#endif // LANEWISE_C_INTEROP_H
