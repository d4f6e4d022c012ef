// Runs a program without inputs in the reference, and gives what it prints.

#ifndef LANEWISE_UNITTESTS_REFERENCE_INTERPRETED_H
#define LANEWISE_UNITTESTS_REFERENCE_INTERPRETED_H

#include "lanewise/Reference.h"
#include "lanewise/Values.h"

#include <gmock/gmock.h>

namespace lanewise {

/// The results, separated by semicolons, or else why there are none.
inline std::string spelled(const Compiled<Outputs> &outputs) {
  if (!outputs.value)
    return outputs.diagnostics;
  std::string text;
  for (const Array &result : outputs.value->results)
    text += (text.empty() ? "" : "; ") + summarize(result);
  return text;
}

inline std::string interpreted(const std::string &source,
                               const ReferenceOptions &options = {}) {
  return spelled(runReference({"test", source}, options, {}));
}

} // namespace lanewise

#endif // LANEWISE_UNITTESTS_REFERENCE_INTERPRETED_H
