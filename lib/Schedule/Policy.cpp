#include "Schedule/Policy.h"

#include "Schedule/Schedule.h"

namespace lanewise {

constexpr Policy forGpus = {
    .isModelled = true,
    .coalesces = true,
    .waitsForLoads = true,

    .productReuse = 128,
    .repeatsNorms = true,
    .pairsProducts = true,
    .recomputesScores = true,
    .streamsLongRows = true,

    .workgroupsPerCore = 4,
    .threads = usualThreads,
    .longestRow =
        [](const Target &target) { return 32 * usualThreads(target); },
    // Two wide loads keep memory busy. A reduction takes more, since the
    // threads' exchange is paid once a tile.
    .items = {.map = 8,
              .window = 4,
              .rows = 16,
              .columns = 16,
              .passesOverColumns = 16,
              .passes = 32},
    .loadsUnderWay = 4,
    .leastTransposeThreads = 1,
    .sharesLoadsInThread = false,

    .prefetches = true,
    .takesTurns = false,
    .spillsCheaply = false,
    .sinksLoads = true,
    .masksStagedLoops = true,
    .sparesWorkgroupMemory = true,

    .packsCarriedValues = true,
    .multipliesVectors = false,
    .reducesLanes = true,
    .hasFastPowers = true,
    .branchesAroundLoads = true,
    .hintsUnrolling = true,
};

/// Measured on lavapipe, whose compiler takes seconds for a large kernel.
constexpr Policy forCpus = {
    .isModelled = false,
    .coalesces = false,
    .waitsForLoads = false,

    .productReuse = 32,
    .repeatsNorms = false,
    .pairsProducts = false,
    .recomputesScores = false,
    .streamsLongRows = false,

    // The second only evens out their ends.
    .workgroupsPerCore = 2,
    .threads = fewestThreads,
    .longestRow = [](const Target &) -> int64_t { return 2048; },
    // It pays for each workgroup, a window's results share their loads, and the
    // prefetcher needs long runs of each row.
    .items = {.map = 16,
              .window = 32,
              .rows = 16,
              .columns = 64,
              .passesOverColumns = 16,
              .passes = 16},
    .loadsUnderWay = 1,
    .leastTransposeThreads = 64,
    .sharesLoadsInThread = true,

    .prefetches = false,
    .takesTurns = true,
    .spillsCheaply = true,
    .sinksLoads = false,
    .masksStagedLoops = false,
    .sparesWorkgroupMemory = false,

    .packsCarriedValues = false,
    .multipliesVectors = true,
    .reducesLanes = false,
    .hasFastPowers = false,
    .branchesAroundLoads = false,
    .hintsUnrolling = false,
};

const Policy &policyOf(const Target &target) {
  const Hardware &hardware = target.hardware;
  return hardware.hidesLatency() && !hardware.loadsLaneByLane() ? forGpus
                                                                : forCpus;
}

} // namespace lanewise
