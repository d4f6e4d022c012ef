#include "Schedule/CostModel.h"

#include "Schedule/Schedule.h"

#include <cmath>

namespace lanewise {
namespace {

/// Registers are handed out in blocks of this many.
constexpr int64_t registerBlock = 8;
/// A step cannot be shorter than the load that it prefetches, which takes this
/// many times the stall.
constexpr double loadLatency = 1.5;
/// A workgroup's first load and last store take this many stalls.
constexpr double startAndEnd = 3;
/// Kernels that spill have run at half the rate or less.
constexpr double spillPenalty = 2;
/// A split has to win clearly, since it also takes memory and a launch on the
/// host.
constexpr double splitMargin = 1.15;

/// The time for work on several units at once: that of the slowest, and
/// somewhat more the closer the others come to it.
double overlapped(std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times)
    sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

double per(double amount, int64_t rate) {
  return amount / static_cast<double>(rate);
}

} // namespace

int64_t residentWorkgroups(int64_t threads, int64_t registers,
                           int64_t workgroupBytes, const Target &target) {
  const Hardware &hardware = target.hardware;
  auto perThread = static_cast<int64_t>(llvm::alignTo(
      std::clamp<int64_t>(registers, 1, hardware.registersPerThread),
      registerBlock));
  return std::max<int64_t>(
      std::min({hardware.registersPerCore / (perThread * threads),
                hardware.workgroupBytesPerCore /
                    std::max<int64_t>(workgroupBytes, 1),
                hardware.subgroupsPerCore /
                    llvm::divideCeilSigned(threads, fewestThreads(target))}),
      1);
}

double estimateNanoseconds(const KernelCost &cost, const Target &target) {
  const Hardware &hardware = target.hardware;
  // A core has four quarters, and each subgroup computes on one.
  constexpr int64_t quarters = 4;
  int64_t subgroups =
      llvm::divideCeilSigned(cost.threads, fewestThreads(target));
  auto stall = static_cast<double>(hardware.stepLatency);
  auto wave = [&](int64_t workgroups) {
    auto together = static_cast<double>(workgroups);
    double idle = std::max(per(quarters, workgroups * subgroups), 1.0);
    // Lanes wait for their own loads unless other subgroups fill in.
    double waiting = idle + per(quarters, workgroups * subgroups) / 2;
    double busy =
        overlapped({idle * per(cost.matrixOperations, hardware.matrixRate),
                    waiting * per(cost.laneOperations, hardware.laneRate),
                    per(cost.workgroupTraffic, hardware.workgroupMemoryRate),
                    per(cost.cacheTraffic, hardware.cacheRate)}) +
        idle * per(cost.serialOperations, hardware.laneRate);
    double step = std::max(together * busy + cost.stalls * stall / together,
                           loadLatency * stall);
    return static_cast<double>(cost.steps) * step +
           startAndEnd * stall / together +
           together * per(cost.resultBytes, hardware.cacheRate);
  };
  int64_t onCore = llvm::divideCeilSigned(cost.workgroups, hardware.cores);
  int64_t resident = residentWorkgroups(cost.threads, cost.registers,
                                        cost.workgroupBytes, target);
  int64_t fullWaves = onCore / resident, rest = onCore % resident;
  double compute =
      static_cast<double>(fullWaves) * wave(resident) + (rest ? wave(rest) : 0);
  if (int64_t most = std::min(hardware.registersPerThread,
                              hardware.registersPerCore / cost.threads);
      cost.registers > most)
    compute *= spillPenalty * per(static_cast<double>(cost.registers), most);

  // Memory reaches its rate only with many workgroups' loads under way.
  double filled = std::min(
      per(static_cast<double>(cost.workgroups), enoughWorkgroups(target)), 1.0);
  double memory =
      per(cost.memoryBytes, hardware.memoryRate * hardware.cores) / filled;
  double time = overlapped({compute, memory});
  if (cost.split == 1)
    return time;
  double partials = cost.resultBytes * static_cast<double>(cost.workgroups);
  return splitMargin * time + static_cast<double>(hardware.dispatchLatency) +
         per(partials, hardware.cacheRate * hardware.cores);
}

Effort &Effort::operator+=(const Effort &other) {
  dispatches += other.dispatches;
  bytes += other.bytes;
  cachedBytes += other.cachedBytes;
  instructions += other.instructions;
  matrixOperations += other.matrixOperations;
  return *this;
}

double Effort::nanoseconds(const Target &target) const {
  const Hardware &hardware = target.hardware;
  double onOneCore = per(bytes, hardware.memoryRate) +
                     per(cachedBytes, hardware.cacheRate) +
                     per(2 * instructions, hardware.laneRate) +
                     per(matrixOperations, hardware.matrixRate);
  return dispatches * static_cast<double>(hardware.dispatchLatency) +
         per(onOneCore, hardware.cores);
}

std::vector<int64_t> doublings(int64_t least, int64_t most) {
  std::vector<int64_t> sizes = {least};
  while (2 * sizes.back() <= most)
    sizes.push_back(2 * sizes.back());
  return sizes;
}

} // namespace lanewise
