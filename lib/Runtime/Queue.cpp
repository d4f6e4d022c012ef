#include "Runtime/Queue.h"

#include "Runtime/Context.h"

#include <algorithm>

using namespace lanewise;

/// These bound the batches and staging buffers of a host that runs far ahead.
constexpr int64_t mostBatches = 1024, mostUnfinishedWhenFull = 8;
/// A submission costs the host about as much as recording the first so many
/// commands. Past the second, the device should get to start.
constexpr int64_t fewCommands = 32, manyCommands = 512;

bool Load::isExcessive() const {
  // amdgpu resets the device when a submission takes 2 s. A slow integrated GPU
  // needs about a fifth of that for either amount.
  constexpr double mostInstructions = 0x1p36, mostBytes = 0x1p33;
  return (instructions / mostInstructions) + (bytes / mostBytes) > 1;
}

Queue::Queue(const Context &context, VkQueue queue)
    : device(context.device()), queue(queue),
      family(context.adapter().queueFamily),
      receipts(context, mostBatches * sizeof(uint32_t), std::array{mappable}) {}

void Queue::note(VkResult result, const char *action) {
  if (result == VK_ERROR_DEVICE_LOST)
    lost = true;
  check(result, action);
}

void Queue::openBatch(Held &held) {
  while (!open) {
    pollUpTo(submitted);
    // Another thread may still be waiting on the fence of one that has run.
    auto idle = std::ranges::find(all, 1, &std::shared_ptr<Batch>::use_count);
    if (idle != all.end()) {
      (*idle)->reset();
      open = *idle;
    } else if (std::ssize(all) < mostBatches) {
      open = all.emplace_back(
          std::make_shared<Batch>(device, family, receipts, all.size()));
    } else {
      waitFor(finished + 1, held);
    }
  }
}

Serial Queue::add(const Load &load, const std::function<void(Batch &)> &fill) {
  Held held(lock);
  if (lost)
    note(VK_ERROR_DEVICE_LOST, "submit work");
  if ((openLoad + load).isExcessive())
    submitOpen();
  openBatch(held);
  Serial serial = added = submitted + 1;
  fill(*open);
  openLoad = openLoad + load;
  if (openLoad.commands >= manyCommands) {
    submitOpen();
    waitFor(serial - mostUnfinishedWhenFull, held);
  } else if (openLoad.commands / fewCommands !=
                 (openLoad.commands - load.commands) / fewCommands &&
             load.commands < fewCommands && pollUpTo(submitted)) {
    submitOpen();
  }
  return serial;
}

void Queue::submitOpen() {
  if (!open)
    return;
  VkResult result = lost ? VK_ERROR_DEVICE_LOST : open->submit(queue);
  // Buffers count on these commands, so the device is of no use without them.
  if (result < 0)
    lost = true;
  check(result, "submit work");
  pending.push_back(std::move(open));
  openLoad = {};
  ++submitted;
}

void Queue::flush() {
  std::scoped_lock held(lock);
  submitOpen();
}

void Queue::retireUpTo(Serial serial) {
  for (; finished < serial && !lost; ++finished) {
    if (!pending.front()->hasRun()) {
      lost = true;
      return;
    }
    pending.pop_front();
  }
}

bool Queue::pollUpTo(Serial serial) {
  while (finished < std::min<Serial>(serial, submitted) && !lost &&
         vkGetFenceStatus(device, pending.front()->fence()) == VK_SUCCESS)
    retireUpTo(finished + 1);
  return serial <= finished;
}

bool Queue::isDone(Serial serial) {
  if (serial <= finished || serial > submitted)
    return serial <= finished;
  std::scoped_lock held(lock);
  return pollUpTo(serial);
}

void Queue::waitFor(Serial serial, Held &held) {
  constexpr const char *action = "finish the device's work";
  if (serial > submitted)
    submitOpen();
  if (serial <= finished)
    return;
  {
    std::shared_ptr<Batch> batch = pending[serial - finished - 1];
    VkFence fence = batch->fence();
    held.unlock();
    VkResult result = vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX);
    held.lock();
    note(result, action);
  }
  retireUpTo(serial);
  if (finished < serial)
    note(VK_ERROR_DEVICE_LOST, action);
}

void Queue::wait(Serial serial) {
  if (serial <= finished)
    return;
  Held held(lock);
  waitFor(serial, held);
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
