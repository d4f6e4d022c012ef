// Runs of `linalg` ops on buffers that can share one loop nest, and pass their
// values to each other in registers.

#ifndef LANEWISE_TILE_FUSION_H
#define LANEWISE_TILE_FUSION_H

#include "Layout/Layout.h"
#include "Pipeline/Options.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace lanewise {

/// Ops over one parallel domain. At most one of them also reduces.
struct Group {
  struct Member {
    mlir::linalg::LinalgOp op;
    /// Where each of its loops lies among the group's dimensions: the parallel
    /// ones in the order of the first output, then the reduced ones.
    DimMap loops;

    /// The group dimension of each index of `operand`; `noDim` for index 0.
    DimMap dimsOf(mlir::OpOperand &operand) const;
  };

  int parallelRank = 0;
  llvm::SmallVector<Member, 2> members;

  /// Null if none reduces.
  const Member *reducer() const;
};

/// Leaves out the ops that only `lowerPerElement` can run.
llvm::SmallVector<Group> findGroups(mlir::Block &block);

/// How an op with one output folds values into it.
struct Combiner {
  mlir::Operation *op;
  /// What is folded in.
  mlir::Value term;
};
std::optional<Combiner> combinerOf(mlir::linalg::LinalgOp op);

/// Replaces the group by a tile program.
mlir::LogicalResult vectorize(const Group &group, const Options &options);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_H
