// Tiles and threads for flash attention: one loop over the keys, with two
// products and a softmax in each step.

#ifndef LANEWISE_SCHEDULE_ATTENTIONSCHEDULE_H
#define LANEWISE_SCHEDULE_ATTENTIONSCHEDULE_H

#include "Schedule/ProductSchedule.h"

namespace lanewise {

struct Attention {
  /// Weights times values: queries, the width of a value, and keys.
  Product product;
  /// The length of the sum that makes a score.
  Extent depth;
  /// Whether no loop runs over queries that share their keys.
  bool hasOneQuery = false;
  /// Whether a causal or window mask bounds the keys of each query.
  bool masksKeys = false;
  /// How many such sums a step takes. A gradient may need two.
  int64_t scoreProducts = 1;
};

struct AttentionSchedule : ProductSchedule {
  /// How much of that sum one step takes.
  int64_t depth;
};

AttentionSchedule scheduleAttention(const Attention &attention,
                                    const Target &target,
                                    const ScheduleOverrides &user);
KernelCost costOf(const Attention &attention, const AttentionSchedule &schedule,
                  const Target &target);

/// The schedules near `chosen`, for the tuner.
llvm::SmallVector<ScheduleOverrides, 0>
attentionCandidates(const AttentionSchedule &chosen, const Target &target);

} // namespace lanewise

#endif // LANEWISE_SCHEDULE_ATTENTIONSCHEDULE_H
