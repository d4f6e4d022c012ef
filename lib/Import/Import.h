// The import stage: one function in accepted ops, or a refusal.

#ifndef LANEWISE_IMPORT_IMPORT_H
#define LANEWISE_IMPORT_IMPORT_H

#include "Analysis/LaunchedKernel.h"
#include "Schedule/Options.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

mlir::LogicalResult runImport(mlir::ModuleOp module, const Options &options);

/// Leaves only the entry function, with all calls and kernels inlined.
mlir::FailureOr<mlir::func::FuncOp> inlineIntoEntry(mlir::ModuleOp module,
                                                    llvm::StringRef name);

/// Rewrites ops that are other spellings of accepted ones. Memory spaces go,
/// except on the workgroup memory of thread programs.
void normalize(mlir::ModuleOp module, const Options &options);

/// Replaces a gather, scatter, bitcast, pack, unpack, Winograd transform or
/// poison array. Leaves any other op alone.
void lowerArrayOp(mlir::RewriterBase &rewriter, mlir::Operation *op);

/// Replaces `linalg` ops on constants by their results, where that is cheap.
void foldConstants(mlir::func::FuncOp entry);

/// Replaces the comparisons that the ranges of their operands decide.
void decideComparisons(mlir::func::FuncOp entry);
/// Where sizes are known to be equal, makes operands of what a `linalg.generic`
/// extracts, and splits or merges of reshapes. False if nothing changes.
bool useEqualSizes(mlir::func::FuncOp entry);

/// Before `normalize`: dialects, types and sizes.
mlir::LogicalResult checkDialectsAndTypes(mlir::func::FuncOp entry,
                                          const Target &target);
/// After it: every op, where it stands, and the target's limits.
mlir::LogicalResult checkOps(mlir::func::FuncOp entry, const Target &target);

/// A new, contiguous buffer with the same contents.
mlir::Value copyOf(mlir::OpBuilder &builder, mlir::Value memref);

/// Leaves no `affine` op.
void lowerAffine(mlir::Operation *root);

/// Canonicalizes all but `vector` ops, whose lowering is ours.
void simplify(mlir::Operation *root);

} // namespace lanewise

#endif // LANEWISE_IMPORT_IMPORT_H
