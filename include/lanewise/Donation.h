#ifndef LANEWISE_DONATION_H
#define LANEWISE_DONATION_H

#include <cstdint>
#include <string>

namespace lanewise {

/// A tensor argument whose buffer a result may take over.
struct Donation {
  int64_t argument = 0;
  /// Empty for each function that has a tensor there.
  std::string entry;
};

/// From `N` or `FUNCTION:N`. Throws `Error`.
Donation parseDonation(const std::string &text);

} // namespace lanewise

#endif // LANEWISE_DONATION_H
