// Lowers and runs a module with `mlir-opt-22` and `mlir-runner-22`.

#ifndef LANEWISE_REFERENCE_STOCKTOOLS_H
#define LANEWISE_REFERENCE_STOCKTOOLS_H

#include "lanewise/Compiler.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise::reference {

/// What the module's harness writes, given `input` to read.
Compiled<std::string> runWithStockTools(mlir::ModuleOp module,
                                        llvm::StringRef input, bool optimizes);

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_STOCKTOOLS_H
