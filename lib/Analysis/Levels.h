// Who will run an op, before the function is cut into kernels.

#ifndef LANEWISE_ANALYSIS_LEVELS_H
#define LANEWISE_ANALYSIS_LEVELS_H

#include "mlir/IR/Operation.h"

namespace lanewise {

enum class Level : uint8_t { Host, Workgroup, Thread };

/// `Host` outside all parallel loops and launches.
Level levelOf(mlir::Operation *op);

/// Whether the launch plan is sure to step through the block.
bool runsOnHost(mlir::Block &block);

/// Whether a value is integer arithmetic on the arguments and their sizes.
bool isKnownOnHost(mlir::Value value, llvm::DenseMap<mlir::Value, bool> &cache);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_LEVELS_H
