// The command line of `lanewise` (docs/commands.md).

#ifndef LANEWISE_TOOL_OPTIONS_H
#define LANEWISE_TOOL_OPTIONS_H

#include "lanewise/Compiler.h"
#include "lanewise/Runtime.h"

namespace lanewise {

struct CommandLine {
  void (*command)(const CommandLine &) = nullptr;
  std::string program;
  std::vector<std::string> inputs, entries, donations;
  std::string weights;
  /// Its `target` and `weights` are not filled in yet.
  CompileOptions compile;
  std::string target = "native";
  /// A flag that was given and that only matters when compiling, if any.
  std::string compilerFlag;
  DeviceOptions device;
  std::string outputFolder;
  std::string stage;
  /// The tuning file to read, and the one that `tune` writes.
  std::string tuning, tuningOutput;
  std::string page;
  int64_t runs = 0;
  double budgetSeconds = 30;
  bool emulate = false;
  bool check = false;
  bool measure = false;
  bool json = false;
};

/// Leaves `command` null after printing the help or the version. Throws.
CommandLine parseOptions(int argc, char **argv);

void runCommand(const CommandLine &options);
void compileCommand(const CommandLine &options);
void benchCommand(const CommandLine &options);
void tuneCommand(const CommandLine &options);
void explainCommand(const CommandLine &options);
void devicesCommand(const CommandLine &options);

} // namespace lanewise

#endif // LANEWISE_TOOL_OPTIONS_H
