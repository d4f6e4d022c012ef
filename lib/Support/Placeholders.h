// Messages with places for values that are known only later.

#ifndef LANEWISE_SUPPORT_PLACEHOLDERS_H
#define LANEWISE_SUPPORT_PLACEHOLDERS_H

#include <span>
#include <string>

namespace lanewise {

/// `message` with `values[N]` for each `{N}`.
inline std::string fillPlaceholders(std::string message,
                                    std::span<const std::string> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    std::string place = "{" + std::to_string(i) + "}";
    for (size_t at = message.find(place); at != std::string::npos;
         at = message.find(place, at + values[i].size()))
      message.replace(at, place.size(), values[i]);
  }
  return message;
}

} // namespace lanewise

#endif // LANEWISE_SUPPORT_PLACEHOLDERS_H
