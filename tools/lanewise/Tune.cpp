#include "Source.h"
#include "Tuner/Tuner.h"
#include "lanewise/Error.h"

#include <utility>

using namespace lanewise;
namespace fs = std::filesystem;

void lanewise::tuneCommand(const CommandLine &options) {
  fs::path file = options.tuningOutput;
  if (file.empty())
    file = options.program == "-"
               ? "tuning.json"
               : fs::path(options.program).stem().string() + ".tuning.json";
  Source source = readSource(options.program);
  Device device = openDevice(options);
  if (std::error_code error; fs::equivalent(file, options.program, error))
    throw Error(file.string(), " is the input; give -o another file");
  bool isFirst = true;
  auto build = [&](const CompileOptions &settings) {
    auto compiler = [&] { return explain(source, settings, false); };
    if (std::exchange(isFirst, false))
      return Compiled<Explanation>{compiled(compiler)};
    blameCompiler();
    Compiled<Explanation> result = compiler();
    blameDriver();
    return result;
  };
  std::cout << tune({device, settingsOn(device, options), build,
                     [&](const Program &program) {
                       return argumentsFor(program, options, true);
                     },
                     file, options.budgetSeconds})
            << "wrote " << file.string() << "; give it to --tuning\n";
}
