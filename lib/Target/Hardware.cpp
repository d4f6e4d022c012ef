// The sizes and rates of each family of devices (docs/devices.md). Each is that
// of a large member, since a grid that fills one costs a small one little.

#include "Target/Profile.h"

using namespace lanewise;

constexpr int64_t kibibyte = 1024, mebibyte = 1024 * kibibyte;

/// An H200. The rates and latencies are fitted to hand-written Vulkan kernels.
static Hardware nvidia() {
  return {.cores = 132,
          .subgroupsPerCore = 64,
          .registersPerThread = 255,
          .registersPerCore = 65536,
          // The chip has more, but Vulkan kernels ran at the rate of one
          // workgroup a core as soon as they took over half of this.
          .workgroupBytesPerCore = 64 * kibibyte,
          .lanesPerLoad = 32,
          .cacheBytes = 50 * mebibyte,
          .memoryRate = 31,
          .cacheRate = 56,
          .workgroupMemoryRate = 240,
          .laneRate = 460,
          .matrixRate = 4000,
          .stepLatency = 420,
          .dispatchLatency = 1900,
          .exp2TakesInfinity = true};
}

/// A Radeon RX 7900 XTX, from its data sheet.
static Hardware amd() {
  return {.cores = 48,
          .subgroupsPerCore = 64,
          .registersPerThread = 256,
          .registersPerCore = 196608,
          .workgroupBytesPerCore = 128 * kibibyte,
          .matrixOperandCopies = 2,
          .lanesPerLoad = 32,
          .cacheBytes = 96 * mebibyte,
          .memoryRate = 20,
          .cacheRate = 72,
          .workgroupMemoryRate = 600,
          .laneRate = 640,
          .matrixRate = 2400,
          .stepLatency = 420,
          .dispatchLatency = 2000,
          .exp2TakesInfinity = true};
}

/// An Arc B580, from its data sheet.
static Hardware intel() {
  return {.cores = 20,
          .subgroupsPerCore = 64,
          .registersPerThread = 128,
          .registersPerCore = 131072,
          .workgroupBytesPerCore = 128 * kibibyte,
          .cacheBytes = 18 * mebibyte,
          .memoryRate = 22,
          .cacheRate = 80,
          .workgroupMemoryRate = 340,
          .laneRate = 680,
          .matrixRate = 5400};
}

/// lavapipe, which runs one subgroup at a time on each core. It does not say
/// how many it uses. Its registers are the stack, and its workgroup memory is
/// any other memory.
static Hardware cpu() {
  return {.cores = 8,
          .subgroupsPerCore = 1,
          .registersPerThread = 1024,
          .registersPerCore = 1 << 20,
          .lanesPerLoad = 1,
          .cacheBytes = 16 * mebibyte,
          .memoryRate = 4,
          .cacheRate = 8,
          .workgroupMemoryRate = 8,
          .laneRate = 16,
          .matrixRate = 4,
          .stepLatency = 1000,
          .dispatchLatency = 20000};
}

Hardware lanewise::typicalHardware(Family family) {
  switch (family) {
  case Family::Cpu:
    return cpu();
  case Family::Nvidia:
    return nvidia();
  case Family::Amd:
    return amd();
  case Family::Intel:
    return intel();
  case Family::Other:
    break;
  }
  return {};
}
