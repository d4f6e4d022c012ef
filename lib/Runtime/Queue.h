// The device's queue. Submissions are numbered and finish in order, so one
// number tells when a buffer or a command buffer is free again.

#ifndef LANEWISE_RUNTIME_QUEUE_H
#define LANEWISE_RUNTIME_QUEUE_H

#include "Runtime/Vulkan.h"

#include <atomic>
#include <deque>
#include <mutex>
#include <span>

namespace lanewise {

/// Counts from 1, so 0 is always done.
using Serial = int64_t;

/// Threads may share it.
class Queue {
public:
  Queue(VkDevice device, VkQueue queue) : device(device), queue(queue) {}

  /// Waits only if very many submissions are unfinished.
  Serial submit(std::span<const VkCommandBuffer> commands);
  Serial newest() const { return submitted; }
  bool isDone(Serial serial);
  void wait(Serial serial);
  /// As `wait`, for destructors.
  void waitQuietly(Serial serial) noexcept;
  bool isLost() const { return lost; }

private:
  using Fence = std::shared_ptr<VkFence_T>;

  void note(VkResult result, const char *action);
  void retireUpTo(Serial serial);

  VkDevice device;
  VkQueue queue;
  std::mutex lock;
  /// One for each submission after `finished`.
  std::deque<Fence> pending;
  std::vector<Fence> idle;
  std::atomic<Serial> submitted = 0, finished = 0;
  std::atomic<bool> lost = false;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_QUEUE_H
