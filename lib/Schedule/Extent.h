// What is known of a size before the program runs. Proofs take its bounds and
// its factor, and only estimates take the hint.

#ifndef LANEWISE_SCHEDULE_EXTENT_H
#define LANEWISE_SCHEDULE_EXTENT_H

#include <cstdint>

namespace lanewise {

/// What a size of which nothing is known is taken for: in the kernel for small
/// problems and in fusion, and in the kernel for all others.
constexpr int64_t smallSize = 768, largeSize = 4096;

struct Extent {
  Extent(int64_t size = 1) : least(size), most(size), multiple(size) {}
  Extent(int64_t least, int64_t most, int64_t multiple, int64_t hint)
      : least(least), most(most), multiple(multiple), hint(hint) {}

  bool isExact() const { return least == most; }
  /// Whether its bound says little more than that it is a size.
  bool isUnknown() const;
  bool isMultipleOf(int64_t unit) const { return multiple % unit == 0; }
  /// The size to plan for. A small hint may come from a toy example, and counts
  /// as none.
  int64_t likely(int64_t guess = largeSize) const;
  /// The same, where planning for too few is the safe error.
  int64_t likelyAtLeast() const;

  /// Saturates, since no array has more than 2^31 elements.
  Extent operator*(const Extent &other) const;

  int64_t least, most, multiple;
  /// Its size in the front end's example, or 0.
  int64_t hint = 0;
};

} // namespace lanewise

#endif // LANEWISE_SCHEDULE_EXTENT_H
