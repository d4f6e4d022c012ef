// From the program that the command line names to one that can run.

#ifndef LANEWISE_TOOL_SOURCE_H
#define LANEWISE_TOOL_SOURCE_H

#include "Options.h"

#include <exception>

namespace lanewise {

/// The compiler has refused the program, and its messages are printed.
struct Refused : std::exception {};

/// A program on its device, with its arguments.
struct Call {
  /// `drawsInputs` is whether random values stand in when none is given.
  Call(const Options &options, bool drawsInputs);

  /// Empty for a compiled folder.
  std::optional<Source> source;
  Device device;
  /// What the source is compiled for.
  Target target;
  Executable executable;
  std::vector<Array> arguments;
};

} // namespace lanewise

#endif // LANEWISE_TOOL_SOURCE_H
