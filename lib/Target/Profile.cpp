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

constexpr std::array<std::pair<const char *, int64_t Hardware::*>, 15>
    hardwareNumbers = {
        {{"cores", &Hardware::cores},
         {"subgroups_per_core", &Hardware::subgroupsPerCore},
         {"registers_per_thread", &Hardware::registersPerThread},
         {"registers_per_core", &Hardware::registersPerCore},
         {"workgroup_bytes_per_core", &Hardware::workgroupBytesPerCore},
         {"matrix_operand_copies", &Hardware::matrixOperandCopies},
         {"lanes_per_load", &Hardware::lanesPerLoad},
         {"cache_bytes", &Hardware::cacheBytes},
         {"memory_rate", &Hardware::memoryRate},
         {"cache_rate", &Hardware::cacheRate},
         {"workgroup_memory_rate", &Hardware::workgroupMemoryRate},
         {"lane_rate", &Hardware::laneRate},
         {"matrix_rate", &Hardware::matrixRate},
         {"step_latency", &Hardware::stepLatency},
         {"dispatch_latency", &Hardware::dispatchLatency}}};

constexpr std::array matrixTypes = {"f16", "bf16", "f32", "i8", "ui8", "i32"};

} // namespace

const MatrixShape *Target::findMatrix(std::string_view input,
                                      std::string_view accumulator, int64_t m,
                                      int64_t n, int64_t k) const {
  const MatrixShape *best = nullptr;
  for (const MatrixShape &shape : matrices)
    if (shape.input == input && shape.accumulator == accumulator &&
        m % shape.m == 0 && n % shape.n == 0 && k % shape.k == 0 &&
        (!best || shape.m * shape.n * shape.k > best->m * best->n * best->k))
      best = &shape;
  return best;
}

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
  json["max_allocation_bytes"] = target.maxAllocationBytes;
  for (auto [key, member] : hardwareNumbers)
    json["hardware"][key] = target.hardware.*member;
  json["hardware"]["exp2_takes_infinity"] = target.hardware.exp2TakesInfinity;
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
  for (const MatrixShape &shape : target.matrices) {
    if (shape.input == "f16" && !target.has(Feature::Float16))
      device["matrices"].fail("of f16 need the feature \"float16\"");
    if (shape.input == "bf16" && !target.has(Feature::BFloat16Matrices))
      device["matrices"].fail("of bf16 need the feature \"bfloat16_matrices\"");
  }
}

/// Reads the quirks, and gives the family that the profile suggests.
static Family readQuirks(const JsonField &device, Target &target) {
  bool isCpu = false;
  for (const JsonField &item : device["quirks"].items()) {
    // Profiles without `hardware` say in this one word that they are lavapipe.
    if (item.string() == "cheap_uniform_loads")
      isCpu = true;
    else
      target.quirks.insert(item.named<Quirk>());
  }
  if (isCpu) {
    target.quirks.insert({Quirk::SlowCompiler, Quirk::SlowMultiplyAdds});
    return Family::Cpu;
  }
  for (auto [maker, family] : {std::pair("NVIDIA", Family::Nvidia),
                               {"AMD", Family::Amd},
                               {"Intel", Family::Intel}})
    if (target.name.find(maker) != std::string::npos)
      return family;
  return Family::Other;
}

static void readHardware(const JsonField &given, Hardware &hardware) {
  for (auto [key, member] : hardwareNumbers)
    if (given.has(key))
      hardware.*member = given[key].integer(1, maxCount);
  if (given.has("exp2_takes_infinity"))
    hardware.exp2TakesInfinity = given["exp2_takes_infinity"].boolean();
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
  target.hardware = typicalHardware(readQuirks(device, target));
  if (device.has("hardware"))
    readHardware(device["hardware"], target.hardware);
  if (device.has("max_allocation_bytes"))
    target.maxAllocationBytes =
        device["max_allocation_bytes"].integer(Target().maxBufferBytes);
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
