// An engine with a device, a buffer and a command buffer of its own, which has
// Lanewise record product.mlir between its own commands: engine COMPILED_FOLDER
// The device has no optional feature on, so compile with `--target baseline`.

#include <lanewise-c/Interop.h>

#include <stdio.h>
#include <stdlib.h>

/// Where the matrices lie in the one buffer. Every device takes these offsets.
enum { OffsetA = 0, OffsetB = 256, OffsetC = 512, BufferBytes = 768 };

typedef struct Engine {
  LanewiseVulkanDevice vulkan;
  VkBuffer buffer;
  VkDeviceMemory memory;
  float *mapped;
  VkCommandPool pool;
  VkCommandBuffer commands;
} Engine;

static void check(VkResult result) {
  if (result < 0) {
    fprintf(stderr, "Vulkan error %d\n", result);
    exit(1);
  }
}

static void openDevice(LanewiseVulkanDevice *vulkan) {
  VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                   .apiVersion = VK_API_VERSION_1_1};
  VkInstanceCreateInfo instance = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                   .pApplicationInfo = &application};
  check(vkCreateInstance(&instance, NULL, &vulkan->instance));
  // The first device, and its first queue family, which computes on most.
  check(vkEnumeratePhysicalDevices(vulkan->instance, &(uint32_t){1},
                                   &vulkan->physicalDevice));
  VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueCount = 1,
                                   .pQueuePriorities = &(float){1}};
  VkDeviceCreateInfo device = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
  check(vkCreateDevice(vulkan->physicalDevice, &device, NULL, &vulkan->device));
  vkGetDeviceQueue(vulkan->device, 0, 0, &vulkan->queue);
}

static void createBuffer(Engine *engine) {
  VkDevice device = engine->vulkan.device;
  VkBufferCreateInfo buffer = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = BufferBytes,
                               .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  check(vkCreateBuffer(device, &buffer, NULL, &engine->buffer));
  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(device, engine->buffer, &needs);
  VkPhysicalDeviceMemoryProperties offered;
  vkGetPhysicalDeviceMemoryProperties(engine->vulkan.physicalDevice, &offered);
  uint32_t type = 0;
  while (!(needs.memoryTypeBits >> type & 1) ||
         !(offered.memoryTypes[type].propertyFlags &
           VK_MEMORY_PROPERTY_HOST_COHERENT_BIT))
    ++type;
  VkMemoryAllocateInfo memory = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                 .allocationSize = needs.size,
                                 .memoryTypeIndex = type};
  check(vkAllocateMemory(device, &memory, NULL, &engine->memory));
  check(vkBindBufferMemory(device, engine->buffer, engine->memory, 0));
  check(vkMapMemory(device, engine->memory, 0, BufferBytes, 0,
                    (void **)&engine->mapped));
}

static void beginCommands(Engine *engine) {
  VkDevice device = engine->vulkan.device;
  VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
  check(vkCreateCommandPool(device, &pool, NULL, &engine->pool));
  VkCommandBufferAllocateInfo commands = {
      VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = engine->pool, .commandBufferCount = 1};
  check(vkAllocateCommandBuffers(device, &commands, &engine->commands));
  VkCommandBufferBeginInfo begin = {
      VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(vkBeginCommandBuffer(engine->commands, &begin));
}

/// All that concerns Lanewise.
static LanewiseRecording *recordProduct(const Engine *engine,
                                        const char *folder) {
  LanewiseProgram *program = lanewiseProgramLoad(folder);
  LanewiseDevice *device = lanewiseDeviceAdopt(&engine->vulkan);
  LanewiseExecutable *product = lanewiseExecutableCreate(device, program);
  const int64_t shapes[3][2] = {{2, 3}, {3, 2}, {2, 2}};
  const VkDeviceSize offsets[3] = {OffsetA, OffsetB, OffsetC};
  LanewiseArray *arrays[3];
  for (int i = 0; i < 3; ++i)
    arrays[i] = lanewiseArrayAdopt(device, (LanewiseType){"f32", 2, shapes[i]},
                                   engine->buffer, offsets[i]);

  LanewiseRecording *recording = lanewiseExecutableRecord(
      product, engine->commands, arrays, 2, arrays + 2, 1);

  // The recording keeps what it needs of these.
  for (int i = 0; i < 3; ++i)
    lanewiseArrayDestroy(arrays[i]);
  lanewiseExecutableDestroy(product);
  lanewiseDeviceDestroy(device);
  lanewiseProgramDestroy(program);
  return recording;
}

int main(int argc, char **argv) {
  Engine engine = {0};
  openDevice(&engine.vulkan);
  createBuffer(&engine);
  beginCommands(&engine);
  const float b[] = {7, 8, 9, 10, 11, 12};
  vkCmdUpdateBuffer(engine.commands, engine.buffer, OffsetB, sizeof b, b);
  LanewiseRecording *recording =
      recordProduct(&engine, argc > 1 ? argv[1] : ".");
  if (!recording) {
    fprintf(stderr, "%s\n", lanewiseLastError());
    return 1;
  }
  check(vkEndCommandBuffer(engine.commands));

  // Recorded once, and submitted for each frame with that frame's `a`.
  float *a = &engine.mapped[OffsetA / sizeof(float)];
  const float *c = &engine.mapped[OffsetC / sizeof(float)];
  for (int frame = 1; frame <= 2; ++frame) {
    for (int i = 0; i < 6; ++i)
      a[i] = (float)(frame * (i + 1));
    VkSubmitInfo submit = {VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .commandBufferCount = 1,
                           .pCommandBuffers = &engine.commands};
    check(vkQueueSubmit(engine.vulkan.queue, 1, &submit, VK_NULL_HANDLE));
    check(vkQueueWaitIdle(engine.vulkan.queue));
    printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
  }

  lanewiseRecordingDestroy(recording);
  vkDestroyCommandPool(engine.vulkan.device, engine.pool, NULL);
  vkDestroyBuffer(engine.vulkan.device, engine.buffer, NULL);
  vkFreeMemory(engine.vulkan.device, engine.memory, NULL);
  vkDestroyDevice(engine.vulkan.device, NULL);
  vkDestroyInstance(engine.vulkan.instance, NULL);
}
