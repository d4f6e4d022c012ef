// A compiled folder has one writer or any number of readers, across processes.

#ifndef LANEWISE_PROGRAM_FOLDERLOCK_H
#define LANEWISE_PROGRAM_FOLDERLOCK_H

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

namespace lanewise {

/// A new program is written whole to a draft inside the folder, which then
/// takes the second name. From then on it is the folder's program, even while
/// its files are moved up, or if its writer was killed.
constexpr const char *partialDraft = ".lanewise-partial";
constexpr const char *wholeDraft = ".lanewise-whole";

class FolderLock {
public:
  /// `kind` is `LOCK_SH` or `LOCK_EX`.
  FolderLock(const std::filesystem::path &folder, int kind)
      : descriptor(open(folder.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY)) {
    while (flock(descriptor, kind) != 0 && errno == EINTR)
      continue;
  }
  FolderLock(const FolderLock &) = delete;
  FolderLock &operator=(const FolderLock &) = delete;
  ~FolderLock() { close(descriptor); }

private:
  int descriptor;
};

} // namespace lanewise

#endif // LANEWISE_PROGRAM_FOLDERLOCK_H
