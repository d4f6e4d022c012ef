#include "Runtime/Context.h"

#include "Support/Names.h"
#include "lanewise/Error.h"

#include <algorithm>

using namespace lanewise;
using Adapters = std::vector<std::unique_ptr<Adapter>>;

static std::vector<VkQueueFamilyProperties> queuesOf(VkPhysicalDevice device) {
  return enumerate(VkQueueFamilyProperties{},
                   vkGetPhysicalDeviceQueueFamilyProperties, device);
}

static Adapters findAdapters(VkInstance instance) {
  Adapters adapters;
  for (VkPhysicalDevice device :
       enumerate(VkPhysicalDevice{}, vkEnumeratePhysicalDevices, instance)) {
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(device, &properties);
    std::vector<VkQueueFamilyProperties> queues = queuesOf(device);
    auto compute = std::ranges::find_if(queues, [](const auto &family) {
      return family.queueFlags & VK_QUEUE_COMPUTE_BIT;
    });
    if (properties.apiVersion >= VK_API_VERSION_1_1 && compute != queues.end())
      adapters.push_back(std::make_unique<Adapter>(
          instance, device, compute - queues.begin(), adapters.size()));
  }
  if (adapters.empty())
    failWithoutDriver("no Vulkan 1.1 device was found");
  return adapters;
}

static std::vector<DeviceInfo> infosOf(const Adapters &adapters) {
  std::vector<DeviceInfo> infos;
  for (const auto &adapter : adapters)
    infos.push_back(adapter->info);
  return infos;
}

std::vector<DeviceInfo> lanewise::listDevices() {
  return infosOf(findAdapters(createInstance().get()));
}

static bool matches(const DeviceInfo &device, const std::string &selector) {
  if (std::ranges::all_of(selector, [](uint8_t c) { return std::isdigit(c); }))
    return selector == std::to_string(device.index);
  auto lower = [](uint8_t c) { return std::tolower(c); };
  std::string name = device.target.name + " " + device.driver;
  return !std::ranges::search(name, selector, {}, lower, lower).empty();
}

const DeviceInfo &lanewise::chooseDevice(std::span<const DeviceInfo> devices,
                                         const std::string &selector) {
  const DeviceInfo *best = nullptr;
  std::vector<std::string> names;
  for (const DeviceInfo &device : devices) {
    if ((selector.empty() || matches(device, selector)) &&
        (!best || device.kind < best->kind))
      best = &device;
    names.push_back(std::to_string(device.index) + ": " + device.target.name);
  }
  if (!best)
    throw Error("no device is '", selector,
                "'; give an index or a part of a name from ", listOf(names));
  return *best;
}

static Owned<VkDevice> openDevice(const Adapter &adapter) {
  float priority = 1;
  VkDeviceQueueCreateInfo queue{LANEWISE_STYPE(DEVICE_QUEUE_CREATE_INFO),
                                .queueFamilyIndex = adapter.queueFamily,
                                .queueCount = 1, .pQueuePriorities = &priority};
  VkDeviceCreateInfo info{LANEWISE_STYPE(DEVICE_CREATE_INFO),
                          .pNext = &adapter.features,
                          .queueCreateInfoCount = 1,
                          .pQueueCreateInfos = &queue,
                          .enabledExtensionCount =
                              static_cast<uint32_t>(adapter.extensions.size()),
                          .ppEnabledExtensionNames = adapter.extensions.data()};
  VkDevice device = VK_NULL_HANDLE;
  check(vkCreateDevice(adapter.handle, &info, nullptr, &device),
        "open the device");
  return {device, [](VkDevice made) { vkDestroyDevice(made, nullptr); }};
}

Context::Context(const DeviceOptions &options)
    : pipelineFolder(options.cacheFolder), instance(createInstance()),
      onProgress(options.progress) {
  Adapters adapters = findAdapters(instance.get());
  int64_t index = chooseDevice(infosOf(adapters), options.selector).index;
  physical = std::move(adapters[index]);
  logical = openDevice(*physical);
  VkQueue handle = VK_NULL_HANDLE;
  vkGetDeviceQueue(device(), physical->queueFamily, 0, &handle);
  describe(options.useUnifiedMemory);
  submissions = std::make_unique<Queue>(*this, handle);
}

Context::Context(const VulkanDevice &theirs)
    : pipelineFolder(theirs.cacheFolder),
      logical(theirs.device, [](VkDevice) {}) {
  if (!theirs.instance || !theirs.physicalDevice || !theirs.device ||
      !theirs.queue)
    throw Error("to adopt a device, give its instance, physical device, device "
                "and queue");
  loadVulkan();
  std::vector<VkQueueFamilyProperties> queues = queuesOf(theirs.physicalDevice);
  if (theirs.queueFamily >= queues.size() ||
      !(queues[theirs.queueFamily].queueFlags & VK_QUEUE_COMPUTE_BIT))
    throw Error("queue family ", theirs.queueFamily,
                " cannot compute; give one with VK_QUEUE_COMPUTE_BIT");
  physical = std::make_unique<Adapter>(theirs.instance, theirs.physicalDevice,
                                       theirs.queueFamily, 0);
  physical->restrictTo(theirs.features);
  describe(/*useUnified=*/true);
  submissions = std::make_unique<Queue>(*this, theirs.queue);
}

void Context::describe(bool useUnified) {
  validBits =
      queuesOf(physical->handle)[physical->queueFamily].timestampValidBits;
  vkGetPhysicalDeviceMemoryProperties(physical->handle, &memory);
  // A discrete GPU's mappable memory is scarce, and very slow to read.
  unified = useUnified && info().kind != DeviceKind::Discrete &&
            memoryType(~0U, mappable | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
}

std::optional<uint32_t> Context::memoryType(uint32_t allowed,
                                            VkMemoryPropertyFlags flags) const {
  for (uint32_t type = 0; type < memory.memoryTypeCount; ++type)
    if ((allowed >> type & 1) &&
        (memory.memoryTypes[type].propertyFlags & flags) == flags)
      return type;
  return std::nullopt;
}

double Context::millisecondsBetween(uint64_t firstTick,
                                    uint64_t lastTick) const {
  // The count wraps.
  uint32_t unused = 64 - validBits;
  int64_t ticks =
      static_cast<int64_t>((lastTick - firstTick) << unused) >> unused;
  return static_cast<double>(ticks) *
         physical->properties.properties.limits.timestampPeriod / 1e6;
}

VkDeviceAddress Context::addressOf(VkBuffer buffer) const {
  // An adopted device may have the feature from Vulkan 1.2 or the extension.
  PFN_vkVoidFunction found =
      vkGetDeviceProcAddr(device(), "vkGetBufferDeviceAddressKHR");
  if (!found)
    found = vkGetDeviceProcAddr(device(), "vkGetBufferDeviceAddress");
  VkBufferDeviceAddressInfo info{LANEWISE_STYPE(BUFFER_DEVICE_ADDRESS_INFO),
                                 .buffer = buffer};
  return reinterpret_cast<PFN_vkGetBufferDeviceAddress>(found)(device(), &info);
}
