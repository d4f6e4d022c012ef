#include "Runtime/Commands.h"

#include <algorithm>

using namespace lanewise;

/// Orders all earlier work before later work, and before `moreStages`.
static void recordBarrier(VkCommandBuffer commands,
                          VkPipelineStageFlags moreStages,
                          VkAccessFlags moreAccesses) {
  constexpr VkPipelineStageFlags stages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  constexpr VkAccessFlags writes =
      VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  constexpr VkAccessFlags reads =
      VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;
  VkMemoryBarrier barrier{LANEWISE_STYPE(MEMORY_BARRIER),
                          .srcAccessMask = writes,
                          .dstAccessMask = reads | writes | moreAccesses};
  vkCmdPipelineBarrier(commands, stages, stages | moreStages, 0, 1, &barrier, 0,
                       nullptr, 0, nullptr);
}

Commands::Commands(Context &context) : context(context) {
  VkCommandPoolCreateInfo info{LANEWISE_STYPE(COMMAND_POOL_CREATE_INFO),
                               .queueFamilyIndex =
                                   context.adapter().queueFamily};
  pool = create(context.device(), info, vkCreateCommandPool,
                vkDestroyCommandPool, "create a command pool");
  VkCommandBufferAllocateInfo request{
      LANEWISE_STYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = pool.get(),
      .commandBufferCount = 1};
  check(vkAllocateCommandBuffers(context.device(), &request, &handle),
        "create a command buffer");
}

VkCommandBuffer Commands::next(std::span<const Access> accesses) {
  if (commandCount++ == 0) {
    VkCommandBufferBeginInfo info{LANEWISE_STYPE(COMMAND_BUFFER_BEGIN_INFO)};
    check(vkResetCommandPool(context.device(), pool.get(), 0),
          "record commands");
    check(vkBeginCommandBuffer(handle, &info), "record commands");
  }
  auto conflicts = [&](const Access &access) {
    auto earlier = inFlight.find(access.buffer);
    return earlier != inFlight.end() && (earlier->second || access.writes);
  };
  if (std::ranges::any_of(accesses, conflicts))
    barrier();
  for (const Access &access : accesses) {
    inFlight[access.buffer] |= access.writes;
    if (access.writes)
      written.insert(access.buffer);
  }
  return handle;
}

void Commands::copy(VkBuffer from, int64_t fromOffset, VkBuffer to,
                    int64_t toOffset, int64_t bytes) {
  VkBufferCopy region{static_cast<VkDeviceSize>(fromOffset),
                      static_cast<VkDeviceSize>(toOffset),
                      static_cast<VkDeviceSize>(bytes)};
  std::array accesses = {Access{from, false}, Access{to, true}};
  vkCmdCopyBuffer(next(accesses), from, to, 1, &region);
}

void Commands::barrier() {
  if (inFlight.empty())
    return;
  recordBarrier(handle, 0, 0);
  inFlight.clear();
  ++barrierCount;
}

void Commands::submit() {
  recordBarrier(handle, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  discard();
  check(vkEndCommandBuffer(handle), "record commands");
  context.execute(handle);
}

void Commands::discard() {
  commandCount = 0;
  inFlight.clear();
  written.clear();
}
