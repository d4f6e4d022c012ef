// What one submission is made of. All of it serves again once that has run.

#ifndef LANEWISE_RUNTIME_BATCH_H
#define LANEWISE_RUNTIME_BATCH_H

#include "Runtime/Block.h"

#include <map>

namespace lanewise {

/// Orders all earlier compute and transfer work before all later. A full one
/// also orders it before the host's reads.
void recordBarrier(VkCommandBuffer into, bool isFull);

class CommandPool {
public:
  CommandPool(VkDevice device, uint32_t queueFamily);

  /// A command buffer that is ready to be recorded.
  VkCommandBuffer begin(VkCommandBufferUsageFlags usage);
  /// None of its command buffers may still be running.
  void reset();

private:
  VkDevice device;
  Owned<VkCommandPool> pool;
  std::vector<VkCommandBuffer> buffers;
  size_t used = 0;
};

/// So many storage buffers, and perhaps a uniform one after them.
struct Bindings {
  size_t buffers = 0;
  bool hasUniform = false;

  Owned<VkDescriptorSetLayout> createLayout(VkDevice device) const;
  auto operator<=>(const Bindings &) const = default;
};

/// Descriptor sets that all become free at once. They are then written anew,
/// since lavapipe maps memory for each that is allocated.
class SetPool {
public:
  explicit SetPool(VkDevice device) : device(device) {}

  VkDescriptorSet take(Bindings bindings);
  void reset();

private:
  struct Pool {
    Owned<VkDescriptorPool> handle;
    size_t sets, buffers, usedSets = 0, usedBuffers = 0;
  };
  struct Stock {
    Owned<VkDescriptorSetLayout> layout;
    std::vector<VkDescriptorSet> sets;
    size_t used = 0;
  };

  VkDescriptorSet allocate(VkDescriptorSetLayout layout, size_t buffers);

  VkDevice device;
  std::map<Bindings, Stock> stocks;
  std::vector<Pool> pools;
};

/// A wait may succeed on a device that was lost, and RADV's does. So the last
/// command of a batch writes a receipt: a word that the host has cleared.
class Batch {
public:
  /// Its receipt is word `number` of `receipts`.
  Batch(VkDevice device, uint32_t queueFamily, const Block &receipts,
        int64_t number);

  /// Where to record its next commands.
  VkCommandBuffer commands();
  /// Adds commands that are recorded already.
  void add(VkCommandBuffer recorded);

  VkResult submit(VkQueue queue);
  VkFence fence() const { return signal.get(); }
  /// For when its fence has signalled.
  bool hasRun() const { return *receipt != 0; }
  void reset();

  SetPool sets;

private:
  void endRecording();

  VkDevice device;
  Owned<VkFence> signal;
  CommandPool pool, lasting;
  std::vector<VkCommandBuffer> buffers;
  VkCommandBuffer recording = VK_NULL_HANDLE, signsReceipt;
  volatile uint32_t *receipt;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_BATCH_H
