#include "Runtime/Profiler.h"

using namespace lanewise;

constexpr VkPipelineStageFlagBits afterEarlierWork =
    VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT;

Profiler::Profiler(const Context &context) : context(context) {
  VkQueryPoolCreateInfo info{LANEWISE_STYPE(QUERY_POOL_CREATE_INFO),
                             .queryType = VK_QUERY_TYPE_TIMESTAMP,
                             .queryCount = 2 * capacity};
  pool = create(context.device(), info, vkCreateQueryPool, vkDestroyQueryPool,
                "create timestamps");
}

void Profiler::start(VkCommandBuffer commands) {
  vkCmdResetQueryPool(commands, pool.get(), timestamps, 2);
  vkCmdWriteTimestamp(commands, afterEarlierWork, pool.get(), timestamps++);
}

void Profiler::stop(VkCommandBuffer commands) {
  vkCmdWriteTimestamp(commands, afterEarlierWork, pool.get(), timestamps++);
}

void Profiler::collect() {
  std::vector<uint64_t> ticks(std::exchange(timestamps, 0));
  if (ticks.empty())
    return;
  check(vkGetQueryPoolResults(
            context.device(), pool.get(), 0, ticks.size(),
            std::span(ticks).size_bytes(), ticks.data(), sizeof(uint64_t),
            VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read timestamps");
  for (size_t i = 0; i < ticks.size(); i += 2, steps.pop_front())
    times.push_back(
        {steps.front(), context.millisecondsBetween(ticks[i], ticks[i + 1])});
}
