#include "Runtime/Memory.h"
#include "lanewise/Error.h"

using namespace lanewise;

struct Event::State {
  std::shared_ptr<Memory> memory;
  /// Null if the device has no timestamps.
  Owned<VkQueryPool> timestamp;
  Serial serial = 0;

  Queue &queue() const { return memory->context->queue(); }
  ~State() { queue().waitQuietly(serial); }
};

Event::Event(const Device &device)
    : state(std::make_shared<State>(device.memory)) {
  refuseAfterFork();
  const Context &context = *state->memory->context;
  if (context.timestampBits() > 0) {
    VkQueryPoolCreateInfo info{LANEWISE_STYPE(QUERY_POOL_CREATE_INFO),
                               .queryType = VK_QUERY_TYPE_TIMESTAMP,
                               .queryCount = 1};
    state->timestamp = create(context.device(), info, vkCreateQueryPool,
                              vkDestroyQueryPool, "create a timestamp");
  }
  state->serial = state->queue().add({.commands = 1}, [&](Batch &batch) {
    if (VkQueryPool pool = state->timestamp.get()) {
      vkCmdResetQueryPool(batch.commands(), pool, 0, 1);
      vkCmdWriteTimestamp(batch.commands(),
                          VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 0);
    }
  });
  state->queue().flush();
}

bool Event::hasPassed() const {
  refuseAfterFork();
  return state->queue().isDone(state->serial);
}

void Event::wait() const {
  refuseAfterFork();
  state->queue().wait(state->serial);
}

double Event::millisecondsSince(const Event &earlier) const {
  const Context &context = *state->memory->context;
  if (!state->timestamp || earlier.state->memory != state->memory)
    throw Error("events can be timed only on one device that has timestamps");
  auto ticksOf = [&](const Event &event) {
    event.wait();
    uint64_t ticks = 0;
    check(vkGetQueryPoolResults(context.device(), event.state->timestamp.get(),
                                0, 1, sizeof(ticks), &ticks, sizeof(ticks),
                                VK_QUERY_RESULT_64_BIT),
          "read a timestamp");
    return ticks;
  };
  return context.millisecondsBetween(ticksOf(earlier), ticksOf(*this));
}
