#include "Runtime/Batch.h"

#include <algorithm>
#include <array>
#include <utility>

using namespace lanewise;

void lanewise::recordBarrier(VkCommandBuffer into, bool isFull) {
  VkPipelineStageFlags stages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  constexpr VkAccessFlags writes =
      VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  VkMemoryBarrier barrier{LANEWISE_STYPE(MEMORY_BARRIER),
                          .srcAccessMask = writes,
                          .dstAccessMask = writes | VK_ACCESS_SHADER_READ_BIT |
                                           VK_ACCESS_TRANSFER_READ_BIT};
  if (isFull) {
    stages |= VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT;
    barrier.dstAccessMask |= VK_ACCESS_INDIRECT_COMMAND_READ_BIT |
                             VK_ACCESS_UNIFORM_READ_BIT |
                             VK_ACCESS_HOST_READ_BIT;
  }
  vkCmdPipelineBarrier(into, stages,
                       stages | (isFull ? VK_PIPELINE_STAGE_HOST_BIT : 0), 0, 1,
                       &barrier, 0, nullptr, 0, nullptr);
}

CommandPool::CommandPool(VkDevice device, uint32_t queueFamily)
    : device(device),
      pool(create(
          device,
          VkCommandPoolCreateInfo{LANEWISE_STYPE(COMMAND_POOL_CREATE_INFO),
                                  .queueFamilyIndex = queueFamily},
          vkCreateCommandPool, vkDestroyCommandPool, "create a command pool")) {
}

VkCommandBuffer CommandPool::begin(VkCommandBufferUsageFlags usage) {
  if (used == buffers.size()) {
    VkCommandBufferAllocateInfo request{
        LANEWISE_STYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = pool.get(),
        .commandBufferCount = 1};
    VkCommandBuffer made = VK_NULL_HANDLE;
    check(vkAllocateCommandBuffers(device, &request, &made),
          "create a command buffer");
    buffers.push_back(made);
  }
  VkCommandBufferBeginInfo info{LANEWISE_STYPE(COMMAND_BUFFER_BEGIN_INFO),
                                .flags = usage};
  check(vkBeginCommandBuffer(buffers[used], &info), "record commands");
  return buffers[used++];
}

void CommandPool::reset() {
  if (std::exchange(used, 0) > 0)
    check(vkResetCommandPool(device, pool.get(), 0), "record commands");
}

Owned<VkDescriptorSetLayout> Bindings::createLayout(VkDevice device) const {
  std::vector<VkDescriptorSetLayoutBinding> all(buffers + hasUniform);
  for (uint32_t i = 0; i < all.size(); ++i)
    all[i] = {i,
              i < buffers ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
                          : VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC,
              1, VK_SHADER_STAGE_COMPUTE_BIT};
  VkDescriptorSetLayoutCreateInfo info{
      LANEWISE_STYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO),
      .bindingCount = static_cast<uint32_t>(all.size()),
      .pBindings = all.data()};
  return create(device, info, vkCreateDescriptorSetLayout,
                vkDestroyDescriptorSetLayout, "lay out a kernel");
}

VkDescriptorSet SetPool::take(Bindings bindings) {
  Stock &stock = stocks[bindings];
  if (!stock.layout)
    stock.layout = bindings.createLayout(device);
  if (stock.used == stock.sets.size())
    stock.sets.push_back(allocate(stock.layout.get(), bindings.buffers));
  return stock.sets[stock.used++];
}

VkDescriptorSet SetPool::allocate(VkDescriptorSetLayout layout,
                                  size_t buffers) {
  constexpr size_t fewestSets = 16, usualBuffers = 6;
  auto isFull = [&](const Pool &pool) {
    return pool.usedSets == pool.sets ||
           pool.usedBuffers + buffers > pool.buffers;
  };
  if (pools.empty() || isFull(pools.back())) {
    size_t sets = pools.empty() ? fewestSets : 2 * pools.back().sets;
    size_t room = std::max(usualBuffers * sets, buffers);
    std::array sizes = {
        VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                             static_cast<uint32_t>(room)},
        VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC,
                             static_cast<uint32_t>(sets)}};
    VkDescriptorPoolCreateInfo info{LANEWISE_STYPE(DESCRIPTOR_POOL_CREATE_INFO),
                                    .maxSets = static_cast<uint32_t>(sets),
                                    .poolSizeCount = sizes.size(),
                                    .pPoolSizes = sizes.data()};
    pools.push_back({create(device, info, vkCreateDescriptorPool,
                            vkDestroyDescriptorPool, "bind buffers"),
                     sets, room});
  }
  Pool &pool = pools.back();
  VkDescriptorSetAllocateInfo request{
      LANEWISE_STYPE(DESCRIPTOR_SET_ALLOCATE_INFO),
      .descriptorPool = pool.handle.get(), .descriptorSetCount = 1,
      .pSetLayouts = &layout};
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(vkAllocateDescriptorSets(device, &request, &set), "bind buffers");
  ++pool.usedSets;
  pool.usedBuffers += buffers;
  return set;
}

void SetPool::reset() {
  // A process may have only 65,530 mappings.
  constexpr size_t mostKept = 1024;
  size_t kept = 0;
  for (auto &[bindings, stock] : stocks) {
    stock.used = 0;
    kept += stock.sets.size();
  }
  if (kept > mostKept) {
    pools.clear();
    stocks.clear();
  }
}

Batch::Batch(VkDevice device, uint32_t queueFamily, const Block &receipts,
             int64_t number)
    : sets(device), device(device),
      signal(create(device,
                    VkFenceCreateInfo{LANEWISE_STYPE(FENCE_CREATE_INFO)},
                    vkCreateFence, vkDestroyFence, "create a fence")),
      pool(device, queueFamily), lasting(device, queueFamily),
      signsReceipt(lasting.begin(0)),
      receipt(reinterpret_cast<uint32_t *>(receipts.mapped) + number) {
  constexpr VkDeviceSize word = sizeof(uint32_t);
  recordBarrier(signsReceipt, /*isFull=*/false);
  vkCmdFillBuffer(signsReceipt, receipts.buffer.get(), number * word, word, 1);
  recordBarrier(signsReceipt, /*isFull=*/true);
  check(vkEndCommandBuffer(signsReceipt), "record commands");
}

VkCommandBuffer Batch::commands() {
  if (!recording) {
    recording = pool.begin(VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
    buffers.push_back(recording);
  }
  return recording;
}

void Batch::endRecording() {
  if (recording)
    check(vkEndCommandBuffer(std::exchange(recording, VK_NULL_HANDLE)),
          "record commands");
}

void Batch::add(VkCommandBuffer recorded) {
  endRecording();
  buffers.push_back(recorded);
}

VkResult Batch::submit(VkQueue queue) {
  add(signsReceipt);
  *receipt = 0;
  VkSubmitInfo info{LANEWISE_STYPE(SUBMIT_INFO),
                    .commandBufferCount = static_cast<uint32_t>(buffers.size()),
                    .pCommandBuffers = buffers.data()};
  return vkQueueSubmit(queue, 1, &info, fence());
}

void Batch::reset() {
  VkFence handle = fence();
  check(vkResetFences(device, 1, &handle), "submit work");
  pool.reset();
  sets.reset();
  buffers.clear();
}
