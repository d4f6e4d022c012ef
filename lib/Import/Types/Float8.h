// `f8E4M3FN` and `f8E5M2` are only ways to store a number: later stages see
// their bits, as `i8`. An op on them widens its operands and rounds its result.

#ifndef LANEWISE_IMPORT_TYPES_FLOAT8_H
#define LANEWISE_IMPORT_TYPES_FLOAT8_H

#include "lanewise/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Ops on whole tensors must have become `linalg` ops.
void lowerFloat8(mlir::ModuleOp module, const Target &target);

} // namespace lanewise

#endif // LANEWISE_IMPORT_TYPES_FLOAT8_H
