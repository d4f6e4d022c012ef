// What the C API's handles hold, and how exceptions end at its border.

#ifndef LANEWISE_CAPI_HANDLES_H
#define LANEWISE_CAPI_HANDLES_H

#include "lanewise-c/Runtime.h"
#include "lanewise/Error.h"
#include "lanewise/Runtime.h"

struct LanewiseProgram : lanewise::Program {};
struct LanewiseDevice : lanewise::Device {};

namespace lanewise {

void setLastError(const char *message);

/// Returns `action()`, or null or false if that throws.
template <typename Action>
auto guarded(Action action) -> decltype(action()) {
  try {
    return action();
  } catch (const std::exception &error) {
    setLastError(error.what());
    return {};
  }
}

inline std::string orElse(const char *text, const char *fallback = "") {
  return text ? text : fallback;
}

/// The parts of `text`, which may be null, between its commas.
inline std::vector<std::string> splitAtCommas(const char *text) {
  std::vector<std::string> parts;
  std::istringstream list(orElse(text));
  for (std::string part; std::getline(list >> std::ws, part, ',');)
    parts.push_back(part);
  return parts;
}

} // namespace lanewise

#endif // LANEWISE_CAPI_HANDLES_H
