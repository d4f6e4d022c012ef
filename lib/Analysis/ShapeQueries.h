// Answers questions about the shapes of views from the ops that made them.

#ifndef LANEWISE_ANALYSIS_SHAPEQUERIES_H
#define LANEWISE_ANALYSIS_SHAPEQUERIES_H

#include "mlir/IR/Block.h"

namespace lanewise {

/// Replaces `memref.dim` and the like by the values that they stand for. Only
/// the function's arguments are still asked, once, at its start.
void resolveShapeQueries(mlir::Block &function);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_SHAPEQUERIES_H
