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

Commands::Commands(Context &context, VkCommandBuffer theirs)
    : context(context), handle(theirs) {
  if (theirs)
    return;
  done = create(context.device(),
                VkFenceCreateInfo{LANEWISE_STYPE(FENCE_CREATE_INFO)},
                vkCreateFence, vkDestroyFence, "create a fence");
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

void Commands::begin() {
  if (areTheirs())
    return recordBarrier(handle, 0, 0);
  VkCommandBufferBeginInfo info{LANEWISE_STYPE(COMMAND_BUFFER_BEGIN_INFO)};
  check(vkResetCommandPool(context.device(), pool.get(), 0), "record commands");
  check(vkBeginCommandBuffer(handle, &info), "record commands");
}

VkCommandBuffer Commands::next(std::span<const BufferUse> uses) {
  if (commandCount == 0)
    begin();
  ++commandCount;
  auto conflicts = [&](const BufferUse &use) {
    auto earlier = inFlight.find(use.buffer);
    return earlier != inFlight.end() && (earlier->second || use.writes);
  };
  if (std::ranges::any_of(uses, conflicts))
    barrier();
  for (const BufferUse &use : uses) {
    inFlight[use.buffer] |= use.writes;
    if (use.writes)
      written.insert(use.buffer);
  }
  return handle;
}

void Commands::copy(VkBuffer from, int64_t fromOffset, VkBuffer to,
                    int64_t toOffset, int64_t bytes) {
  VkBufferCopy region{static_cast<VkDeviceSize>(fromOffset),
                      static_cast<VkDeviceSize>(toOffset),
                      static_cast<VkDeviceSize>(bytes)};
  std::array uses = {BufferUse{from, false}, BufferUse{to, true}};
  vkCmdCopyBuffer(next(uses), from, to, 1, &region);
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
  if (areTheirs())
    return;
  check(vkEndCommandBuffer(handle), "record commands");
  resubmit();
}

void Commands::discard() {
  commandCount = 0;
  inFlight.clear();
  written.clear();
}
