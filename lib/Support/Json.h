// Reads JSON files that may be damaged, and prints JSON for people to read.

#ifndef LANEWISE_SUPPORT_JSON_H
#define LANEWISE_SUPPORT_JSON_H

#include "Support/Names.h"

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace lanewise {

using Json = nlohmann::ordered_json;

/// Indents only what does not fit on a line.
std::string printJson(const Json &json);

/// A value in a JSON file. Each accessor throws an `Error` that names the file
/// and the place if the value is not what it asks for.
class JsonField {
public:
  /// The file's top object, whose `format` must be at most `format`. Each
  /// complaint about its contents ends with `remedy`.
  static JsonField load(const std::filesystem::path &file, int64_t format,
                        const std::string &remedy);
  /// The top value of `text`, which complaints call `name`.
  static JsonField parse(const std::string &name, std::string_view text,
                         const std::string &remedy);

  bool isString() const;
  bool isArray() const;
  bool has(const std::string &key) const;

  JsonField operator[](const std::string &key) const;
  std::vector<JsonField> items() const;
  std::vector<JsonField> items(size_t count) const;
  std::vector<std::pair<std::string, JsonField>> members() const;
  bool boolean() const;
  std::string string() const;
  int64_t integer(int64_t min = std::numeric_limits<int64_t>::min(),
                  int64_t max = std::numeric_limits<int64_t>::max()) const;
  /// The position of this string in `names`.
  size_t oneOf(std::span<const char *const> names) const;

  template <typename Enum>
  Enum named() const {
    return static_cast<Enum>(oneOf(namesOf<Enum>));
  }

  /// `read` of each item.
  template <typename Read>
  auto map(Read read) const {
    std::vector<decltype(read(*this))> values;
    for (const JsonField &item : items())
      values.push_back(read(item));
    return values;
  }

  [[noreturn]] void fail(const std::string &problem) const;

private:
  struct Document;
  JsonField child(const Json &json, const std::string &step) const;

  std::shared_ptr<const Document> document;
  const Json *value = nullptr;
  std::string place;
};

} // namespace lanewise

#endif // LANEWISE_SUPPORT_JSON_H
