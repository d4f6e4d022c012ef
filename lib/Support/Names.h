// How the values of an enumeration are spelled in files and messages.

#ifndef LANEWISE_SUPPORT_NAMES_H
#define LANEWISE_SUPPORT_NAMES_H

#include <array>
#include <string>
#include <string_view>

namespace lanewise {

/// Specialized as an array of the names, in the enumeration's order.
template <typename Enum>
inline constexpr auto namesOf = nullptr;

template <typename Enum>
std::string nameOf(Enum value) {
  return namesOf<Enum>.at(static_cast<size_t>(value));
}

/// `names` with commas between them.
template <typename Range>
std::string listOf(const Range &names) {
  std::string list;
  for (const auto &name : names)
    list.append(list.empty() ? "" : ", ").append(name);
  return list;
}

} // namespace lanewise

#endif // LANEWISE_SUPPORT_NAMES_H
