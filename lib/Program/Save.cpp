// Writes a compiled folder without harm to anything else in it.

#include "Program/Manifest.h"
#include "Support/Files.h"
#include "lanewise/Error.h"
#include "lanewise/Folder.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>

using namespace lanewise;
namespace fs = std::filesystem;

namespace {

/// Holds new files until all are written. It lies inside their destination, so
/// that moving them there is a rename.
class Scratch {
public:
  explicit Scratch(const fs::path &folder) {
    std::string pattern = folder / ".lanewise-XXXXXX";
    if (!mkdtemp(pattern.data()))
      throw Error("cannot write in ", folder.string(), ": ",
                  std::strerror(errno));
    path = pattern;
  }
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path;
};

} // namespace

/// The files of the program that is in `folder` now.
static std::set<std::string> filesOfOldProgram(const fs::path &folder) {
  if (!fs::exists(folder / manifestFile))
    return {};
  try {
    JsonField manifest = JsonField::load(folder / manifestFile, manifestFormat);
    std::set<std::string> names = {manifestFile};
    for (const JsonField &kernel : manifest["kernels"].items())
      names.insert(readFileName(kernel));
    if (manifest.has("data"))
      names.insert(readFileName(manifest["data"]));
    return names;
  } catch (const Error &error) {
    throw Error("cannot tell which files in ", folder.string(),
                " are Lanewise's; empty it, or choose another folder\n",
                error.what());
  }
}

static void replaceProgram(const Program &program, const fs::path &folder) {
  std::string manifest = printManifest(program);
  std::vector<ProgramFile> files = filesOf(program);
  files.push_back({manifestFile, manifest});

  std::set<std::string> stale = filesOfOldProgram(folder);
  for (const ProgramFile &file : files)
    if (stale.erase(file.name) == 0 &&
        fs::exists(fs::symlink_status(folder / file.name)))
      throw Error((folder / file.name).string(),
                  " is in the way, and is no part of a compiled program; move "
                  "it, or choose another folder");

  makeFolder(folder);
  Scratch scratch(folder);
  for (const ProgramFile &file : files)
    writeFile(scratch.path / file.name, file.contents);
  for (const ProgramFile &file : files)
    fs::rename(scratch.path / file.name, folder / file.name);
  for (const std::string &name : stale)
    fs::remove(folder / name);
}

void lanewise::saveProgram(const Program &program, const fs::path &folder) {
  try {
    replaceProgram(program, folder);
  } catch (const fs::filesystem_error &error) {
    throw Error("cannot write in ", folder.string(), ": ",
                error.code().message());
  }
}
