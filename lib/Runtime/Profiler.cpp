#include "Runtime/Profiler.h"

using namespace lanewise;

constexpr VkPipelineStageFlagBits afterEarlierWork =
    VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT;

Profiler::Profiler(const Context &context, const Program &program)
    : device(context.device()),
      msPerTick(context.adapter().properties.properties.limits.timestampPeriod /
                1e6),
      tickMask(~uint64_t{0} >> (64 - context.timestampBits())) {
  VkQueryPoolCreateInfo info{LANEWISE_STYPE(QUERY_POOL_CREATE_INFO),
                             .queryType = VK_QUERY_TYPE_TIMESTAMP,
                             .queryCount = 2 * capacity};
  pool = create(device, info, vkCreateQueryPool, vkDestroyQueryPool,
                "create timestamps");
  for (const Kernel &kernel : program.kernels)
    zeros.push_back({kernel.name});
  totals = zeros;
}

void Profiler::start(VkCommandBuffer commands, int64_t kernel) {
  uint32_t query = 2 * timed.size();
  vkCmdResetQueryPool(commands, pool.get(), query, 2);
  vkCmdWriteTimestamp(commands, afterEarlierWork, pool.get(), query);
  timed.push_back(kernel);
}

void Profiler::stop(VkCommandBuffer commands) {
  vkCmdWriteTimestamp(commands, afterEarlierWork, pool.get(),
                      2 * timed.size() - 1);
}

void Profiler::collect() {
  if (timed.empty())
    return;
  std::vector<uint64_t> ticks(2 * timed.size());
  check(vkGetQueryPoolResults(
            device, pool.get(), 0, ticks.size(), std::span(ticks).size_bytes(),
            ticks.data(), sizeof(uint64_t),
            VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read timestamps");
  for (size_t i = 0; i < timed.size(); ++i) {
    uint64_t elapsed = (ticks[2 * i + 1] - ticks[2 * i]) & tickMask;
    totals[timed[i]].deviceMs += static_cast<double>(elapsed) * msPerTick;
    ++totals[timed[i]].dispatches;
  }
  timed.clear();
}
