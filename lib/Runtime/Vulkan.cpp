#include "Runtime/Vulkan.h"

#include "Runtime/Fork.h"
#include "lanewise/Error.h"

#include <dlfcn.h>

#include <string_view>

using namespace lanewise;

void lanewise::check(VkResult result, const char *action) {
  auto failure = [&](const auto &...cause) {
    return Error("cannot ", action, ": ", cause...);
  };
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY)
    throw OutOfMemory("cannot ", action, ": out of memory");
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
    throw OutOfMemory("cannot ", action,
                      ": out of device memory; use smaller arrays");
  if (result == VK_ERROR_DEVICE_LOST)
    throw failure("the device was lost; a kernel may have run too long, or "
                  "used an index outside its array");
  if (result < 0)
    throw failure("Vulkan error ", static_cast<int>(result));
}

void lanewise::failWithoutDriver(const char *problem) {
  throw Error(problem,
              "; install your GPU's Vulkan driver, or to run on the CPU, "
              "lavapipe: `apt install libvulkan1 mesa-vulkan-drivers`. If "
              "VK_DRIVER_FILES is set, it must name a driver's JSON file");
}

static void *findFunction(void *loader, const char *name) {
  void *function = dlsym(loader, name);
  if (!function)
    failWithoutDriver("the Vulkan loader is older than version 1.1");
  return function;
}

static void openLoader() {
  void *loader = dlopen("libvulkan.so.1", RTLD_NOW);
  if (!loader)
    failWithoutDriver("no Vulkan loader was found");
#define LANEWISE_LOAD(name)                                                    \
  name = reinterpret_cast<PFN_##name>(findFunction(loader, #name));
  LANEWISE_VULKAN_FUNCTIONS(LANEWISE_LOAD)
#undef LANEWISE_LOAD
}

void lanewise::loadVulkan() {
  refuseAfterFork();
  [[maybe_unused]] static const bool opened = (openLoader(), true);
}

Owned<VkInstance> lanewise::createInstance() {
  loadVulkan();
  VkApplicationInfo application{LANEWISE_STYPE(APPLICATION_INFO),
                                .pEngineName = "Lanewise",
                                .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo info{LANEWISE_STYPE(INSTANCE_CREATE_INFO),
                            .pApplicationInfo = &application};
  // Without this, the loader hides drivers that sit on Metal.
  const char *portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  for (const auto &offered :
       enumerate(VkExtensionProperties{},
                 vkEnumerateInstanceExtensionProperties, nullptr))
    if (std::string_view(offered.extensionName) == portability) {
      info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
      info.enabledExtensionCount = 1;
      info.ppEnabledExtensionNames = &portability;
    }

  VkInstance instance = VK_NULL_HANDLE;
  VkResult result = vkCreateInstance(&info, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
    failWithoutDriver("no Vulkan driver was found");
  check(result, "start Vulkan");
  return {instance, [](VkInstance made) { vkDestroyInstance(made, nullptr); }};
}
