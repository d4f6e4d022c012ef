// Sizes past which a program is refused, before work on it can exhaust the
// stack, the memory or the user's patience (docs/programs.md).

#ifndef LANEWISE_IMPORT_LIMITS_H
#define LANEWISE_IMPORT_LIMITS_H

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Of regions and calls.
constexpr int64_t maxNesting = 100;

/// For the parser, which recurses without a limit of its own.
mlir::LogicalResult checkTextLimits(llvm::StringRef text,
                                    mlir::StringAttr fileName);

/// For the functions as they will be with their calls inlined.
mlir::LogicalResult checkLimits(mlir::ModuleOp module);

} // namespace lanewise

#endif // LANEWISE_IMPORT_LIMITS_H
