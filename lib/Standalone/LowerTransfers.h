// Lowers vector transfers to contiguous ones of a low rank, or to elements.

#ifndef LANEWISE_STANDALONE_LOWERTRANSFERS_H
#define LANEWISE_STANDALONE_LOWERTRANSFERS_H

#include "mlir/IR/Operation.h"

#include <cstdint>

namespace lanewise {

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
mlir::LogicalResult lowerTransfers(mlir::Operation *root,
                                   TransferStrategy strategy,
                                   unsigned targetRank);

} // namespace lanewise

#endif // LANEWISE_STANDALONE_LOWERTRANSFERS_H
