// What hides keys from a query in attention, or queries from a key in its
// gradients, read from the step of the reduction. The code calls either "keys".

#ifndef LANEWISE_TILE_KEYMASKS_H
#define LANEWISE_TILE_KEYMASKS_H

#include "Tile/Nest.h"

namespace lanewise {

/// Sums of a few such numbers cannot wrap.
constexpr int64_t modestNumber = int64_t{1} << 40;

/// A key is hidden unless `sign * key + sum(terms) + constant <= 0`.
struct KeyBound {
  int64_t sign = 0, constant = 0;
  llvm::SmallVector<std::pair<mlir::Value, int64_t>, 2> terms;
};

struct KeyMask {
  /// No bounds if the reduction has no such mask.
  static KeyMask of(const Nest &nest, const ReductionLoop &reduction);

  bool hidesLast() const {
    return llvm::any_of(bounds,
                        [](const KeyBound &each) { return each.sign > 0; });
  }
  bool isFinite() const { return std::isfinite(largestSum); }

  llvm::SmallVector<KeyBound, 2> bounds;
  /// A key's weight, or its score, and what the weight is multiplied by.
  mlir::Value weight, values;
  /// What is added to the mask. Their magnitudes must stay below `largestSum`.
  llvm::SmallVector<mlir::Value, 2> summands;
  double largestSum = INFINITY;
  /// Of a finite mask: a key is seen if each condition is as given.
  llvm::SmallVector<std::pair<mlir::Value, bool>, 2> conditions;
};

} // namespace lanewise

#endif // LANEWISE_TILE_KEYMASKS_H
