// From the program that the command line names to one that can run.

#ifndef LANEWISE_TOOL_SOURCE_H
#define LANEWISE_TOOL_SOURCE_H

#include "Options.h"

#include <exception>
#include <iostream>

namespace lanewise {

/// The compiler has refused the program, and its messages are printed.
struct Refused : std::exception {};

/// Says whose fault a crash is from now on.
void blameCompiler();
void blameDriver();

/// The value that `compiler` returns, with its messages printed.
template <typename Compiler>
auto compiled(Compiler compiler) {
  blameCompiler();
  auto result = compiler();
  blameDriver();
  std::cerr << result.diagnostics;
  if (!result.value)
    throw Refused();
  return std::move(*result.value);
}

Source readSource(const std::string &path);
/// Empty if the program is a compiled folder.
std::optional<Source> readUnlessFolder(const CommandLine &options);
/// That folder's program, with the chosen function first. `weights` is null if
/// it will not run.
Program loadEntry(const CommandLine &options, const Weights *weights);
/// The built-in profile that it was compiled for, or else `native`.
std::string profileOf(const Program &program);
Device openDevice(const CommandLine &options);

/// How to compile; needs a device only for the target `native`.
CompileOptions settingsFor(const CommandLine &options);
/// How to compile a program that is to run on `device`.
CompileOptions settingsOn(const Device &device, const CommandLine &options);

/// `draws` is whether random values stand in when none is given.
std::vector<Array> argumentsFor(const Program &program,
                                const CommandLine &options, bool draws);

/// A program on its device, with its arguments.
struct Call {
  Call(const CommandLine &options, bool drawsInputs);

  /// Empty for a compiled folder.
  std::optional<Source> source;
  Device device;
  CompileOptions settings;
  Executable executable;
  std::vector<Array> arguments;
};

} // namespace lanewise

#endif // LANEWISE_TOOL_SOURCE_H
