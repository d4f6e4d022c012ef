// Fits a kernel's cooperative matrices to the target. They stay as they are if
// it lists their shapes, are split if one of its shapes divides them all, and
// are emulated otherwise.

#ifndef LANEWISE_LEGALIZE_THREADS_MATRICES_H
#define LANEWISE_LEGALIZE_THREADS_MATRICES_H

#include "Dialect/Dialect.h"
#include "Legalize/Threads/Lanes.h"

namespace lanewise {

/// Rewrites a thread program's `gpu.subgroup_mma` ops as those of our dialect.
mlir::LogicalResult adoptGpuMatrices(mlir::gpu::GPUFuncOp kernel);

/// Writes what the target's matrices have no instruction for as a loop over
/// each lane's elements.
void loopOverElements(mlir::gpu::GPUFuncOp kernel, const Geometry &geometry,
                      const Target &target);

/// With `rolled`, ops that cannot stay are emulated in loops, however many.
void lowerMatrices(mlir::gpu::GPUFuncOp kernel, const Geometry &geometry,
                   const Target &target, bool rolled);

/// One way to hold a matrix in several values, and to compute on those.
class MatrixForm {
public:
  using Parts = llvm::SmallVector<mlir::Value>;

  MatrixForm() = default;
  MatrixForm(const MatrixForm &) = delete;
  MatrixForm &operator=(const MatrixForm &) = delete;
  virtual ~MatrixForm() = default;

  virtual llvm::SmallVector<mlir::Type> partsOf(MatrixType type) const = 0;
  /// The parts of a matrix op's result, from the parts of each operand.
  virtual Parts rewrite(LaneBuilder &builder, mlir::Operation *op,
                        llvm::ArrayRef<mlir::ValueRange> operands) const = 0;
};

/// Native matrices of the size of `tile`.
std::unique_ptr<MatrixForm> splitMatrices(const MatrixShape &tile);
/// Vectors, with the elements dealt out to the lanes in turn.
std::unique_ptr<MatrixForm> emulatedMatrices(const Geometry &geometry);

/// Emulates `ops`, which are all of the kernel's matrix ops, in little code.
void rollMatrices(mlir::gpu::GPUFuncOp kernel,
                  llvm::ArrayRef<mlir::Operation *> ops,
                  const Geometry &geometry);

/// A matrix load or store.
struct MatrixAccess {
  static std::optional<MatrixAccess> of(mlir::Operation *op);
  /// The indices of an element. The last one may run past its dimension, just
  /// as the stride does.
  llvm::SmallVector<mlir::Value>
  indicesOf(LaneBuilder &builder, mlir::Value row, mlir::Value column) const;

  MatrixType type;
  mlir::Value memref;
  mlir::ValueRange indices;
  mlir::Value stride;
  bool transposed;
};

/// `arith` has no signed types, so only a cast can make or use an `si8`.
mlir::Value recast(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                   mlir::Type type);

/// Copies the body of a map or a reduction, and gives what it yields.
mlir::Value applyBody(mlir::OpBuilder &builder, mlir::Operation *op,
                      mlir::ValueRange arguments);

inline mlir::gpu::MMAElementwiseOp kindOf(MatrixArithmeticOp op) {
  return mlir::cast<mlir::gpu::MMAElementwiseOpAttr>(op.getKind()).getValue();
}

/// What `gpu.subgroup_mma_elementwise` does to scalars or vectors.
mlir::Value applyElementwise(LaneBuilder &builder,
                             mlir::gpu::MMAElementwiseOp kind,
                             mlir::ValueRange operands);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_THREADS_MATRICES_H
