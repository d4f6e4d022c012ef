// Answers questions about the shapes of views from the ops that made them.

#ifndef LANEWISE_ANALYSIS_SHAPEQUERIES_H
#define LANEWISE_ANALYSIS_SHAPEQUERIES_H

#include "mlir/IR/Block.h"

namespace lanewise {

/// Replaces each `memref.dim` of a subview by the size that the subview got.
void resolveViewSizes(mlir::Operation *root);

/// Replaces `memref.dim` and the like by the values that they stand for. Only
/// the function's arguments are still asked, once, at its start.
void resolveShapeQueries(mlir::Block &function);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_SHAPEQUERIES_H
