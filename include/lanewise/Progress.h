#ifndef LANEWISE_PROGRESS_H
#define LANEWISE_PROGRESS_H

#include <cstdint>
#include <functional>
#include <string>

namespace lanewise {

/// Told that `stage` has finished `done` of its `total` parts.
using Progress =
    std::function<void(const std::string &stage, int64_t done, int64_t total)>;

} // namespace lanewise

#endif // LANEWISE_PROGRESS_H
