// Targets by name and as JSON (docs/devices.md).

#ifndef LANEWISE_TARGET_PROFILE_H
#define LANEWISE_TARGET_PROFILE_H

#include "Support/Json.h"
#include "lanewise/Target.h"

namespace lanewise {

constexpr int64_t profileFormat = 1;

/// Keeps every byte offset within a signed 32-bit integer.
constexpr int64_t largestBuffer = (int64_t{1} << 31) - 16;

template <>
inline constexpr auto namesOf<Feature> = std::array{"float16",
                                                    "float64",
                                                    "int8",
                                                    "int64",
                                                    "int64_atomics",
                                                    "storage8",
                                                    "storage16",
                                                    "preserve_float16",
                                                    "preserve_float32",
                                                    "preserve_float64",
                                                    "subgroups",
                                                    "cooperative_matrix",
                                                    "bfloat16_matrices",
                                                    "cooperative_matrix2",
                                                    "subgroup_arithmetic",
                                                    "integer_dot_product",
                                                    "round_float16",
                                                    "buffer_addresses"};

template <>
inline constexpr auto namesOf<Quirk> =
    std::array{"slow_matrices",   "broken_matrices",     "loop_limit",
               "broken_rounding", "slow_compiler",       "slow_multiply_adds",
               "broken_int64",    "broken_zero_division"};

template <typename Enum>
std::vector<std::string> toNames(const std::set<Enum> &values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (Enum value : values)
    names.push_back(nameOf(value));
  return names;
}

template <typename Enum>
std::set<Enum> readNames(const JsonField &list) {
  std::set<Enum> values;
  for (const JsonField &item : list.items())
    values.insert(item.named<Enum>());
  return values;
}

std::vector<Target> builtInTargets();

/// Devices that are built alike.
enum class Family : uint8_t { Other, Cpu, Nvidia, Amd, Intel };
/// What a device is taken to have wherever it cannot say.
Hardware typicalHardware(Family family);

/// As in `16x16x16 f16 into f32`.
std::string describe(const MatrixShape &shape);

Json toJson(const std::vector<MatrixShape> &shapes);
std::vector<MatrixShape> readMatrices(const JsonField &list);

/// One entry of a profile file's `devices`.
Json toJson(const Target &target);

} // namespace lanewise

#endif // LANEWISE_TARGET_PROFILE_H
