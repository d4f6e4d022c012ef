// Bytes that are too many to copy: a model's weights.

#ifndef LANEWISE_SHAREDBYTES_H
#define LANEWISE_SHAREDBYTES_H

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

namespace lanewise {

/// A read-only range of memory or of a mapped file. Copies share it.
class SharedBytes {
public:
  SharedBytes() = default;
  explicit SharedBytes(std::vector<uint8_t> own);
  /// `owner` keeps `bytes` alive.
  SharedBytes(std::shared_ptr<const void> owner, std::span<const uint8_t> bytes)
      : owner(std::move(owner)), bytes(bytes) {}
  /// Throws `Error`.
  static SharedBytes map(const std::filesystem::path &path);

  int64_t size() const { return std::ssize(bytes); }
  SharedBytes part(int64_t offset, int64_t count) const;
  /// Throws `Error` if the file has been written to since it was mapped.
  std::span<const uint8_t> view() const;
  /// Takes a file's pages out of this process's memory, until the next use.
  void evict() const;

private:
  struct File;

  std::shared_ptr<const void> owner;
  std::span<const uint8_t> bytes;
  /// The owner, if it is a file.
  const File *file = nullptr;
};

} // namespace lanewise

#endif // LANEWISE_SHAREDBYTES_H
