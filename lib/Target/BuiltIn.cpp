// The built-in profiles. Each holds what all current devices of its family
// offer, so a program compiled for it runs on any of them.

#include "Target/Profile.h"

using namespace lanewise;
using enum Feature;

constexpr int64_t kibibyte = 1024;

static void addHalfMatrices(Target &target, int64_t m, int64_t n, int64_t k) {
  target.features.insert(CooperativeMatrix);
  target.matrices.push_back({m, n, k, "f16", "f16"});
  target.matrices.push_back({m, n, k, "f16", "f32"});
}

static void addByteMatrices(Target &target, int64_t m, int64_t n, int64_t k) {
  target.matrices.push_back({m, n, k, "i8", "i32"});
  target.matrices.push_back({m, n, k, "ui8", "i32"});
}

static Target mobile(const char *name, int64_t subgroupSize, int64_t threads) {
  return {.name = name,
          .subgroupSize = subgroupSize,
          .maxThreads = threads,
          .maxWorkgroupSize = {threads, threads, 64},
          .workgroupBytes = 32 * kibibyte,
          .maxBuffers = 24,
          .features = {Float16, Int8, Storage16, PreserveFloat16,
                       PreserveFloat32, Subgroups}};
}

static Target desktop(const char *name, int64_t subgroupSize, Family family) {
  Target target = mobile(name, subgroupSize, 1024);
  target.maxBuffers = 64;
  target.maxBufferBytes = largestBuffer;
  target.features.insert({Float64, Int64, Int64Atomics, Storage8,
                          PreserveFloat64, SubgroupArithmetic,
                          IntegerDotProduct, RoundFloat16, BufferAddresses});
  target.maxAllocationBytes = int64_t{1} << 31;
  target.hardware = typicalHardware(family);
  return target;
}

/// Version 26 with its usual 256-bit vectors.
static Target lavapipe() {
  Target target = desktop("lavapipe", 8, Family::Cpu);
  target.features.erase(IntegerDotProduct);
  target.features.insert(CooperativeMatrix2);
  target.maxBuffers = 32;
  target.maxBufferBytes = Target().maxBufferBytes;
  target.maxWorkgroupSize = {1024, 1024, 1024};
  target.quirks = {Quirk::SlowMatrices, Quirk::BrokenRounding,
                   Quirk::SlowCompiler, Quirk::SlowMultiplyAdds,
                   Quirk::BrokenZeroDivision};
  addHalfMatrices(target, 8, 8, 8);
  addByteMatrices(target, 8, 8, 8);
  return target;
}

static Target nvidia() {
  Target target = desktop("nvidia", 32, Family::Nvidia);
  target.workgroupBytes = 48 * kibibyte;
  target.pushConstantBytes = 256;
  addHalfMatrices(target, 16, 16, 16);
  addHalfMatrices(target, 16, 8, 16);
  addHalfMatrices(target, 16, 8, 8);
  addByteMatrices(target, 16, 16, 32);
  return target;
}

/// Ampere and later, on a driver from 2025 on.
static Target ampere() {
  Target target = nvidia();
  target.name = "nvidia-ampere";
  target.features.insert({BFloat16Matrices, CooperativeMatrix2});
  target.matrices.push_back({16, 16, 16, "bf16", "f32"});
  return target;
}

static Target rdna3() {
  Target target = desktop("amd-rdna3", 32, Family::Amd);
  addHalfMatrices(target, 16, 16, 16);
  addByteMatrices(target, 16, 16, 16);
  return target;
}

static Target xe2() {
  Target target = desktop("intel-xe2", 16, Family::Intel);
  // Mesa's driver has them for buffers, but not for workgroup memory.
  target.features.erase(Int64Atomics);
  addHalfMatrices(target, 8, 16, 16);
  return target;
}

static Target mali() {
  Target target = mobile("mali", 16, 512);
  target.features.insert(Storage8);
  return target;
}

/// MoltenVK reports subgroups of 4 to 32, and lets no kernel choose.
static Target apple() {
  Target target = mobile("apple", 1, 1024);
  target.features.erase(Subgroups);
  target.features.insert({Int64, Storage8});
  return target;
}

std::vector<Target> lanewise::builtInTargets() {
  return {Target(),
          lavapipe(),
          nvidia(),
          ampere(),
          desktop("amd-rdna2", 32, Family::Amd),
          rdna3(),
          xe2(),
          mali(),
          mobile("adreno", 64, 1024),
          apple()};
}
