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

/// Replaces an op on whole arrays by plainer ones, if it is not one of those.
void lowerArrayOp(mlir::RewriterBase &rewriter, mlir::Operation *op,
                  bool checks);
void lowerWinograd(mlir::RewriterBase &rewriter, mlir::Operation *op);

/// Replaces `linalg` ops on constants by their results, where that is cheap,
/// and writes out sparse constants.
void foldConstants(mlir::ModuleOp module);

/// Before `normalize`: dialects, types and sizes.
mlir::LogicalResult checkDialectsAndTypes(mlir::func::FuncOp entry,
                                          const Target &target);
/// After it: every op, where it stands, and the target's limits.
mlir::LogicalResult checkOps(mlir::func::FuncOp entry, const Target &target);

/// Leaves no `affine` op.
void lowerAffine(mlir::Operation *root);

} // namespace lanewise

#endif // LANEWISE_IMPORT_IMPORT_H
