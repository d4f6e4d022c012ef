#include "Schedule/Extent.h"

#include "lanewise/Program.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>

namespace lanewise {

bool Extent::isUnknown() const {
  // A part of an unknown size, such as its heads, is unknown too.
  constexpr int64_t mostParts = 128;
  return !isExact() && most >= maxDimension / mostParts;
}

int64_t Extent::likely(int64_t guess) const {
  constexpr int64_t shortestHint = 256;
  int64_t size = hint >= shortestHint ? hint : isUnknown() ? guess : most;
  return std::max<int64_t>(std::clamp(size, least, most), 1);
}

int64_t Extent::likelyAtLeast() const {
  return std::max<int64_t>(isUnknown() ? std::clamp(hint, least, most) : most,
                           1);
}

static int64_t times(int64_t a, int64_t b) {
  return static_cast<int64_t>(
      std::min<uint64_t>(llvm::SaturatingMultiply<uint64_t>(a, b), INT32_MAX));
}

Extent Extent::operator*(const Extent &other) const {
  auto example = [](const Extent &each) {
    return each.isExact() ? each.most : each.hint;
  };
  return {times(least, other.least), times(most, other.most),
          times(multiple, other.multiple),
          times(example(*this), example(other))};
}

} // namespace lanewise
