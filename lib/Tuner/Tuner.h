// Tries the schedules that the compiler proposes, one at a time and in the
// whole program, so that each meets the data and the caches that it will.

#ifndef LANEWISE_TUNER_TUNER_H
#define LANEWISE_TUNER_TUNER_H

#include "lanewise/Explain.h"
#include "lanewise/Runtime.h"

#include <filesystem>

namespace lanewise {

struct TuningTask {
  Device device;
  CompileOptions settings;
  std::function<Compiled<Explanation>(const CompileOptions &)> build;
  std::function<std::vector<Array>(const Program &)> argumentsFor;
  /// What it holds is kept, and each gain is saved there at once.
  std::filesystem::path file;
  double budgetSeconds;
};

/// Shows its progress on standard error, and returns a summary. Throws `Error`.
std::string tune(TuningTask task);

} // namespace lanewise

#endif // LANEWISE_TUNER_TUNER_H
