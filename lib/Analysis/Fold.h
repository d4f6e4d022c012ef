// Folding for the `arith` ops that a lowering makes, on scalars and vectors.
// MLIR's own folders look through a user's ops, and some change their meaning.

#ifndef LANEWISE_ANALYSIS_FOLD_H
#define LANEWISE_ANALYSIS_FOLD_H

#include "mlir/IR/Builders.h"

namespace lanewise {

/// The result of `op`, which `builder` has just made. If that is a constant or
/// an existing value, the op is erased.
mlir::Value folded(mlir::OpBuilder &builder, mlir::Operation *op);

template <typename Op, typename... Arguments>
mlir::Value createFolded(mlir::ImplicitLocOpBuilder &builder,
                         Arguments... arguments) {
  return folded(builder, Op::create(builder, arguments...));
}

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_FOLD_H
