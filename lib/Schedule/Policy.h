// Every decision in which a GPU and a CPU differ, by name. A pass asks for the
// decision, and never for the kind of device.

#ifndef LANEWISE_SCHEDULE_POLICY_H
#define LANEWISE_SCHEDULE_POLICY_H

#include "lanewise/Target.h"

namespace lanewise {

struct Policy {
  /// Whether the cost model describes the device. If not, products and
  /// attention get tiles that were found by measuring.
  bool isModelled;
  /// Whether one access serves neighbouring lanes at once. If not, an address
  /// that all lanes share is far cheaper than any other.
  bool coalesces;
  /// Whether a thread waits for each load, so that only many threads, and many
  /// loads under way in each, keep memory busy.
  bool waitsForLoads;

  // Fusion.

  /// How many results of a product share what its tile computes of a factor.
  int64_t productReuse;
  /// Whether each workgroup of a matrix-vector product may repeat a norm.
  bool repeatsNorms;
  /// Whether two products of one factor may share a kernel.
  bool pairsProducts;
  /// Whether scores are computed again to save time, and not only memory.
  bool recomputesScores;
  /// Whether the passes over a long row become one.
  bool streamsLongRows;

  // Tiles.

  int64_t workgroupsPerCore;
  /// The threads of a workgroup that memory bounds.
  int64_t (*threads)(const Target &);
  /// The longest row that a workgroup keeps in registers between its passes.
  int64_t (*longestRow)(const Target &);
  /// The elements of a tile for each thread, by the kind of work.
  struct {
    int64_t map, window, rows, columns, passesOverColumns, passes;
  } items;
  /// The 128-bit loads of a row that a thread has under way.
  int64_t loadsUnderWay;
  int64_t leastTransposeThreads;
  /// Whether a thread takes neighbouring windows and rows, to share their
  /// loads.
  bool sharesLoadsInThread;

  // Distribution.

  bool prefetches;
  /// Whether a workgroup's subgroups take turns on one core.
  bool takesTurns;
  /// Whether what registers cannot hold costs little.
  bool spillsCheaply;
  /// Whether loads move down to their first use, to spare registers.
  bool sinksLoads;
  /// Whether a staged loop keeps its masks, instead of having copies without.
  bool masksStagedLoops;
  /// Whether less workgroup memory lets more workgroups run.
  bool sparesWorkgroupMemory;

  // Instructions.

  /// Whether loops carry narrow elements packed in words.
  bool packsCarriedValues;
  /// Whether a thread's multiply-adds take native vectors.
  bool multipliesVectors;
  /// Whether a subgroup's own reductions beat shuffles.
  bool reducesLanes;
  /// Whether `exp2` is one instruction.
  bool hasFastPowers;
  /// Whether a masked 128-bit load stands under a branch.
  bool branchesAroundLoads;
  /// Whether the driver is told which loops to unroll.
  bool hintsUnrolling;
};

const Policy &policyOf(const Target &target);

} // namespace lanewise

#endif // LANEWISE_SCHEDULE_POLICY_H
