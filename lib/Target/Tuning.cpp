#include "lanewise/Tuning.h"

#include "Support/Files.h"
#include "Support/Json.h"
#include "lanewise/Error.h"

#include <nlohmann/json.hpp>

using namespace lanewise;
namespace fs = std::filesystem;

constexpr int64_t tuningFormat = 1;

/// Mesa puts the versions of its parts in brackets after a device's name, and
/// an upgrade makes no other device of it.
static std::string deviceOf(const std::string &name, int64_t subgroupSize) {
  return "'" + excerpt(name.substr(0, name.find(" ("))) +
         "' with subgroups of " + std::to_string(subgroupSize);
}

Tuning lanewise::loadTuning(const fs::path &file, const Target &target) {
  JsonField top = JsonField::load(
      file, tuningFormat,
      "name a file that `lanewise tune` wrote, or tune into a new one");
  std::string tuned =
      deviceOf(top["target"].string(), top["subgroup_size"].integer());
  std::string wanted = deviceOf(target.name, target.subgroupSize);
  if (tuned != wanted)
    throw Error(file.string(), " was tuned for ", tuned, ", not for ", wanted,
                "; run `lanewise tune` for this target into another file, or "
                "give the --target that it was tuned for");
  Tuning tuning;
  for (const JsonField &entry : top["schedules"].items())
    tuning[entry["problem"].string()] = entry["schedule"].string();
  return tuning;
}

void lanewise::saveTuning(const Tuning &tuning, const Target &target,
                          const fs::path &file) {
  Json schedules = Json::array();
  for (const auto &[problem, schedule] : tuning)
    schedules.push_back({{"problem", problem}, {"schedule", schedule}});
  fs::path draft = file.string() + ".partial";
  writeFile(draft, printJson({{"format", tuningFormat},
                              {"target", target.name},
                              {"subgroup_size", target.subgroupSize},
                              {"schedules", schedules}}));
  fs::rename(draft, file);
}
