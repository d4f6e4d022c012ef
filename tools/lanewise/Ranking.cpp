#include "Ranking.h"
#include "Schedule/Policy.h"

#include "Schedule/CostModel.h"
#include "lanewise/Error.h"

#include <algorithm>
#include <cmath>

using namespace lanewise;

namespace {

constexpr double nanosecondsPerMs = 1e6;
/// The meter's units of buffers and of workgroup memory.
constexpr double sectorBytes = 32, bankPassBytes = 128;
/// The driver alone knows a kernel's registers. This many leave a GPU half
/// full, as most kernels do.
constexpr int64_t assumedRegisters = 64;
/// An array this small, such as a bias, stays in each core's own cache.
constexpr double firstLevelBytes = 16 << 10;
/// Waste is named as the cause once it is this share of a unit's work.
constexpr double notableWaste = 1.0 / 3;

double real(int64_t count) { return static_cast<double>(count); }

struct Part {
  double nanoseconds;
  const char *name;
};

Part largest(std::initializer_list<Part> parts) {
  return std::ranges::max(parts, {}, &Part::nanoseconds);
}

/// One dispatch, with the meter's counts in the cost model's terms.
class MeteredWork {
public:
  MeteredWork(const Kernel &kernel, const KernelReport &report,
              const cpu::Reading &reading, int64_t workgroups,
              const Target &target);

  double nanoseconds() const;
  const char *bottleneck() const;
  /// The least time that its arithmetic and its bytes allow.
  Part roof() const;
  double flops() const {
    return real(cost.workgroups) *
           (counts.laneFlops + 2 * counts.matrixMultiplyAdds);
  }
  double bytes() const { return cost.memoryBytes; }

private:
  /// The time for `amount` in each step of each workgroup, on all cores.
  double busy(double amount, int64_t rate) const {
    return amount * real(cost.steps) * real(cost.workgroups) /
           real(rate * hardware.cores);
  }
  Part busiestUnit() const;
  /// The share of the cores that have a workgroup.
  double coresInUse() const {
    return std::min(real(cost.workgroups) / real(hardware.cores), 1.0);
  }

  const Target &target;
  const Hardware &hardware;
  /// Of a whole workgroup.
  cpu::Counts counts;
  KernelCost cost;
};

MeteredWork::MeteredWork(const Kernel &kernel, const KernelReport &report,
                         const cpu::Reading &reading, int64_t workgroups,
                         const Target &target)
    : target(target), hardware(target.hardware), counts(reading.rest) {
  counts.add(reading.step, real(reading.steps));
  auto [x, y, z] = kernel.workgroupSize;
  int64_t steps = std::max<int64_t>(reading.steps, 1);
  // A CPU loads what it asks for, and a GPU whole sectors.
  double sectors =
      !policyOf(target).coalesces ? counts.sectorsUsed : counts.sectorsFetched;
  cost = {.workgroups = workgroups,
          .threads = x * y * z,
          .registers = std::min(assumedRegisters,
                                hardware.registersPerCore / (x * y * z)),
          .workgroupBytes = kernel.workgroupBytes,
          .steps = steps,
          .matrixOperations = 2 * counts.matrixMultiplyAdds / real(steps),
          .laneOperations =
              2 * counts.instructions * real(reading.lanes) / real(steps),
          .workgroupTraffic = bankPassBytes * counts.bankPasses / real(steps),
          .cacheTraffic = sectorBytes * sectors / real(steps),
          .stalls = counts.barriers / 2 / real(steps)};
  for (size_t i = 0; i < reading.askedBytes.size(); ++i) {
    // Temporaries share buffers, so an array may be far smaller than its own.
    bool isStatic = i < report.arrayBytes.size() && report.arrayBytes[i] >= 0;
    double held =
        isStatic ? real(report.arrayBytes[i]) : reading.bufferBytes[i];
    double asked = reading.askedBytes[i];
    cost.memoryBytes +=
        std::min(asked, held / real(reading.workgroups)) * real(workgroups);
    if (held <= firstLevelBytes)
      cost.cacheTraffic =
          std::max(cost.cacheTraffic - asked / real(steps), 0.0);
  }
}

Part MeteredWork::busiestUnit() const {
  bool conflicts = counts.bankConflicts > notableWaste * counts.bankPasses;
  bool scatters =
      policyOf(target).coalesces &&
      counts.sectorsUsed < (1 - notableWaste) * counts.sectorsFetched;
  return largest(
      {{cost.memoryBytes / peaksOf(target).memory, "memory bandwidth"},
       {busy(cost.matrixOperations, hardware.matrixRate), "tensor cores"},
       {busy(cost.laneOperations, hardware.laneRate), "instruction issue"},
       {busy(cost.workgroupTraffic, hardware.workgroupMemoryRate),
        conflicts ? "bank conflicts" : "shared memory bandwidth"},
       {busy(cost.cacheTraffic, hardware.cacheRate),
        scatters ? "uncoalesced accesses" : "cache bandwidth"}});
}

double MeteredWork::nanoseconds() const {
  // The cost model is of GPUs: a CPU has no waves and no stalls to hide.
  return real(hardware.dispatchLatency) +
         (policyOf(target).isModelled
              ? estimateNanoseconds(cost, target)
              : busiestUnit().nanoseconds / coresInUse());
}

const char *MeteredWork::bottleneck() const {
  Part unit = busiestUnit();
  double launch = real(hardware.dispatchLatency);
  double idleCores = unit.nanoseconds / coresInUse() - unit.nanoseconds;
  double waiting = nanoseconds() - launch - unit.nanoseconds - idleCores;
  return largest({unit,
                  {launch, "dispatch latency"},
                  {idleCores + (coresInUse() < 1 ? waiting : 0),
                   "too few workgroups"},
                  {waiting, counts.barriers > 0 ? "stalls at barriers"
                                                : "memory latency"}})
      .name;
}

Part MeteredWork::roof() const {
  Peaks peaks = peaksOf(target);
  return largest(
      {{cost.memoryBytes / peaks.memory, "memory bandwidth"},
       {busy(cost.matrixOperations, hardware.matrixRate), "tensor core FLOP/s"},
       {real(cost.workgroups) * counts.laneFlops / peaks.lanes,
        "lane FLOP/s"}});
}

void sortAndSum(Ranking &ranking) {
  std::erase_if(ranking.kernels, [](const RankedKernel &kernel) {
    return kernel.dispatches == 0;
  });
  std::ranges::sort(ranking.kernels, std::greater(), &RankedKernel::ms);
  ranking.totalMs = 0;
  for (const RankedKernel &kernel : ranking.kernels)
    ranking.totalMs += kernel.ms;
}

} // namespace

