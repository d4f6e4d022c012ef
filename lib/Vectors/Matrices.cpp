#include "Vectors/Matrices.h"

#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Vectors/Generators.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

void collect(Value value, const Placement &placement, DenseSet<Value> &seen,
             MatrixExpression &expression) {
  if (!isa<VectorType>(value.getType()) || isSplat(value) ||
      !seen.insert(value).second)
    return;
  Operation *op = value.getDefiningOp();
  if (placement.home(value) || !op || !isElementwise(op) ||
      op->getNumResults() != 1) {
    expression.leaves.push_back(value);
    return;
  }
  for (Value operand : op->getOperands())
    collect(operand, placement, seen, expression);
  expression.ops.push_back(op);
}

} // namespace

std::string matrixElementName(Value factor) {
  std::string name = factor.getDefiningOp<arith::ExtUIOp>() ? "u" : "";
  llvm::raw_string_ostream(name)
      << getElementTypeOrSelf(beforeWidening(factor));
  return name;
}

const MatrixShape *findMatrixShape(ArrayRef<MatrixShape> listed,
                                   StringRef input, StringRef accumulator,
                                   ArrayRef<int64_t> sizes) {
  const MatrixShape *best = nullptr;
  for (const MatrixShape &shape : listed)
    if (shape.input == input && shape.accumulator == accumulator &&
        sizes[0] % shape.m == 0 && sizes[1] % shape.n == 0 &&
        sizes[2] % shape.k == 0 &&
        (!best || shape.m * shape.n * shape.k > best->m * best->n * best->k))
      best = &shape;
  return best;
}

const MatrixShape *findMatrixShape(const Reduction &reduction,
                                   ArrayRef<MatrixShape> listed) {
  if (listed.empty() || !reduction.isMatrixProduct())
    return nullptr;
  std::string input = matrixElementName(reduction.factors[0].value), sum;
  llvm::raw_string_ostream(sum)
      << getElementTypeOrSelf(reduction.accumulator.value);
  return input == matrixElementName(reduction.factors[1].value)
             ? findMatrixShape(listed, input, sum, reduction.space)
             : nullptr;
}

Layout matrixGrid(const MatrixShape &shape, ArrayRef<int64_t> sizes,
                  int64_t lanes, int64_t threads) {
  Shape grid = {sizes[0] / shape.m, sizes[1] / shape.n, sizes[2] / shape.k};
  LayoutBuilder builder(grid, {1, 1, 1}, lanes);
  // Matrices cannot be padded, so only even shares are given out.
  auto share = [&](unsigned dim) {
    int64_t count = grid[dim] / builder.threadsAlong(dim);
    return count % 2 == 0 ? sizes[dim] / builder.threadsAlong(dim) : 0;
  };
  while (builder.threadsUsed() < threads && (share(0) || share(1)))
    builder.split(share(0) > share(1) ? 0 : 1);
  Layout layout = builder.build();
  layout.fragment = Fragment{.rows = shape.m,
                             .columns = shape.n,
                             .isUnsigned = shape.input.starts_with('u')};
  return layout;
}

int64_t matrixExchangeBytes(const MatrixShape &shape, ArrayRef<int64_t> sizes,
                            const Layout &grid, int64_t inputBytes,
                            int64_t accumulatorBytes) {
  int64_t rows = sizes[0] / grid.localShape()[0];
  return std::max({rows * sizes[1] * accumulatorBytes,
                   rows * sizes[2] * inputBytes,
                   shape.k * sizes[1] * inputBytes});
}

std::optional<Layout> matrixSpace(const Reduction &reduction,
                                  const Team &team) {
  const MatrixShape *shape = findMatrixShape(reduction, team.matrices);
  if (!shape || team.threads < team.lanes || team.lanes == 1)
    return std::nullopt;
  Layout grid = matrixGrid(*shape, reduction.space, team.lanes, team.threads);
  auto bytesOf = [](Value value) {
    return storageBytes(getElementTypeOrSelf(value));
  };
  if (matrixExchangeBytes(*shape, reduction.space, grid,
                          bytesOf(beforeWidening(reduction.factors[0].value)),
                          bytesOf(reduction.accumulator.value)) >
      team.exchangeBytes)
    return std::nullopt;
  return grid;
}

