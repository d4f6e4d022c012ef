#include "Faults.h"
#include "Source.h"
#include "Support/Files.h"
#include "Support/ProgressLine.h"
#include "lanewise/Error.h"
#include "lanewise/Reference.h"
#include "lanewise/Values.h"

#include <iostream>

using namespace lanewise;

static void report(const Outputs &outputs,
                   const std::filesystem::path &folder) {
  auto reportOne = [&](const char *prefix, size_t index, const Array &array) {
    std::string name = prefix + std::to_string(index);
    if (folder.empty())
      std::cout << name << ": " << summarize(array) << "\n";
    else
      writeNpy(folder / (name + ".npy"), array);
  };
  if (!folder.empty())
    makeFolder(folder);
  for (size_t i = 0; i < outputs.results.size(); ++i)
    reportOne("result", i, outputs.results[i]);
  for (size_t i = 0; i < outputs.arguments.size(); ++i)
    if (const std::optional<Array> &argument = outputs.arguments[i])
      reportOne("arg", i, *argument);
}

static Verdict check(const Call &call, const CommandLine &options,
                     const Outputs &outputs) {
  ProgressLine line("Checking");
  return checkOutputs(*call.source,
                      {.entry = options.compile.entry,
                       .vscale = options.compile.vscale,
                       .subgroupSize = call.settings.target.subgroupSize,
                       .progress = line.callback(),
                       .weights = call.settings.weights},
                      call.arguments, outputs);
}

void lanewise::runCommand(const CommandLine &options) {
  Call call(options, /*drawsInputs=*/options.check);
  Outputs outputs = call.executable.run(call.arguments);
  report(outputs, options.outputFolder);
  if (!options.check || !call.source)
    return;

  std::cout.flush();
  onCrashSay("the reference crashed; please report it, with the program");
  Verdict verdict = check(call, options, outputs);
  if (verdict.kind == Verdict::Kind::Differs)
    throw Error("check failed: ", verdict.message);
  if (verdict.kind == Verdict::Kind::NoReference)
    throw Error("no reference to check against: ", verdict.message);
  std::cout << "check passed: equal to the reference, within rounding"
            << (verdict.message.empty() ? "" : "; ") << verdict.message << "\n";
}
