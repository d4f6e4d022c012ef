// Whole files in and out, with errors that name the file and the cause.

#ifndef LANEWISE_SUPPORT_FILES_H
#define LANEWISE_SUPPORT_FILES_H

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace lanewise {

std::string readFile(const std::filesystem::path &path);
void writeFile(const std::filesystem::path &path, std::string_view contents);
void writeFile(const std::filesystem::path &path,
               std::span<const std::string_view> pieces);
/// Makes a folder and its parents, unless they exist.
void makeFolder(const std::filesystem::path &path);

/// The start of some text from a file, with nothing that a terminal would obey.
std::string excerpt(std::string_view text, size_t longest = 60);

template <typename Range>
std::string_view asBytes(const Range &items) {
  return {reinterpret_cast<const char *>(items.data()),
          std::span(items).size_bytes()};
}

} // namespace lanewise

#endif // LANEWISE_SUPPORT_FILES_H
