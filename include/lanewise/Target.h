// A device as data: limits, features, sizes, rates and named quirks. Passes
// read this record and never ask for a vendor's name. Free of LLVM and Vulkan.

#ifndef LANEWISE_TARGET_H
#define LANEWISE_TARGET_H

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace lanewise {

/// An optional Vulkan feature that a kernel may need.
enum class Feature : uint8_t {
  Float16,
  Float64,
  Int8,
  Int64,
  Int64Atomics,
  Storage8,
  Storage16,
  /// `SignedZeroInfNanPreserve`, for each float width.
  PreserveFloat16,
  PreserveFloat32,
  PreserveFloat64,
  /// Ids, shuffles and ballots, in full subgroups of `subgroupSize`.
  Subgroups,
  /// `VK_KHR_cooperative_matrix` with the Vulkan memory model.
  CooperativeMatrix,
  /// `bf16` as an element of cooperative matrices.
  BFloat16Matrices,
  /// The reductions, conversions and per-element functions of
  /// `VK_NV_cooperative_matrix2`, at subgroup scope.
  CooperativeMatrix2,
  /// Reductions over a subgroup, and over clusters of its lanes.
  SubgroupArithmetic,
  /// Dot products of four packed 8-bit integers, in hardware.
  IntegerDotProduct,
  /// `RoundingModeRTE` for `f16`: conversions round to nearest even.
  RoundFloat16,
  /// `VK_KHR_buffer_device_address`.
  BufferAddresses,
};

/// One fault of a driver, with one workaround.
enum class Quirk : uint8_t {
  /// Cooperative matrices work, but are slower than plain multiply-adds.
  SlowMatrices,
  /// The driver offers cooperative matrices that do not work, so none is
  /// listed.
  BrokenMatrices,
  /// Every loop ends silently once an invocation has run 65,535 iterations.
  LoopLimit,
  /// Rounding to a whole number is wrong where a subgroup's values are wider
  /// than the CPU's vectors.
  BrokenRounding,
  /// The driver takes seconds to compile a long kernel, so short work gets
  /// small tiles.
  SlowCompiler,
  /// The driver reorders a chain of multiply-adds so that every sum passes
  /// through memory, but leaves a multiply and an add where they are.
  SlowMultiplyAdds,
  /// The driver crashes on some 64-bit integer ops, so kernels compute on pairs
  /// of words.
  BrokenInt64,
  /// A division with an operand that the driver knows to be zero gives
  /// anything.
  BrokenZeroDivision,
};

/// One cooperative multiply-add of `m x k` by `k x n`. Types are spelled `f16`,
/// `bf16`, `f32`, `i8` (signed), `ui8` and `i32`.
struct MatrixShape {
  int64_t m = 0, n = 0, k = 0;
  std::string input, accumulator;

  bool operator==(const MatrixShape &) const = default;
};

/// How large and how fast a device is. These numbers choose among schedules,
/// and never make a program wrong. The defaults are those of a small GPU.
struct Hardware {
  /// The units that each run whole workgroups: NVIDIA's multiprocessors, AMD's
  /// workgroup processors, or a CPU's cores.
  int64_t cores = 32;
  /// How many subgroups a core can switch among while some wait for memory.
  int64_t subgroupsPerCore = 32;
  /// Registers count 32 bits.
  int64_t registersPerThread = 128;
  int64_t registersPerCore = 32768;
  /// What the workgroups on one core share.
  int64_t workgroupBytesPerCore = 32768;
  /// How many lanes hold each element of a matrix that is a factor.
  int64_t matrixOperandCopies = 1;
  /// How many lanes with different addresses one load serves at once. At 1, an
  /// address that all lanes share is far cheaper than any other.
  int64_t lanesPerLoad = 16;
  /// The last level, which all cores share.
  int64_t cacheBytes = 1 << 20;

  /// What one core moves in a nanosecond, which is GB/s, when all are busy.
  int64_t memoryRate = 2;
  int64_t cacheRate = 16;
  int64_t workgroupMemoryRate = 64;
  /// What one core computes in a nanosecond, which is GFLOP/s: `f32`
  /// multiply-adds in lanes, and `f16` ones in cooperative matrices.
  int64_t laneRate = 128;
  int64_t matrixRate = 256;

  /// Nanoseconds that a workgroup alone on a core loses in each step of a
  /// staged loop, to its barriers and the loads after them.
  int64_t stepLatency = 600;
  /// Nanoseconds for a dispatch and the barrier after it.
  int64_t dispatchLatency = 4000;
  /// Whether its `exp2` is documented to give 0 and infinity at the infinities,
  /// which Vulkan does not promise.
  bool exp2TakesInfinity = false;

  /// Whether a core needs many threads, to run some while others wait.
  bool hidesLatency() const { return subgroupsPerCore > 1; }
  bool loadsLaneByLane() const { return lanesPerLoad == 1; }
  /// Whether reading workgroup memory beats reading a cached buffer.
  bool stagingPays() const { return workgroupMemoryRate > cacheRate; }
};

/// The limits' defaults are Vulkan 1.1's minimums.
struct Target {
  std::string name = "baseline";
  /// 1 without `Feature::Subgroups`.
  int64_t subgroupSize = 1;
  int64_t maxThreads = 128;
  std::vector<int64_t> maxWorkgroupSize = {128, 128, 64};
  int64_t maxWorkgroupsPerAxis = 65535;
  int64_t workgroupBytes = 16384;
  int64_t maxBuffers = 4;
  int64_t maxBufferBytes = int64_t{1} << 27;
  int64_t pushConstantBytes = 128;
  std::set<Feature> features;
  std::set<Quirk> quirks;
  std::vector<MatrixShape> matrices;
  /// The largest allocation, which only `Feature::BufferAddresses` lets a
  /// kernel reach beyond `maxBufferBytes`.
  int64_t maxAllocationBytes = int64_t{1} << 30;
  Hardware hardware;

  bool has(Feature feature) const { return features.contains(feature); }
  bool has(Quirk quirk) const { return quirks.contains(quirk); }

  /// The largest listed shape with these types that divides `m x n x k`, or
  /// null. Any shape divides 0.
  const MatrixShape *findMatrix(std::string_view input,
                                std::string_view accumulator, int64_t m = 0,
                                int64_t n = 0, int64_t k = 0) const;

  /// Adds the quirks of `device` that would make answers wrong there.
  void adoptFaultsOf(const Target &device) {
    for (Quirk fault : {Quirk::LoopLimit, Quirk::BrokenRounding,
                        Quirk::BrokenInt64, Quirk::BrokenZeroDivision})
      if (device.has(fault))
        quirks.insert(fault);
  }
};

/// The built-in profile called `nameOrPath`, else the profile in that file.
/// Throws `Error`.
Target loadTarget(const std::string &nameOrPath);

/// As `loadTarget`, for callers built without exceptions. Returns the error's
/// text, which is empty on success.
std::string tryLoadTarget(const std::string &nameOrPath, Target &target);

} // namespace lanewise

#endif // LANEWISE_TARGET_H
