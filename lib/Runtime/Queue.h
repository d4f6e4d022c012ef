// The device's queue. Commands gather in an open batch until something needs
// them. Batches are numbered and finish in order, so one number tells when a
// buffer or a command buffer is free again.

#ifndef LANEWISE_RUNTIME_QUEUE_H
#define LANEWISE_RUNTIME_QUEUE_H

#include "Runtime/Batch.h"

#include <atomic>
#include <deque>
#include <mutex>

namespace lanewise {

/// Counts from 1, so 0 is always done.
using Serial = int64_t;

/// How long commands keep the device busy.
struct Load {
  double instructions = 0, bytes = 0;
  int64_t commands = 0;

  Load operator+(const Load &other) const {
    return {instructions + other.instructions, bytes + other.bytes,
            commands + other.commands};
  }
  /// Whether one submission should hold no more.
  bool isExcessive() const;
};

/// Threads may share it.
class Queue {
public:
  Queue(const Context &context, VkQueue queue);

  /// Lets `fill` add commands to the open batch. It is submitted by itself when
  /// it has grown long, or when the device has nothing else to do.
  Serial add(const Load &load, const std::function<void(Batch &)> &fill);
  /// Submits the open batch. Waits only if very many are unfinished.
  void flush();
  /// Of the last commands that were added.
  Serial newest() const { return added; }
  int64_t submissions() const { return submitted; }
  bool isDone(Serial serial);
  void wait(Serial serial);
  /// As `wait`, for destructors.
  void waitQuietly(Serial serial) noexcept;
  bool isLost() const { return lost; }

private:
  using Held = std::unique_lock<std::mutex>;

  void note(VkResult result, const char *action);
  void openBatch(Held &held);
  void submitOpen();
  bool pollUpTo(Serial serial);
  void waitFor(Serial serial, Held &held);
  /// Stops at a batch that has not left its receipt.
  void retireUpTo(Serial serial);

  VkDevice device;
  VkQueue queue;
  uint32_t family;
  Block receipts;
  std::mutex lock;
  std::vector<std::shared_ptr<Batch>> all;
  std::shared_ptr<Batch> open;
  Load openLoad;
  /// One for each submission after `finished`.
  std::deque<std::shared_ptr<Batch>> pending;
  std::atomic<Serial> added = 0, submitted = 0, finished = 0;
  std::atomic<bool> lost = false;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_QUEUE_H
