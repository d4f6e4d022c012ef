#include "Import/Tensors.h"

#include "Analysis/View.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace lanewise {

RankedTensorType resultType(Operation *op) {
  return cast<RankedTensorType>(op->getResultTypes()[0]);
}

Value empty(IndexBuilder &index, RankedTensorType type, ArrayRef<Index> sizes) {
  return tensor::EmptyOp::create(index.builder, index.loc, type,
                                 dynamicSizes(index, type, sizes));
}

Value castTo(IndexBuilder &index, Type type, Value tensor) {
  return tensor.getType() == type
             ? tensor
             : tensor::CastOp::create(index.builder, index.loc, type, tensor);
}

Value fill(IndexBuilder &index, Value scalar, Value tensor) {
  return linalg::FillOp::create(index.builder, index.loc, scalar, tensor)
      .getResult(0);
}

ValueRange generic(IndexBuilder &index, ValueRange inputs, ValueRange outputs,
                   int64_t rank, ScalarBody body, int64_t along) {
  OpBuilder &builder = index.builder;
  AffineMap all = builder.getMultiDimIdentityMap(rank);
  SmallVector<AffineMap> maps;
  for (Value operand : llvm::concat<Value>(inputs, outputs)) {
    auto type = dyn_cast<ShapedType>(operand.getType());
    maps.push_back(!type                    ? all.getSubMap({})
                   : type.getRank() == rank ? all
                                            : all.dropResult(along));
  }
  SmallVector<utils::IteratorType> kinds(rank, utils::IteratorType::parallel);
  if (maps.back() != all)
    kinds[along] = utils::IteratorType::reduction;
  return linalg::GenericOp::create(
             builder, index.loc, outputs.getTypes(), inputs, outputs, maps,
             kinds,
             [&](OpBuilder &, Location loc, ValueRange elements) {
               linalg::YieldOp::create(builder, loc, body(elements));
             })
      .getResults();
}

linalg::GenericOp genericLike(OpBuilder &builder, linalg::LinalgOp op,
                              ValueRange inputs, ValueRange outputs,
                              ArrayRef<AffineMap> maps) {
  return linalg::GenericOp::create(
      builder, op.getLoc(),
      op->getNumResults() > 0 ? TypeRange(outputs) : TypeRange(), inputs,
      outputs, maps, op.getIteratorTypesArray());
}

Value generate(IndexBuilder &index, Operation *op, ArrayRef<Index> sizes,
               ElementAt element) {
  return generate(index, resultType(op), sizes, element);
}

Value generate(IndexBuilder &index, RankedTensorType type,
               ArrayRef<Index> sizes, ElementAt element) {
  return generic(index, {}, empty(index, type, sizes), std::ssize(sizes),
                 [&](ValueRange) -> SmallVector<Value> {
                   Indices coords;
                   for (size_t dim = 0; dim < sizes.size(); ++dim)
                     coords.emplace_back(linalg::IndexOp::create(
                         index.builder, index.loc, dim));
                   return {element(index, coords)};
                 })
      .front();
}

Value extract(IndexBuilder &index, Value tensor, ArrayRef<Index> coords) {
  return tensor::ExtractOp::create(index.builder, index.loc, tensor,
                                   index.emitAll(coords));
}

Value extractOr(IndexBuilder &index, Value tensor, ArrayRef<Index> coords,
                Predicate inside, function_ref<Value()> padding) {
  if (inside.isTrue())
    return extract(index, tensor, coords);
  return scf::IfOp::create(
             index.builder, index.loc, index.emit(inside),
             [&](OpBuilder &builder, Location loc) {
               scf::YieldOp::create(builder, loc,
                                    extract(index, tensor, coords));
             },
             [&](OpBuilder &builder, Location loc) {
               scf::YieldOp::create(builder, loc, padding());
             })
      .getResult(0);
}

SmallVector<OpFoldResult> mixedSizes(IndexBuilder &index, ShapedType type,
                                     ArrayRef<Index> sizes) {
  SmallVector<OpFoldResult> mixed;
  for (auto [declared, size] : llvm::zip_equal(type.getShape(), sizes))
    mixed.push_back(ShapedType::isStatic(declared) ? index.fold(declared)
                                                   : index.emit(size));
  return mixed;
}

bool takesPair(Operation *op, Value a, Value b) {
  return op && (llvm::equal(op->getOperands(), std::array{a, b}) ||
                llvm::equal(op->getOperands(), std::array{b, a}));
}

} // namespace lanewise
