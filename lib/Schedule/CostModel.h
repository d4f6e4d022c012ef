// How long a staged loop takes on a GPU (docs/schedules.md).
//
// In each step a workgroup keeps its core's matrix units, lanes, workgroup
// memory and path to the cache busy, side by side, and then stalls at its
// barriers. Other workgroups on the core fill that stall, as far as registers
// and workgroup memory let them be there. This is why a small footprint beats a
// deep pipeline.

#ifndef LANEWISE_SCHEDULE_COSTMODEL_H
#define LANEWISE_SCHEDULE_COSTMODEL_H

#include "lanewise/Target.h"

#include <limits>
#include <tuple>

namespace lanewise {

struct KernelCost {
  int64_t workgroups = 1, threads = 1;
  /// What one thread and one workgroup take.
  int64_t registers = 0, workgroupBytes = 0;
  int64_t steps = 1;

  /// What a workgroup does in a step. A lane's instruction counts as two
  /// operations.
  double matrixOperations = 0, laneOperations = 0;
  double workgroupTraffic = 0, cacheTraffic = 0;
  /// Operations of lanes that the products wait for, as for a softmax between
  /// them.
  double serialOperations = 0;
  /// The pairs of barriers.
  double stalls = 1;

  /// The bytes that a workgroup stores at its end.
  double resultBytes = 0;
  /// The distinct bytes that the whole kernel reads and writes.
  double memoryBytes = 0;
  /// Among how many workgroups each sum is split, for a second kernel to add
  /// up.
  int64_t split = 1;
};

/// How many workgroups fit on a core at once, which is the occupancy.
int64_t residentWorkgroups(int64_t threads, int64_t registers,
                           int64_t workgroupBytes, const Target &target);

double estimateNanoseconds(const KernelCost &cost, const Target &target);

/// Work that fills the device, or with negative amounts, work that is spared.
/// It is what fusion weighs, before any kernel has a schedule.
struct Effort {
  double dispatches = 0;
  /// Those that come from memory, and those that a cache serves again.
  double bytes = 0, cachedBytes = 0;
  /// Of single lanes.
  double instructions = 0, matrixOperations = 0;

  Effort &operator+=(const Effort &other);
  double nanoseconds(const Target &target) const;
};

/// Keeps the cheapest of the choices that it is offered, and the first of
/// equals.
template <typename Choice>
struct Cheapest {
  void offer(const Choice &choice, double nanoseconds) {
    if (nanoseconds < time)
      std::tie(best, time) = std::pair(choice, nanoseconds);
  }

  Choice best{};
  double time = std::numeric_limits<double>::infinity();
};

/// The powers of two from `least`, or its multiples by them, up to `most`.
/// Never empty.
std::vector<int64_t> doublings(int64_t least, int64_t most);

} // namespace lanewise

#endif // LANEWISE_SCHEDULE_COSTMODEL_H
