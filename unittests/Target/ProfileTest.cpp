#include "Target/Profile.h"
#include "Support/Files.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

using namespace lanewise;
using testing::HasSubstr;

/// The error from loading a file that lists `devices`.
static std::string load(const std::vector<Json> &devices, Target &target,
                        int64_t format = profileFormat) {
  std::string path =
      testing::TempDir() + "lanewise-profile-" + std::to_string(getpid());
  writeFile(path, printJson({{"format", format}, {"devices", devices}}));
  std::string error = tryLoadTarget(path, target);
  std::filesystem::remove(path);
  return error;
}

TEST(Profile, EveryBuiltInOneSurvivesAFile) {
  for (const Target &target : builtInTargets()) {
    Target loaded;
    EXPECT_EQ(load({toJson(loadTarget(target.name))}, loaded), "");
    EXPECT_EQ(toJson(loaded), toJson(target));
  }
}

TEST(Profile, TakesTheDefaultDeviceOfAFile) {
  Json second = toJson(loadTarget("mali"));
  second["default"] = true;
  Target target;
  EXPECT_EQ(load({toJson(Target()), second}, target), "");
  EXPECT_EQ(target.subgroupSize, 16);
}

TEST(Profile, WithoutNumbersGetsThoseOfItsFamily) {
  auto without = [](const char *name, const Json &quirks) {
    Json device = toJson(Target{.name = name});
    device.erase("hardware");
    device.erase("max_allocation_bytes");
    device["quirks"] = quirks;
    Target target;
    EXPECT_EQ(load({device}, target), "");
    return target;
  };
  EXPECT_EQ(without("NVIDIA H200", Json::array()).hardware.cores, 132);
  Target lavapipe = without("llvmpipe", {"cheap_uniform_loads"});
  EXPECT_TRUE(lavapipe.hardware.loadsLaneByLane());
  EXPECT_TRUE(lavapipe.has(Quirk::SlowCompiler));
}

TEST(Profile, NamesWhatIsWrong) {
  Target target;
  auto with = [&](const char *key, const Json &value) {
    Json device = toJson(loadTarget("nvidia"));
    device[key] = value;
    return load({device}, target);
  };
  EXPECT_THAT(with("subgroup_size", 24), HasSubstr("a power of two"));
  EXPECT_THAT(with("max_threads", 0),
              HasSubstr("devices[0].max_threads must be at least 128"));
  EXPECT_THAT(with("workgroup_bytes", "48K"), HasSubstr("must be an integer"));
  EXPECT_THAT(with("features", {"subgroups"}),
              HasSubstr("matrices must be empty"));
  EXPECT_THAT(load({}, target), HasSubstr("devices is empty"));
  EXPECT_THAT(load({}, target, 7), HasSubstr("has format 7"));
  EXPECT_THAT(tryLoadTarget("voodoo", target), HasSubstr("amd-rdna3"));
}
