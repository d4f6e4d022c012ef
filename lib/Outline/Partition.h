// Sorts the ops of the entry function into those of the host and of each
// kernel.
//
// The host runs integer arithmetic, allocations, and the loops and conditions
// around parallel regions. Any other op without effects belongs to no one, and
// is copied into each kernel that needs it.

#ifndef LANEWISE_OUTLINE_PARTITION_H
#define LANEWISE_OUTLINE_PARTITION_H

#include "Schedule/Schedule.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace lanewise {

/// Ops of one block that run as one dispatch, in order.
struct Dispatch {
  llvm::SmallVector<mlir::Operation *> ops;
  /// Null for one workgroup.
  mlir::Value groupsX, groupsY;
  /// Only for a thread program.
  std::optional<std::array<int32_t, 3>> threads;
  std::optional<KernelSchedule> schedule;
};

/// Replaces an `scf.forall` or `gpu.launch` by its body under a guard, with a
/// grid that keeps within the target's limits.
Dispatch expandGrid(mlir::Operation *op, const Target &target);

class Partition {
public:
  Partition(mlir::func::FuncOp entry, const Target &target);

  /// Whether the launch plan has or can compute the value.
  bool isOnHost(mlir::Value value) const { return onHost.contains(value); }

  std::vector<Dispatch> dispatches;

private:
  void visit(mlir::Block &block);
  void visit(mlir::Operation *op);
  void visitGrid(mlir::Operation *op);
  void visitControlFlow(mlir::Operation *op);
  void runOnDevice(mlir::Operation *op);
  void needOnHost(mlir::Operation *op);
  mlir::Value readBack(mlir::Value value, mlir::Operation *before);
  bool hostCanCompute(mlir::Operation *op) const;

  const Target &target;
  llvm::DenseSet<mlir::Value> onHost;
  /// Whether the last dispatch can take more ops.
  bool open = false;
};

/// Whether kernels take a copy of the op instead of its result.
bool isRecomputable(mlir::Operation *op);

} // namespace lanewise

#endif // LANEWISE_OUTLINE_PARTITION_H
