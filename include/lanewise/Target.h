// A device as data: limits, features and named quirks. Passes read this record
// and never ask for a vendor's name. Free of LLVM and Vulkan.

#ifndef LANEWISE_TARGET_H
#define LANEWISE_TARGET_H

#include <cstdint>
#include <set>
#include <string>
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
};

enum class Quirk : uint8_t {
  /// A load whose address is the same in all lanes is far cheaper than any
  /// other, and workgroup memory is no faster than a buffer.
  CheapUniformLoads,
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
};

/// One cooperative multiply-add of `m x k` by `k x n`. Types are spelled `f16`,
/// `f32`, `i8` (signed), `ui8` and `i32`.
struct MatrixShape {
  int64_t m = 0, n = 0, k = 0;
  std::string input, accumulator;

  bool operator==(const MatrixShape &) const = default;
};

/// The defaults are Vulkan 1.1's minimums.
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

  bool has(Feature feature) const { return features.contains(feature); }
  bool has(Quirk quirk) const { return quirks.contains(quirk); }

  /// Adds the quirks of `device` that would make answers wrong there.
  void adoptFaultsOf(const Target &device) {
    for (Quirk fault : {Quirk::LoopLimit, Quirk::BrokenRounding})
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
