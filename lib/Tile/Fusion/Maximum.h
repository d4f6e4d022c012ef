// The maximum that a softmax subtracts from its scores.

#ifndef LANEWISE_TILE_FUSION_MAXIMUM_H
#define LANEWISE_TILE_FUSION_MAXIMUM_H

#include "Tile/Nest.h"

namespace lanewise {

bool isMaximum(const Fold &fold);
bool isMaximum(const ReductionLoop &reduction);
bool findsMaximum(const Nest &nest);

/// Whether the nest's reductions are single loops of one length, side by side.
bool runOverSameKeys(const Nest &nest);

/// In a softmax of several passes, finds the maximum with `maxnumf`, which
/// takes one instruction where `maximumf` takes seven.
void cheapenMaximum(const Nest &nest);

/// A maximum that passed over NaN, as one that did not. The total of the powers
/// is NaN if a score is, or if the maximum is infinite.
mlir::Value withNan(mlir::ImplicitLocOpBuilder &builder, mlir::Value maximum,
                    mlir::Value hasNoNan);

/// Sees through any number of float extensions.
mlir::Value unwidened(mlir::Value value);
mlir::Value floatConstant(mlir::ImplicitLocOpBuilder &builder, mlir::Type type,
                          double value);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_MAXIMUM_H
