// A matrix as a row-major grid of native ones.

#include "Legalize/Threads/Matrices.h"

using namespace mlir;
using gpu::MMAMatrixType;

namespace lanewise {
namespace {

class SplitMatrices : public MatrixForm {
public:
  explicit SplitMatrices(MatrixShape tile) : tile(std::move(tile)) {}

  SmallVector<Type> partsOf(MMAMatrixType type) const override {
    auto [rows, columns] = gridOf(type);
    return SmallVector<Type>(rows * columns,
                             MMAMatrixType::get(extentIn(tile, type),
                                                type.getElementType(),
                                                type.getOperand()));
  }

  Parts rewrite(LaneBuilder &builder, Operation *op,
                ArrayRef<ValueRange> operands) const override {
    if (auto product = dyn_cast<gpu::SubgroupMmaComputeOp>(op))
      return multiply(builder, product, operands);
    return repeatForParts(builder, op, operands);
  }

private:
  std::array<int64_t, 2> gridOf(Type type) const {
    auto matrix = cast<MMAMatrixType>(type);
    auto [rows, columns] = extentIn(tile, matrix);
    return {matrix.getShape()[0] / rows, matrix.getShape()[1] / columns};
  }

  Parts multiply(LaneBuilder &builder, gpu::SubgroupMmaComputeOp op,
                 ArrayRef<ValueRange> operands) const {
    auto [depth, columns] = gridOf(op.getOpB().getType());
    Parts sums = operands[2];
    for (int64_t k = 0; k < depth; ++k)
      for (auto [i, sum] : llvm::enumerate(sums))
        sum = gpu::SubgroupMmaComputeOp::create(
            builder, sum.getType(), operands[0][i / columns * depth + k],
            operands[1][k * columns + i % columns], sum, nullptr, nullptr);
    return sums;
  }

  Parts repeatForParts(LaneBuilder &builder, Operation *op,
                       ArrayRef<ValueRange> operands) const {
    std::optional<MatrixAccess> access = MatrixAccess::of(op);
    auto type =
        access ? access->type : cast<MMAMatrixType>(op->getResultTypes()[0]);
    auto [rows, columns] = extentIn(tile, type);
    int64_t across = gridOf(type)[1];
    Parts results;
    SmallVector<Type> parts = partsOf(type);
    for (int64_t i = 0; i < std::ssize(parts); ++i) {
      SmallVector<Value> own;
      for (ValueRange operand : operands)
        own.push_back(operand[operand.size() == 1 ? 0 : i]);
      if (access) {
        Value row = builder.index(i / across * rows);
        own.pop_back_n(access->indices.size());
        own.append(access->indicesOf(builder, row,
                                     builder.index(i % across * columns)));
      }
      Operation *copy = builder.clone(*op);
      copy->setOperands(own);
      for (Value result : copy->getResults()) {
        result.setType(parts[i]);
        results.push_back(result);
      }
    }
    return results;
  }

  MatrixShape tile;
};

} // namespace

std::unique_ptr<MatrixForm> splitMatrices(const MatrixShape &tile) {
  return std::make_unique<SplitMatrices>(tile);
}

} // namespace lanewise
