// Runs a program without a driver (docs/testing.md): a compiled folder in the
// simulator, and an MLIR file through stock MLIR.

#include "Program/Signature.h"
#include "Simulator.h"
#include "Support/Files.h"
#include "lanewise/Error.h"
#include "lanewise/Folder.h"
#include "lanewise/Reference.h"
#include "lanewise/Values.h"

#include <iostream>

using namespace lanewise;
namespace fs = std::filesystem;

static Outputs runFolder(const fs::path &folder,
                         std::span<const std::string> texts) {
  Program program = loadProgram(folder);
  return cpu::simulate(program, parseArguments(program, texts));
}

static Outputs runSource(const std::string &file,
                         std::span<const std::string> texts) {
  ReferenceOptions options = {.subgroupSize = std::stoll(texts.front()),
                              .quick = true};
  std::vector<Array> inputs;
  for (const std::string &text : texts.subspan(1)) {
    size_t colon = text.find(':');
    Array array = readNpy(text.substr(colon + 1));
    Argument argument = {.element = text.substr(0, colon),
                         .shape = array.shape};
    inputs.push_back(fitArgument(argument, inputs.size(), std::move(array)));
  }
  Compiled<Outputs> outputs =
      runReference({file, readFile(file)}, options, inputs);
  if (!outputs.value)
    throw Error(outputs.diagnostics);
  return std::move(*outputs.value);
}

int main(int argc, char **argv) try {
  std::vector<std::string> words(argv + 1, argv + argc);
  bool isFolder = !words.empty() && fs::is_directory(words[0]);
  if (words.size() < (isFolder ? 2 : 3))
    throw Error(
        "usage: lanewise-cpu FOLDER OUTPUT_DIR [VALUE]...\n"
        "   or: lanewise-cpu FILE OUTPUT_DIR SUBGROUP_SIZE [ELEMENT:NPY]...");
  auto rest = std::span(words).subspan(2);
  Outputs outputs =
      isFolder ? runFolder(words[0], rest) : runSource(words[0], rest);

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