std::string lanewise::describeLayers(const std::vector<std::string> &layers) {
  auto first = std::ranges::find_if_not(layers, &std::string::empty);
  if (first == layers.end())
    return {};
  std::set<std::string> all(first, layers.end());
  all.erase("");
  if (all.size() == 1)
    return *first;
  return *first + " and " + std::to_string(all.size() - 1) +
         (all.size() == 2 ? " other" : " others");
}

Peaks lanewise::peaksOf(const Target &target) {
  const Hardware &hardware = target.hardware;
  return {real(hardware.cores * hardware.memoryRate),
          real(hardware.cores * hardware.laneRate),
          target.matrices.empty() ? 0
                                  : real(hardware.cores * hardware.matrixRate)};
}

Ranking lanewise::estimate(const Explanation &explanation,
                           const cpu::Metering &metering,
                           const Target &target) {
  Ranking ranking;
  ranking.kernels.resize(explanation.kernels.size());
  for (auto [position, workgroups] : metering.dispatches) {
    auto index = static_cast<size_t>(position);
    const KernelReport &report = explanation.kernels[index];
    const std::optional<cpu::Reading> &reading = metering.readings[index];
    if (!reading)
      continue;
    MeteredWork work(explanation.program.kernels[index], report, *reading,
                     workgroups, target);
    RankedKernel &kernel = ranking.kernels[index];
    // Unless a loop or a branch intervenes, each launch is one dispatch.
    const std::string &layer = reading->dispatches == report.launches
                                   ? report.layers[kernel.dispatches]
                                   : report.place.layer;
    double ms = work.nanoseconds() / nanosecondsPerMs;
    ranking.timeline.push_back({index, ms, layer});
    if (kernel.dispatches++ == 0) {
      kernel.index = index;
      kernel.limit = work.roof().name;
      kernel.heldBackBy = work.bottleneck();
    }
    double leastMs = kernel.shareOfLimit * kernel.ms +
                     work.roof().nanoseconds / nanosecondsPerMs;
    kernel.ms += ms;
    kernel.shareOfLimit = leastMs / kernel.ms;
    kernel.flops += work.flops();
    kernel.bytes += work.bytes();
  }
  sortAndSum(ranking);
  return ranking;
}

void lanewise::adoptTimes(Ranking &ranking, const Timings &timings) {
  if (timings.kernels.empty() && !ranking.kernels.empty())
    throw Error("this device has no timestamps, so it cannot time each kernel; "
                "leave out --measure, or time the whole call with `bench`");
  std::vector<RankedKernel> kernels(timings.kernels.size());
  for (RankedKernel &kernel : ranking.kernels)
    kernels[kernel.index] = std::move(kernel);
  // A kernel's dispatches share its time as their estimates do.
  for (TimedDispatch &dispatch : ranking.timeline)
    dispatch.ms *=
        timings.kernels[dispatch.kernel].deviceMs / kernels[dispatch.kernel].ms;
  for (size_t i = 0; i < kernels.size(); ++i) {
    RankedKernel &kernel = kernels[i];
    const KernelTime &time = timings.kernels[i];
    // The data may take a loop through more steps than the meter's zeros did.
    double repeats =
        real(time.dispatches) / real(std::max<int64_t>(kernel.dispatches, 1));
    kernel.flops *= repeats;
    kernel.bytes *= repeats;
    kernel.shareOfLimit *=
        time.deviceMs > 0 ? repeats * kernel.ms / time.deviceMs : 0;
    kernel.index = i;
    kernel.dispatches = time.dispatches;
    kernel.ms = time.deviceMs;
  }
  ranking.kernels = std::move(kernels);
  ranking.isMeasured = true;
  sortAndSum(ranking);
}
