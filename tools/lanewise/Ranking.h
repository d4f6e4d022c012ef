// Where a program's time goes, and why (docs/meter.md#estimated-time).

#ifndef LANEWISE_TOOL_RANKING_H
#define LANEWISE_TOOL_RANKING_H

#include "Simulator/Meter.h"
#include "lanewise/Explain.h"
#include "lanewise/Runtime.h"

namespace lanewise {

/// The roofs of a roofline plot, in GB/s and GFLOP/s.
struct Peaks {
  double memory = 0, lanes = 0;
  /// 0 without cooperative matrices.
  double matrices = 0;
};

Peaks peaksOf(const Target &target);

/// All dispatches of one kernel in one call.
struct RankedKernel {
  /// Its position in the program.
  size_t index = 0;
  int64_t dispatches = 0;
  double ms = 0;
  double flops = 0, bytes = 0;
  /// The roof above it, and how near it comes. Like `heldBackBy`, it is empty
  /// for a kernel that ran but that the meter did not reach.
  std::string limit;
  double shareOfLimit = 0;
  /// The largest part of its estimate.
  std::string heldBackBy;
};

/// The first of the layers that share a kernel, and how many others do.
std::string describeLayers(const std::vector<std::string> &layers);

struct TimedDispatch {
  size_t kernel = 0;
  double ms = 0;
  std::string layer;
};

struct Ranking {
  bool isMeasured = false;
  double totalMs = 0;
  /// Those that the call runs, the slowest first.
  std::vector<RankedKernel> kernels;
  std::vector<TimedDispatch> timeline;
};

Ranking estimate(const Explanation &explanation, const cpu::Metering &metering,
                 const Target &target);

/// Replaces the estimated times. Throws if the device gave no kernel's.
void adoptTimes(Ranking &ranking, const Timings &timings);

} // namespace lanewise

#endif // LANEWISE_TOOL_RANKING_H
