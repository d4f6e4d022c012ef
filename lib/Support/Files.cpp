#include "Support/Files.h"

#include "lanewise/Error.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

namespace fs = std::filesystem;

std::string lanewise::readFile(const fs::path &path) {
  std::ifstream file(path, std::ios::binary);
  std::string contents;
  // A pipe has no size, and is read all the same.
  std::error_code error;
  if (uintmax_t size = fs::file_size(path, error); !error)
    contents.reserve(size);
  std::array<char, 1 << 16> chunk;
  while (file) {
    file.read(chunk.data(), chunk.size());
    contents.append(chunk.data(), file.gcount());
  }
  if (!file.eof())
    throw Error("cannot read ", path.string(), ": ", std::strerror(errno));
  return contents;
}

void lanewise::writeFile(const fs::path &path, std::string_view contents) {
  writeFile(path, std::span(&contents, 1));
}

void lanewise::writeFile(const fs::path &path,
                         std::span<const std::string_view> pieces) {
  std::ofstream file(path, std::ios::binary);
  for (std::string_view piece : pieces)
    file << piece;
  file.close();
  if (!file)
    throw Error("cannot write ", path.string(), ": ", std::strerror(errno));
}

void lanewise::makeFolder(const fs::path &path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error)
    throw Error("cannot make the folder ", path.string(), ": ",
                error.message());
}

std::string lanewise::excerpt(std::string_view text, size_t longest) {
  std::string shown;
  for (char c : text.substr(0, longest))
    shown += c >= ' ' && c <= '~' ? c : '?';
  return text.size() > longest ? shown + "..." : shown;
}
