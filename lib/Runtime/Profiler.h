// Each kernel's time on the device, from timestamps around its dispatches.

#ifndef LANEWISE_RUNTIME_PROFILER_H
#define LANEWISE_RUNTIME_PROFILER_H

#include "Runtime/Context.h"

#include <utility>

namespace lanewise {

class Profiler {
public:
  /// The most dispatches between two calls of `collect`.
  static constexpr int64_t capacity = 1024;

  Profiler(const Context &context, const Program &program);

  void start(VkCommandBuffer commands, int64_t kernel);
  void stop(VkCommandBuffer commands);
  /// Adds up the timestamps, once their commands have run.
  void collect();
  /// The totals since the last call.
  std::vector<KernelTime> take() { return std::exchange(totals, zeros); }

private:
  VkDevice device;
  double msPerTick;
  uint64_t tickMask;
  Owned<VkQueryPool> pool;
  /// The kernel of each pair of timestamps.
  std::vector<int64_t> timed;
  std::vector<KernelTime> zeros, totals;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_PROFILER_H
