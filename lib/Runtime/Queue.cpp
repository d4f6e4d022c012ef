#include "Runtime/Queue.h"

#include "Runtime/Fork.h"

using namespace lanewise;

/// Bounds the fences and staging buffers of a host that runs far ahead.
constexpr Serial mostUnfinished = 1024;

void Queue::note(VkResult result, const char *action) {
  if (result == VK_ERROR_DEVICE_LOST)
    lost = true;
  check(result, action);
}

Serial Queue::submit(std::span<const VkCommandBuffer> commands) {
  if (Serial oldest = submitted - mostUnfinished; !isDone(oldest))
    wait(oldest);
  std::scoped_lock held(lock);
  if (idle.empty())
    idle.emplace_back(
        create(device, VkFenceCreateInfo{LANEWISE_STYPE(FENCE_CREATE_INFO)},
               vkCreateFence, vkDestroyFence, "create a fence"));
  VkFence fence = idle.back().get();
  VkSubmitInfo info{LANEWISE_STYPE(SUBMIT_INFO),
                    .commandBufferCount =
                        static_cast<uint32_t>(commands.size()),
                    .pCommandBuffers = commands.data()};
  note(vkResetFences(device, 1, &fence), "submit work");
  note(vkQueueSubmit(queue, 1, &info, fence), "submit work");
  pending.push_back(std::move(idle.back()));
  idle.pop_back();
  return ++submitted;
}

void Queue::retireUpTo(Serial serial) {
  for (; finished < serial; ++finished) {
    // Another thread may still be waiting on it.
    if (pending.front().use_count() == 1)
      idle.push_back(std::move(pending.front()));
    pending.pop_front();
  }
}

bool Queue::isDone(Serial serial) {
  if (serial <= finished)
    return true;
  std::scoped_lock held(lock);
  while (finished < serial &&
         vkGetFenceStatus(device, pending.front().get()) == VK_SUCCESS)
    retireUpTo(finished + 1);
  return serial <= finished;
}

void Queue::wait(Serial serial) {
  std::unique_lock held(lock);
  if (serial <= finished)
    return;
  {
    Fence fence = pending[serial - finished - 1];
    VkFence handle = fence.get();
    held.unlock();
    note(vkWaitForFences(device, 1, &handle, VK_TRUE, UINT64_MAX),
         "finish the device's work");
  }
  held.lock();
  retireUpTo(serial);
}

void Queue::waitQuietly(Serial serial) noexcept {
  try {
    refuseAfterFork();
    wait(serial);
  } catch (const std::exception &) {
    // Either way, no work is left that could touch what is being destroyed.
    lost = true;
  }
}
