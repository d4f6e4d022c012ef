// Each kernel's time on the device, from timestamps around its dispatches.

#ifndef LANEWISE_RUNTIME_PROFILER_H
#define LANEWISE_RUNTIME_PROFILER_H

#include "Runtime/Context.h"

#include <deque>
#include <utility>

namespace lanewise {

class Profiler {
public:
  /// The most dispatches between two calls of `collect`.
  static constexpr int64_t capacity = 1024;

  explicit Profiler(const Context &context);

  /// Names the next dispatch that has no name yet.
  void name(const DispatchStep &step) { steps.push_back(&step); }
  void start(VkCommandBuffer commands);
  void stop(VkCommandBuffer commands);
  /// Reads the timestamps, once their commands have run.
  void collect();
  /// Those since the last call.
  std::vector<DispatchTime> take() { return std::exchange(times, {}); }

private:
  const Context &context;
  Owned<VkQueryPool> pool;
  std::deque<const DispatchStep *> steps;
  uint32_t timestamps = 0;
  std::vector<DispatchTime> times;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_PROFILER_H
