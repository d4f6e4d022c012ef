#include "lanewise/SharedBytes.h"

#include "lanewise/Error.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

using namespace lanewise;

struct SharedBytes::File {
  File() = default;
  File(const File &) = delete;
  File &operator=(const File &) = delete;
  ~File() {
    if (start != MAP_FAILED)
      munmap(start, status.st_size);
    if (descriptor >= 0)
      close(descriptor);
  }

  std::string name;
  int descriptor = -1;
  struct stat status{};
  void *start = MAP_FAILED;
};

SharedBytes::SharedBytes(std::vector<uint8_t> own) {
  auto kept = std::make_shared<std::vector<uint8_t>>(std::move(own));
  bytes = *kept;
  owner = std::move(kept);
}

SharedBytes SharedBytes::map(const std::filesystem::path &path) {
  auto opened = std::make_shared<File>();
  auto failure = [&](const char *cause) {
    return Error("cannot read ", path.string(), ": ", cause);
  };
  opened->name = path.string();
  // Opening a pipe would wait for its writer.
  opened->descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (opened->descriptor < 0 || fstat(opened->descriptor, &opened->status) != 0)
    throw failure(std::strerror(errno));
  if (!S_ISREG(opened->status.st_mode))
    throw failure("it is no plain file");
  size_t size = opened->status.st_size;
  if (size == 0)
    return {};
  opened->start =
      mmap(nullptr, size, PROT_READ, MAP_SHARED, opened->descriptor, 0);
  if (opened->start == MAP_FAILED)
    throw failure(std::strerror(errno));
  SharedBytes whole(opened,
                    {static_cast<const uint8_t *>(opened->start), size});
  whole.file = opened.get();
  return whole;
}

SharedBytes SharedBytes::part(int64_t offset, int64_t count) const {
  SharedBytes smaller = *this;
  smaller.bytes = bytes.subspan(offset, count);
  return smaller;
}

std::span<const uint8_t> SharedBytes::view() const {
  if (struct stat now{}; file && fstat(file->descriptor, &now) == 0 &&
                         (now.st_size != file->status.st_size ||
                          now.st_mtim.tv_sec != file->status.st_mtim.tv_sec ||
                          now.st_mtim.tv_nsec != file->status.st_mtim.tv_nsec))
    throw Error(file->name, " has changed since it was opened; load it again");
  return bytes;
}

void SharedBytes::evict() const {
  if (!file)
    return;
  auto *start = static_cast<uint8_t *>(file->start);
  int64_t offset = bytes.data() - start, inPage = offset % getpagesize();
  madvise(start + offset - inPage, bytes.size() + inPage, MADV_DONTNEED);
}
