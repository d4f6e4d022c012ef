// Gives workgroups their memory and ids, and runs their subgroups from barrier
// to barrier.

#ifndef LANEWISE_SIMULATOR_DISPATCH_H
#define LANEWISE_SIMULATOR_DISPATCH_H

#include "Simulator/Subgroup.h"

namespace lanewise::cpu {

using Grid = std::array<int64_t, 3>;

constexpr auto garbageByte = static_cast<uint8_t>(garbage);

struct Launch {
  Grid grid;
  /// One for each binding.
  std::span<const Memory> buffers;
  std::span<const uint32_t> pushConstants;
};

/// Runs those from `group.number` up to `end`.
void runWorkgroups(Workgroup &group, const Launch &launch, int64_t end);

} // namespace lanewise::cpu

#endif // LANEWISE_SIMULATOR_DISPATCH_H
