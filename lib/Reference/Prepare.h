// The steps that make a user's program one that stock MLIR runs rightly on a
// CPU, in the order in which they run. A failure says why there is no
// reference.

#ifndef LANEWISE_REFERENCE_PREPARE_H
#define LANEWISE_REFERENCE_PREPARE_H

#include "mlir/IR/BuiltinOps.h"

namespace lanewise::reference {

/// Scalable vectors get their size.
void sizeScalableVectors(mlir::ModuleOp module, int64_t vscale);

/// Launches become loops over workgroups and threads.
mlir::LogicalResult serializeLaunches(mlir::ModuleOp module,
                                      int64_t subgroupSize);

/// The user's names get a prefix, so that none stands in for the C library's.
void renameSymbols(mlir::ModuleOp module);

/// Memory spaces and the signs of integer types go.
void simplifyTypes(mlir::ModuleOp module);

/// `linalg`, `tensor` and `memref` ops.
void spellArrayOps(mlir::ModuleOp module);

/// Loads, stores and transfers of vectors.
mlir::LogicalResult spellVectorAccesses(mlir::ModuleOp module);

/// Contractions, scans, masked reductions and dynamic positions.
void spellVectorArithmetic(mlir::ModuleOp module);

/// `math` ops, and arithmetic on odd widths, become scalar, and some of them
/// calls to the C library.
mlir::LogicalResult spellMath(mlir::ModuleOp module);

/// Every float becomes an `f64`, which shows the program's rounding error.
mlir::LogicalResult widenFloats(mlir::ModuleOp module);

/// The ops of these kinds under `root`, inner ones first, to be rewritten.
template <typename... Ops>
llvm::SmallVector<mlir::Operation *> collect(mlir::Operation *root) {
  llvm::SmallVector<mlir::Operation *> found;
  root->walk([&](mlir::Operation *op) {
    if (llvm::isa<Ops...>(op))
      found.push_back(op);
  });
  return found;
}

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_PREPARE_H
