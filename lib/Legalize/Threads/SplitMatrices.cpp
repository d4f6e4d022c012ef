// A matrix as a row-major grid of native ones.

#include "Legalize/Threads/Matrices.h"

using namespace mlir;

namespace lanewise {
namespace {

class SplitMatrices : public MatrixForm {
public:
  explicit SplitMatrices(MatrixShape tile) : tile(std::move(tile)) {}

  SmallVector<Type> partsOf(MatrixType type) const override {
    auto [rows, columns] = gridOf(type);
    auto [height, width] = extentIn(tile, type.getUse());
    return SmallVector<Type>(
        rows * columns, MatrixType::get(type.getContext(), height, width,
                                        type.getElementType(), type.getUse()));
  }

  Parts rewrite(LaneBuilder &builder, Operation *op,
                ArrayRef<ValueRange> operands) const override {
    if (auto product = dyn_cast<MultiplyAddOp>(op))
      return multiply(builder, product, operands);
    return repeatForParts(builder, op, operands);
  }

private:
  std::array<int64_t, 2> gridOf(Type type) const {
    auto matrix = cast<MatrixType>(type);
    auto [rows, columns] = extentIn(tile, matrix.getUse());
    return {matrix.getRows() / rows, matrix.getColumns() / columns};
  }

  Parts multiply(LaneBuilder &builder, MultiplyAddOp op,
                 ArrayRef<ValueRange> operands) const {
    auto [depth, columns] = gridOf(op.getRight().getType());
    Parts sums = operands[2];
    for (int64_t k = 0; k < depth; ++k)
      for (auto [i, sum] : llvm::enumerate(sums))
        sum = MultiplyAddOp::create(
            builder, sum.getType(), operands[0][i / columns * depth + k],
            operands[1][k * columns + i % columns], sum, op.getUnsignedLeft(),
            op.getUnsignedRight());
    return sums;
  }

  Parts repeatForParts(LaneBuilder &builder, Operation *op,
                       ArrayRef<ValueRange> operands) const {
    std::optional<MatrixAccess> access = MatrixAccess::of(op);
    auto type =
        access ? access->type : cast<MatrixType>(op->getResultTypes()[0]);
    auto [rows, columns] = extentIn(tile, type.getUse());
    int64_t across = gridOf(type)[1];
    Parts results;
    SmallVector<Type> parts = partsOf(type);
    for (int64_t i = 0; i < std::ssize(parts); ++i) {
      SmallVector<Value> own;
      for (ValueRange operand : operands)
        own.push_back(operand[operand.size() == 1 ? 0 : i]);
      if (access) {
        Value row = builder.index(i / across * rows);
        own.pop_back_n(access->indices.size() + 1);
        own.append(access->indicesOf(builder, row,
                                     builder.index(i % across * columns)));
        own.push_back(access->stride);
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
