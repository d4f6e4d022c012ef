// Makes loads, stores and transfers address the buffer behind their views.

#ifndef LANEWISE_STANDALONE_FOLDVIEWS_H
#define LANEWISE_STANDALONE_FOLDVIEWS_H

#include "mlir/IR/Operation.h"

namespace lanewise {

/// Folds views into every access under `root` that keeps its meaning that way,
/// and erases the views that lose their last use. Emits `arith`, `memref` and
/// `vector` ops.
mlir::LogicalResult foldViews(mlir::Operation *root);

} // namespace lanewise

#endif // LANEWISE_STANDALONE_FOLDVIEWS_H
