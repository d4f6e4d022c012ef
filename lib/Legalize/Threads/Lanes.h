// Builds ops that know a thread's place in its subgroup and its workgroup.

#ifndef LANEWISE_LEGALIZE_THREADS_LANES_H
#define LANEWISE_LEGALIZE_THREADS_LANES_H

#include "lanewise/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace lanewise {

/// How a kernel's threads fall into subgroups.
struct Geometry {
  Geometry(mlir::gpu::GPUFuncOp kernel, const Target &target);

  int64_t subgroups() const { return llvm::divideCeilSigned(threads, lanes); }
  bool hasFullSubgroups() const { return threads % lanes == 0; }

  std::array<int64_t, 3> block = {1, 1, 1};
  int64_t threads = 1;
  /// 1 on a target without subgroups.
  int64_t lanes;
  /// Whether to reduce with the device's subgroup arithmetic.
  bool reducesLanes;
};

class LaneBuilder : public mlir::ImplicitLocOpBuilder {
public:
  /// Builds before `op`.
  LaneBuilder(mlir::Operation *op, const Geometry &geometry)
      : ImplicitLocOpBuilder(op->getLoc(), op), geometry(geometry) {}

  mlir::Value index(int64_t value);
  mlir::Value word(int64_t value);
  mlir::Value asWord(mlir::Value index);
  /// `a * factor + b`, on indices.
  mlir::Value scaleAndAdd(mlir::Value a, int64_t factor, mlir::Value b);
  mlir::Value isBelow(mlir::Value a, mlir::Value b);

  mlir::Value laneId();
  mlir::Value subgroupId();
  /// The thread's number in its workgroup, with x changing fastest.
  mlir::Value threadNumber();

  /// Moves a scalar or a vector of any type by shuffles of `i32`. The mode is
  /// `xor` or `idx`.
  mlir::Value shuffle(mlir::Value value, mlir::Value offset,
                      mlir::gpu::ShuffleMode mode);
  /// Whether the lane that an `i32` names has its bit in `ActiveLanesOp`.
  mlir::Value isActive(mlir::Value activeLanes, mlir::Value lane);

  /// Runs `body` under a condition.
  void when(mlir::Value condition, llvm::function_ref<void()> body);
  /// Folds `body(counter, carried)` over 0 to `end`. `first` may be null.
  mlir::Value
  loop(mlir::Value end, int64_t step, mlir::Value first,
       llvm::function_ref<mlir::Value(mlir::Value, mlir::Value)> body);

  const Geometry &geometry;

private:
  mlir::Value shuffleInteger(mlir::Value value, mlir::Value offset,
                             mlir::gpu::ShuffleMode mode);
};

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_THREADS_LANES_H
