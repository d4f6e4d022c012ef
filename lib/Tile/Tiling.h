// Tile sizes for a group of fused ops.

#ifndef LANEWISE_TILE_TILING_H
#define LANEWISE_TILE_TILING_H

#include "Tile/Fusion.h"

namespace lanewise {

/// A reducer that sums products of two of its inputs, perhaps widened.
struct Factors {
  /// In the op's body, and the operands that they come from.
  std::array<mlir::Value, 2> values;
  std::array<mlir::OpOperand *, 2> operands;
};
std::optional<Factors> factorsOf(const Group::Member &reducer);

struct Tiling {
  /// For each group dimension. A size of 1 leaves it out of the vectors.
  Shape sizes;
  std::optional<KernelSchedule> schedule;
};

/// `bounds` holds the most that each group dimension can be.
mlir::FailureOr<Tiling> chooseTiling(const Group &group, const Shape &bounds,
                                     const Options &options);

} // namespace lanewise

#endif // LANEWISE_TILE_TILING_H
