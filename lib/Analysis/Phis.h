// The values that `scf.for`, `scf.if` and `scf.while` pass around, seen alike,
// and a way to carry each as any number of parts instead.

#ifndef LANEWISE_ANALYSIS_PHIS_H
#define LANEWISE_ANALYSIS_PHIS_H

#include "mlir/IR/Builders.h"

namespace lanewise {

/// A phi node: whatever is sent through one of `sources` arrives in one of
/// `targets`.
struct Phi {
  llvm::SmallVector<mlir::OpOperand *, 2> sources;
  llvm::SmallVector<mlir::Value, 2> targets;

  mlir::Type type() const { return targets.front().getType(); }
};

/// Empty for any other op.
llvm::SmallVector<Phi> phisOf(mlir::Operation *op);

/// To carry a phi in parts, call `send` on all its sources and `receive` on
/// all its targets, leave the targets no other use, and call `flattenPhis`.
void send(mlir::OpOperand &source, mlir::ValueRange parts);
mlir::ValueRange receive(mlir::Value target, mlir::TypeRange types);
/// Whether `send` or `receive` made this op.
bool isPhiMarker(mlir::Operation *op);
/// Replaces `op`, and returns the new op.
mlir::Operation *flattenPhis(mlir::Operation *op);

/// Passes the phis that `wanted` picks through memory. `allocate` makes the
/// slot, a memref of the value's shape.
mlir::Operation *
demotePhis(mlir::Operation *op, llvm::function_ref<bool(mlir::Type)> wanted,
           llvm::function_ref<mlir::Value(mlir::MemRefType)> allocate);

/// The memref type that holds one scalar or vector.
mlir::MemRefType slotType(mlir::Type type);
void storeWhole(mlir::OpBuilder &builder, mlir::Value value, mlir::Value slot);
mlir::Value loadWhole(mlir::OpBuilder &builder, mlir::Type type,
                      mlir::Value slot);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_PHIS_H
