// Front ends widen values freely: to f32 before a product, and to f64 before a
// comparison with a Python number. These find the narrow form, where it gives
// exactly the same result.

#ifndef LANEWISE_ANALYSIS_NARROWING_H
#define LANEWISE_ANALYSIS_NARROWING_H

#include "Analysis/Facts.h"

#include "mlir/IR/Builders.h"

namespace lanewise {

/// Whether `type`, a float, holds every value that the scalar `value` can have.
bool fitsExactly(mlir::Value value, mlir::FloatType type, FactCache &facts);

/// Computes such a value in that type, beside the ops that computed it.
mlir::Value narrowTo(mlir::Value value, mlir::FloatType type);

/// What can replace the scalar `op` without the widening behind it, or null.
mlir::Value withoutNeedlessWidening(mlir::OpBuilder &builder,
                                    mlir::Operation *op, FactCache &facts);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_NARROWING_H
