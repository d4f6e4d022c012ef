// libFuzzer's way into each parser (scripts/fuzz-parsers). Any input must give
// an `Error` or a value, and a value that can be written must read back the
// same. It runs in a scratch folder that holds a compiled program.

#include "Program/Manifest.h"
#include "Program/Plan.h"
#include "Program/Spirv.h"
#include "Support/Exports.h"
#include "Support/Files.h"
#include "Target/Profile.h"
#include "lanewise/Error.h"
#include "lanewise/Folder.h"
#include "lanewise/Tuning.h"
#include "lanewise/Values.h"
#include "lanewise/Weights.h"

#include <nlohmann/json.hpp>

#include <iostream>
#include <map>
#include <regex>

using namespace lanewise;

/// An `Error` in here is a fault, and ends the process.
template <typename Check>
static void expect(Check check) {
  try {
    if (check())
      return;
  } catch (const Error &error) {
    std::cerr << error.what() << '\n';
  }
  std::abort();
}

static std::string saved(const std::string &name, std::string_view contents) {
  writeFile(name, contents);
  return name;
}

static void fuzzNpy(const std::string &input) {
  Array array = readNpy(saved("in.npy", input));
  summarize(array);
  expect([&] {
    writeNpy("out.npy", array);
    return readNpy("out.npy") == array;
  });
}

static void fuzzValue(const std::string &input) {
  // A path could lead anywhere, and a large array is only slow.
  static const std::regex skipped("^@|npy$|/|[0-9]{3}x|(x[^=]*){4}");
  if (!std::regex_search(input, skipped))
    for (const char *element : {"i1", "si7", "ui64", "bf16", "f32"})
      summarize(parseValue(input, ElementType::parse(element).value()));
}

static void fuzzManifest(const std::string &input) {
  writeFile(std::filesystem::path("compiled") / manifestFile, input);
  Program program = loadProgram("compiled");
  expect([&] {
    saveProgram(program, "copy");
    return printManifest(loadProgram("copy")) == printManifest(program);
  });
  Variables variables = {{"arg0.dim0", INT64_MIN}, {"arg1", -1}};
  for (const Step &step : program.plan)
    if (const auto *set = std::get_if<SetStep>(&step.action))
      variables[set->variable] = evaluate(set->value, variables);
}

static void fuzzSpirv(const std::string &input) {
  Kernel kernel{.workgroupSize = {128, 1, 1},
                .pushConstantWords = 3,
                .writes = {true, false, false}};
  setSpirv(kernel, input);
}

static void fuzzProfile(const std::string &input) {
  Json devices = Json::array({toJson(loadTarget(saved("in.json", input)))});
  expect([&] {
    Json file = {{"format", profileFormat}, {"devices", devices}};
    return toJson(loadTarget(saved("out.json", printJson(file)))) == devices[0];
  });
}

static void fuzzTuning(const std::string &input) {
  Target target = loadTarget("profile.json");
  Tuning tuning = loadTuning(saved("in.json", input), target);
  expect([&] {
    saveTuning(tuning, target, "out.json");
    return loadTuning("out.json", target) == tuning;
  });
}

static void fuzzWeights(const std::string &input) {
  for (const auto &[name, weight] : loadWeights(saved("in.safetensors", input)))
    checksum(weight.data);
}

static void fuzzExport(const std::string &input) {
  describeIfNotMlir(input);
  remedyForDialect(input);
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static const auto fuzz =
      std::map<std::string, void (*)(const std::string &)>{
          {"npy", fuzzNpy},           {"value", fuzzValue},
          {"manifest", fuzzManifest}, {"spirv", fuzzSpirv},
          {"profile", fuzzProfile},   {"tuning", fuzzTuning},
          {"weights", fuzzWeights},   {"export", fuzzExport}}
          .at(std::getenv("PARSER"));
  try {
    fuzz({data, size});
  } catch (const Error &error) {
    // No file can fill the terminal, or send it a command.
    std::string_view message = error.what();
    expect([&] {
      return message.size() < 1000 && message.find('\x1b') == message.npos;
    });
  }
  return 0;
}
