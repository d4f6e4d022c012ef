// Which buffers an op reads and writes.

#ifndef LANEWISE_ANALYSIS_EFFECTS_H
#define LANEWISE_ANALYSIS_EFFECTS_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"
#include "llvm/ADT/SetVector.h"

namespace lanewise {

/// Names a buffer: a root memref, or the symbol of a global.
using BufferId = const void *;
BufferId bufferOf(mlir::Value memref);

struct Effects {
  llvm::SmallSetVector<BufferId, 8> reads, writes;

  /// Of `op` and all the ops in it.
  static Effects of(mlir::Operation *op);
  /// Of `op` alone.
  static Effects ownOf(mlir::Operation *op);

  bool empty() const { return reads.empty() && writes.empty(); }
  /// Whether the order of the two matters.
  bool conflictsWith(const Effects &other) const;
  Effects &operator|=(const Effects &other);
};

bool inWorkgroupMemory(mlir::Value memref);
mlir::MemRefType inWorkgroupMemory(mlir::MemRefType type);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_EFFECTS_H