Layout operandLayout(const Layout &space, const Reduction &reduction,
                     unsigned operand, const Team &team) {
  Layout layout = space.project(operand == 2 ? reduction.accumulator.dims
                                             : reduction.factors[operand].dims);
  if (!space.fragment)
    return layout;
  const MatrixShape &shape = *findMatrixShape(reduction, team.matrices);
  bool isUnsigned = shape.input.starts_with('u');
  const Fragment fragments[] = {
      {shape.m, shape.k, Fragment::Use::Left, isUnsigned},
      {shape.k, shape.n, Fragment::Use::Right, isUnsigned},
      {shape.m, shape.n, Fragment::Use::Accumulator}};
  layout.fragment = fragments[operand];
  return layout;
}

MatrixExpression matrixExpression(Value value, const Placement &placement) {
  MatrixExpression expression;
  DenseSet<Value> seen;
  collect(value, placement, seen, expression);
  return expression;
}

Type matrixType(const Fragment &fragment, Type element) {
  return MatrixType::get(element.getContext(), fragment.rows, fragment.columns,
                         element, static_cast<MatrixUse>(fragment.use));
}

Registers splatMatrices(Site &site, Value scalar, const Layout &layout) {
  Value matrix = SplatMatrixOp::create(
      site.builder, site.loc, matrixType(*layout.fragment, scalar.getType()),
      scalar);
  return Registers(layout.numRegisters(), {matrix});
}

Registers mapMatrices(Site &site, const MatrixExpression &expression,
                      ArrayRef<Registers> leaves, Value result) {
  OpBuilder &builder = site.builder;
  SmallVector<Value> matrices;
  for (const Element &matrix : leaves.front())
    matrices.push_back(matrix.value);
  Value length = MatrixLengthOp::create(
      builder, site.loc, builder.getIndexType(), matrices[0].getType());
  SmallVector<Value> bounds = site.index.emitAll({0, 1});
  auto loop = scf::ForOp::create(builder, site.loc, bounds[0], length,
                                 bounds[1], matrices);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(loop.getBody());
  Value at = loop.getInductionVar();
  for (auto [i, matrix] : llvm::enumerate(matrices)) {
    IRMapping scalars;
    for (auto [leaf, registers] : llvm::zip_equal(expression.leaves, leaves))
      scalars.map(leaf, ExtractElementOp::create(builder, site.loc,
                                                 getElementTypeOrSelf(leaf),
                                                 registers[i].value, at));
    for (Operation *op : expression.ops) {
      SmallVector<Value> operands;
      for (Value operand : op->getOperands())
        operands.push_back(isSplat(operand) ? emitSplat(builder, operand)
                                            : scalars.lookupOrDefault(operand));
      scalars.map(op->getResult(0),
                  applyToPieces(builder, op, operands)->getResult(0));
    }
    matrix = InsertElementOp::create(builder, site.loc, matrix.getType(),
                                     scalars.lookup(result),
                                     loop.getRegionIterArg(i), at);
  }
  scf::YieldOp::create(builder, site.loc, matrices);
  return Registers(
      llvm::map_range(loop.getResults(), [](Value v) { return Element{v}; }));
}

Registers multiplyMatrices(Site &site, const Layout &space,
                           const Registers &left, const Registers &right,
                           Registers sums) {
  Shape local = space.localShape();
  for (int64_t k = 0; k < local[2]; ++k)
    for (int64_t m = 0; m < local[0]; ++m)
      for (int64_t n = 0; n < local[1]; ++n) {
        Value &sum = sums[m * local[1] + n].value;
        sum = MultiplyAddOp::create(
            site.builder, site.loc, sum.getType(), left[m * local[2] + k].value,
            right[k * local[1] + n].value, sum, space.fragment->isUnsigned,
            space.fragment->isUnsigned);
      }
  return sums;
}

} // namespace lanewise
