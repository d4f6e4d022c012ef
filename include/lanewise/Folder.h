// A compiled program on disk (docs/manifest.md). Throws `Error`.

#ifndef LANEWISE_FOLDER_H
#define LANEWISE_FOLDER_H

#include "lanewise/Program.h"

#include <filesystem>

namespace lanewise {

/// Replaces the program in `folder`, if any. No other file is touched, and
/// nothing changes unless every new file could be written.
void saveProgram(const Program &program, const std::filesystem::path &folder);

Program loadProgram(const std::filesystem::path &folder);

} // namespace lanewise

#endif // LANEWISE_FOLDER_H
