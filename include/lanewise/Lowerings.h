// The compiler's lowerings as functions on IR, for another compiler built on
// MLIR 22 (docs/embedding.md). Errors go to the context's diagnostics.

#ifndef LANEWISE_LOWERINGS_H
#define LANEWISE_LOWERINGS_H

#include "lanewise/Compiler.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectRegistry.h"

namespace lanewise {

/// The accepted dialects, and the interfaces that the stages need on them. The
/// functions below need them loaded.
void registerDialects(mlir::DialectRegistry &registry);

/// Folds views into every access under `root` that keeps its meaning that way,
/// and erases the views that lose their last use. Emits `arith`, `memref` and
/// `vector` ops.
mlir::LogicalResult foldViews(mlir::Operation *root);

enum class TransferStrategy : uint8_t {
  /// Unrolls a transfer of few pieces, and loops over the others.
  Auto,
  /// One loop for each dimension, over a scratch buffer.
  Loops,
  Unroll,
};

/// Afterwards every transfer under `root` is contiguous and has at most
/// `targetRank` dimensions. Emits `arith`, `memref`, `scf`, `tensor`, `ub` and
/// `vector` ops.
mlir::LogicalResult
lowerTransfers(mlir::Operation *root,
               TransferStrategy strategy = TransferStrategy::Auto,
               unsigned targetRank = 1);

/// Afterwards every vector in the functions under `root` is 1-D with 2 to 4
/// elements. Also emits `math` ops.
mlir::LogicalResult lowerToNativeVectors(mlir::Operation *root,
                                         int64_t vscale = 1);

/// Runs every stage on `module`, which is left as the last one took it.
mlir::FailureOr<Program> compileModule(mlir::ModuleOp module,
                                       const CompileOptions &given);

} // namespace lanewise

#endif // LANEWISE_LOWERINGS_H
