// Every kind of global becomes a `memref.global`. One without a value is a
// weight, and a mutable one is state that outlasts the call.

#ifndef LANEWISE_IMPORT_GLOBALS_H
#define LANEWISE_IMPORT_GLOBALS_H

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// The global that `op` uses, or null.
mlir::SymbolRefAttr globalUsedBy(mlir::Operation *op);

/// Moves the globals that are used to the top module, under names that differ
/// from each other and from `entry`.
void gatherGlobals(mlir::ModuleOp module, llvm::StringRef entry);

/// Rewrites the globals of `ml_program`, and resources that have no value. They
/// must have been gathered.
mlir::LogicalResult lowerGlobals(mlir::ModuleOp module);

} // namespace lanewise

#endif // LANEWISE_IMPORT_GLOBALS_H
