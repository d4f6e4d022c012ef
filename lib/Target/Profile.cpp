#include "Target/Profile.h"

#include "lanewise/Error.h"

#include <nlohmann/json.hpp>

#include <bit>

using namespace lanewise;

namespace {

struct Limit {
  const char *key;
  int64_t Target::*member;
  int64_t max;
};

constexpr int64_t maxCount = std::numeric_limits<int32_t>::max();
constexpr std::array limits = {
    Limit{"max_threads", &Target::maxThreads, 1 << 16},
    Limit{"max_workgroups_per_axis", &Target::maxWorkgroupsPerAxis, maxCount},
    Limit{"workgroup_bytes", &Target::workgroupBytes, maxCount},
    Limit{"max_buffers", &Target::maxBuffers, maxCount},
    Limit{"max_buffer_bytes", &Target::maxBufferBytes, largestBuffer},
    Limit{"push_constant_bytes", &Target::pushConstantBytes, maxCount}};

constexpr std::array matrixTypes = {"f16", "f32", "i8", "ui8", "i32"};

} // namespace

std::string lanewise::describe(const MatrixShape &shape) {
  return std::to_string(shape.m) + "x" + std::to_string(shape.n) + "x" +
         std::to_string(shape.k) + " " + shape.input + " into " +
         shape.accumulator;
}

Json lanewise::toJson(const std::vector<MatrixShape> &shapes) {
  Json list = Json::array();
  for (const MatrixShape &shape : shapes)
    list.push_back({{"m", shape.m},
                    {"n", shape.n},
                    {"k", shape.k},
                    {"input", shape.input},
                    {"accumulator", shape.accumulator}});
  return list;
}

std::vector<MatrixShape> lanewise::readMatrices(const JsonField &list) {
  return list.map([](const JsonField &shape) {
    auto size = [&](const char *key) { return shape[key].integer(1, 1024); };
    auto type = [&](const char *key) {
      return matrixTypes[shape[key].oneOf(matrixTypes)];
    };
    return MatrixShape{size("m"), size("n"), size("k"), type("input"),
                       type("accumulator")};
  });
}

Json lanewise::toJson(const Target &target) {
  Json json = {{"name", target.name},
               {"subgroup_size", target.subgroupSize},
               {"max_workgroup_size", target.maxWorkgroupSize}};
  for (const Limit &limit : limits)
    json[limit.key] = target.*limit.member;
  json["features"] = toNames(target.features);
  json["quirks"] = toNames(target.quirks);
  json["matrices"] = toJson(target.matrices);
  return json;
}

static void checkConsistent(const Target &target, const JsonField &device) {
  if (!std::has_single_bit(static_cast<uint64_t>(target.subgroupSize)))
    device["subgroup_size"].fail("must be a power of two");
  if (target.subgroupSize > 1 && !target.has(Feature::Subgroups))
    device["subgroup_size"].fail("must be 1 without the feature \"subgroups\"");
  if (!target.matrices.empty() && !(target.has(Feature::CooperativeMatrix) &&
                                    target.has(Feature::Subgroups)))
    device["matrices"].fail("must be empty without the features "
                            "\"cooperative_matrix\" and \"subgroups\"");
  for (const MatrixShape &shape : target.matrices)
    if (shape.input == "f16" && !target.has(Feature::Float16))
      device["matrices"].fail("of f16 need the feature \"float16\"");
}

/// No limit may be below Vulkan's minimum, which the compiler relies on.
static Target readTarget(const JsonField &device) {
  Target target;
  target.name = device["name"].string();
  target.subgroupSize = device["subgroup_size"].integer(1, 128);
  std::vector<JsonField> sizes = device["max_workgroup_size"].items(3);
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    target.maxWorkgroupSize[axis] =
        sizes[axis].integer(target.maxWorkgroupSize[axis], maxCount);
  for (const Limit &limit : limits)
    target.*limit.member =
        device[limit.key].integer(target.*limit.member, limit.max);
  target.features = readNames<Feature>(device["features"]);
  target.quirks = readNames<Quirk>(device["quirks"]);
  target.matrices = readMatrices(device["matrices"]);
  checkConsistent(target, device);
  return target;
}

static Target readProfile(const std::string &path) {
  JsonField list = JsonField::load(
      path, profileFormat,
      "save it again from `lanewise devices --json`")["devices"];
  std::vector<JsonField> devices = list.items();
  if (devices.empty())
    list.fail("is empty");
  for (const JsonField &device : devices)
    if (device.has("default") && device["default"].boolean())
      return readTarget(device);
  return readTarget(devices.front());
}

Target lanewise::loadTarget(const std::string &nameOrPath) {
  std::vector<std::string> names;
  for (const Target &target : builtInTargets()) {
    if (target.name == nameOrPath)
      return target;
    names.push_back(target.name);
  }
  if (std::error_code error; !std::filesystem::exists(nameOrPath, error))
    throw Error("unknown target '", nameOrPath, "'; give one of ",
                listOf(names),
                ", or a file saved from `lanewise devices --json`");
  return readProfile(nameOrPath);
}

std::string lanewise::tryLoadTarget(const std::string &nameOrPath,
                                    Target &target) {
  try {
    target = loadTarget(nameOrPath);
    return "";
  } catch (const Error &error) {
    return error.what();
  }
}
