// Runs a program without a driver (docs/testing.md): a compiled folder in the
// simulator, and an MLIR file in the reference.

#include "Simulator/Simulator.h"
#include "Support/Files.h"
#include "Trials.h"
#include "lanewise/Error.h"
#include "lanewise/Folder.h"
#include "lanewise/Reference.h"
#include "lanewise/Values.h"

#include <iostream>

using namespace lanewise;
namespace fs = std::filesystem;

constexpr const char *usage =
    "usage: lanewise-cpu FOLDER OUTPUT_DIR [VALUE]...\n"
    "   or: lanewise-cpu FILE OUTPUT_DIR [--entry NAME] [--vscale N] "
    "[--subgroup-size N] [VALUE]...";

static Outputs runFolder(const fs::path &folder,
                         std::span<const std::string> texts) {
  Program program = loadProgram(folder);
  return cpu::simulate(program, parseArguments(program, texts));
}

template <typename T>
static T valueOf(Compiled<T> compiled) {
  if (!compiled.value)
    throw Error(compiled.diagnostics);
  return std::move(*compiled.value);
}

static Outputs runSource(const std::string &file,
                         std::span<const std::string> texts) {
  ReferenceOptions options;
  for (; texts.size() > 1 && texts[0].starts_with("--");
       texts = texts.subspan(2))
    if (texts[0] == "--entry")
      options.entry = texts[1];
    else if (texts[0] == "--vscale")
      options.vscale = std::stoll(texts[1]);
    else if (texts[0] == "--subgroup-size")
      options.subgroupSize = std::stoll(texts[1]);
    else
      throw Error(usage);
  Reference reference =
      valueOf(Reference::load({file, readFile(file)}, options));
  return valueOf(reference.run(parseArguments(reference.signature(), texts)));
}

int main(int argc, char **argv) try {
  std::vector<std::string> words(argv + 1, argv + argc);
  if (words == std::vector<std::string>{"--serve"}) {
    std::ios::sync_with_stdio(false);
    cpu::serveTrials();
    return 0;
  }
  if (words.size() < 2)
    throw Error(usage);
  auto rest = std::span(words).subspan(2);
  Outputs outputs = fs::is_directory(words[0]) ? runFolder(words[0], rest)
                                               : runSource(words[0], rest);

  makeFolder(words[1]);
  auto save = [&](const char *prefix, size_t i, const Array &array) {
    writeNpy(fs::path(words[1]) / (prefix + std::to_string(i) + ".npy"), array);
  };
  for (size_t i = 0; i < outputs.results.size(); ++i)
    save("result", i, outputs.results[i]);
  for (size_t i = 0; i < outputs.arguments.size(); ++i)
    if (outputs.arguments[i])
      save("arg", i, *outputs.arguments[i]);
  return 0;
} catch (const std::exception &error) {
  std::cerr << "lanewise-cpu: error: " << error.what() << "\n";
  return 1;
}
