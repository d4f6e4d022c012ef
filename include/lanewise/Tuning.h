// The file that `lanewise tune` writes (docs/schedules.md). Throws `Error`.

#ifndef LANEWISE_TUNING_H
#define LANEWISE_TUNING_H

#include "lanewise/Target.h"

#include <filesystem>
#include <map>
#include <string>

namespace lanewise {

/// Schedules by the name of their problem, as `CompileOptions::tuned` takes.
using Tuning = std::map<std::string, std::string>;

/// Refuses a file that was tuned for another target.
Tuning loadTuning(const std::filesystem::path &file, const Target &target);

/// Replaces the file as a whole, or not at all.
void saveTuning(const Tuning &tuning, const Target &target,
                const std::filesystem::path &file);

} // namespace lanewise

#endif // LANEWISE_TUNING_H
