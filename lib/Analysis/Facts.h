// What is known about an integer before the program runs: its range and its
// alignment. Bounds checks, wide accesses and 32-bit indexing all rest on this.

#ifndef LANEWISE_ANALYSIS_FACTS_H
#define LANEWISE_ANALYSIS_FACTS_H

#include "mlir/IR/Value.h"
#include "llvm/ADT/DenseMap.h"

#include <cstdint>
#include <limits>

namespace lanewise {

/// Holds for an integer read as signed, or for every element of a vector.
struct Facts {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();
  /// A power of two that divides the value.
  int64_t multiple = 1;

  static Facts exactly(int64_t value);
  bool within(int64_t low, int64_t high) const {
    return min >= low && max <= high;
  }
  bool fitsInt32() const { return within(INT32_MIN, INT32_MAX); }

  Facts operator+(const Facts &other) const;
  Facts operator*(const Facts &other) const;
  /// Holds for a value that is either this or the other.
  Facts operator|(const Facts &other) const;
};

/// Records on `op` what its result cannot show by itself, such as the range of
/// a value that the host computed.
void assumeFacts(mlir::Operation *op, const Facts &facts);

/// Remembers values by address: drop it, or `clear` it, after erasing ops.
class FactCache {
public:
  Facts of(mlir::Value value);
  void clear() { known.clear(); }

private:
  Facts derive(mlir::Value value);
  Facts deriveResult(mlir::Operation *op);

  llvm::DenseMap<mlir::Value, Facts> known;
  unsigned depth = 0;
};

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_FACTS_H
