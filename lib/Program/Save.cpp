// Writes a compiled folder without harm to anything else in it.

#include "Program/FolderLock.h"
#include "Program/Manifest.h"
#include "Support/Files.h"
#include "lanewise/Error.h"
#include "lanewise/Folder.h"

#include <csignal>
#include <map>

using namespace lanewise;
namespace fs = std::filesystem;

namespace {

/// While it lives, other users of a folder wait, and so do interrupts.
class Turn {
public:
  explicit Turn(const fs::path &folder) : lock(folder, LOCK_EX) {
    sigset_t interrupts;
    sigemptyset(&interrupts);
    for (int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT})
      sigaddset(&interrupts, number);
    pthread_sigmask(SIG_BLOCK, &interrupts, &earlier);
  }
  Turn(const Turn &) = delete;
  Turn &operator=(const Turn &) = delete;
  ~Turn() { pthread_sigmask(SIG_SETMASK, &earlier, nullptr); }

private:
  FolderLock lock;
  sigset_t earlier{};
};

} // namespace

/// The files that the manifest in `folder` names, each with its checksum or -1.
static std::map<std::string, int64_t> filesNamedIn(const fs::path &folder) {
  if (!fs::exists(folder / manifestFile))
    return {};
  try {
    JsonField manifest = JsonField::load(folder / manifestFile, manifestFormat,
                                         "empty it, or choose another folder");
    std::vector<JsonField> owners = manifest["kernels"].items();
    if (manifest.has("data"))
      owners.push_back(manifest["data"]);
    std::map<std::string, int64_t> files = {{manifestFile, -1}};
    for (const JsonField &owner : owners)
      files[readFileName(owner)] =
          owner.has("crc32") ? owner["crc32"].integer() : -1;
    return files;
  } catch (const Error &error) {
    throw Error("cannot tell which files in ", folder.string(),
                " are Lanewise's: ", error.what());
  }
}

/// Moves a whole draft up, if there is one. The manifest goes last, so that the
/// next writer can finish for one that was killed.
static void installDraft(const fs::path &folder, std::set<std::string> files) {
  fs::path draft = folder / wholeDraft;
  if (files.erase(manifestFile)) {
    for (const std::string &name : files)
      if (fs::exists(draft / name))
        fs::rename(draft / name, folder / name);
    // A file that has changed since Lanewise wrote it is someone else's.
    for (const auto &[name, crc] : filesNamedIn(folder))
      if (!files.contains(name) && fs::is_regular_file(folder / name) &&
          checksum(SharedBytes::map(folder / name)) == crc)
        fs::remove(folder / name);
    fs::rename(draft / manifestFile, folder / manifestFile);
  }
  fs::remove(draft);
}

/// Returns the names of its files.
static std::set<std::string> writeDraft(const Program &program,
                                        const fs::path &folder) {
  std::string manifest = printManifest(program);
  std::vector<ProgramFile> files = filesOf(program);
  files.push_back({manifestFile, {manifest}});

  std::map<std::string, int64_t> old = filesNamedIn(folder);
  for (const ProgramFile &file : files)
    if (fs::file_status status = fs::symlink_status(folder / file.name);
        old.contains(file.name) ? fs::is_directory(status) : fs::exists(status))
      throw Error((folder / file.name).string(),
                  " is in the way, and is no part of a compiled program; move "
                  "it, or choose another folder");

  fs::remove_all(folder / partialDraft);
  fs::create_directory(folder / partialDraft);
  try {
    for (const ProgramFile &file : files)
      writeFile(folder / partialDraft / file.name, file.pieces);
  } catch (const Error &error) {
    fs::remove_all(folder / partialDraft);
    throw Error(error.what(), "; ", folder.string(), " is as it was");
  }
  fs::rename(folder / partialDraft, folder / wholeDraft);
  std::set<std::string> names;
  for (const ProgramFile &file : files)
    names.insert(file.name);
  return names;
}

void lanewise::saveProgram(const Program &program, const fs::path &folder) {
  makeFolder(folder);
  Turn turn(folder);
  try {
    std::set<std::string> leftBehind;
    for (const auto &[name, crc] : filesNamedIn(folder / wholeDraft))
      leftBehind.insert(name);
    installDraft(folder, leftBehind);
    installDraft(folder, writeDraft(program, folder));
  } catch (const fs::filesystem_error &error) {
    throw Error("cannot write in ", folder.string(), ": ",
                error.code().message());
  }
}
