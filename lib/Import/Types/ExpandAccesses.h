// Gives the accesses and views of a memref or tensor of vectors the vector's
// dimensions, once its type has them.

#ifndef LANEWISE_IMPORT_TYPES_EXPANDACCESSES_H
#define LANEWISE_IMPORT_TYPES_EXPANDACCESSES_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

namespace lanewise {

/// Whether `expandAccess` can do its job, asked before any type changes.
bool canExpandAccess(mlir::Operation *op, mlir::VectorType element);

/// Updates or replaces `op`, whose operands and results held `element`s.
void expandAccess(mlir::Operation *op, mlir::VectorType element);

} // namespace lanewise

#endif // LANEWISE_IMPORT_TYPES_EXPANDACCESSES_H
