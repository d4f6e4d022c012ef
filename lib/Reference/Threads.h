// Runs a `gpu.launch` on one CPU thread. The threads of a workgroup take turns,
// each running up to the next op at which threads meet.

#ifndef LANEWISE_REFERENCE_THREADS_H
#define LANEWISE_REFERENCE_THREADS_H

#include "Reference/Speller.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace lanewise::reference {

/// The values of a launch's body, each in an array with one slot a thread.
class Workgroup {
public:
  /// `b` stands in front of `launch`.
  Workgroup(Speller &b, mlir::gpu::LaunchOp launch, int64_t subgroupSize);

  /// A new array, which lasts for the launch.
  mlir::Value perThread(mlir::Type type);
  mlir::Value get(mlir::Value value, mlir::Value thread);
  void set(mlir::Value value, mlir::Value thread, mlir::Value contents);
  /// `active` holds an `i1` for each thread, or is null for all of them.
  void forThreads(mlir::Value active,
                  llvm::function_ref<void(mlir::Value thread)> body);

  Speller &b;
  mlir::gpu::LaunchOp launch;
  mlir::Value threads, subgroupSize;

private:
  mlir::Value slotsOf(mlir::Value value);

  llvm::DenseMap<mlir::Value, mlir::Value> slots;
};

/// Whether threads exchange values at `op`.
bool isCollective(mlir::Operation *op);
mlir::LogicalResult emitCollective(Workgroup &group, mlir::Operation *op,
                                   mlir::Value active);

/// Matrices become vectors, which the lanes for which `isFirstLane` holds work
/// on alone.
mlir::LogicalResult spellMatrices(mlir::gpu::LaunchOp launch,
                                  mlir::Value isFirstLane);

/// Replaces a launch whose body has no `gpu` op left but barriers and
/// collectives. Each thread gets its own `threadMemory`, once for the launch.
mlir::LogicalResult
runInLockstep(mlir::gpu::LaunchOp launch,
              llvm::ArrayRef<mlir::Operation *> threadMemory,
              int64_t subgroupSize);

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_THREADS_H
