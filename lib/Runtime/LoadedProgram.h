// What all functions and calls of a program on a device share: globals and
// pipelines.

#ifndef LANEWISE_RUNTIME_LOADEDPROGRAM_H
#define LANEWISE_RUNTIME_LOADEDPROGRAM_H

#include "Runtime/Memory.h"

namespace lanewise {

class LoadedProgram {
public:
  LoadedProgram(std::shared_ptr<Memory> deviceMemory, Program compiled);

  /// Gives the mutable globals their initial values.
  void reset();

  const std::shared_ptr<Memory> memory;
  Context &context;
  /// Checks that have yet to be evaluated keep it alive.
  const std::shared_ptr<const Program> program;
  Pipelines pipelines;
  std::vector<SharedBuffer> globals;
  /// Of the mutable globals.
  Origin stateOrigin;
  /// Held during a call.
  std::mutex lock;

private:
  void initialize(size_t global);
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_LOADEDPROGRAM_H
