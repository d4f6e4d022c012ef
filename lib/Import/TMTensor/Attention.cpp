// The plain softmax(QK^T)V, which fusion turns into flash attention.

#include "Analysis/View.h"
#include "Import/TMTensor/KernelWriter.h"
#include "Import/Tensors.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Ops on batches of matrices, in `f32` at least.
class Algebra {
public:
  Algebra(KernelWriter &writer, Type wide, int64_t rank)
      : writer(writer), builder(writer.builder), wide(wide), rank(rank) {}

  Value room(Type element, ArrayRef<Index> sizes) {
    return empty(writer.index,
                 RankedTensorType::get(staticShape(sizes), element), sizes);
  }

  Value filled(ArrayRef<Index> sizes, double value) {
    return fill(writer.index, builder.real(wide, value).value(),
                room(wide, sizes));
  }

  /// An operand of a lower rank has one element for each row.
  Value apply(ValueRange inputs, Value output,
              function_ref<Num(const Nums &)> body) {
    return generic(
               writer.index, inputs, output, rank,
               [&](ValueRange each) -> SmallVector<Value> {
                 return {body(builder(each)).value()};
               },
               rank - 1)
        .front();
  }

  Value converted(Value tensor, Type element) {
    if (getElementTypeOrSelf(tensor) == element)
      return tensor;
    return apply(tensor, room(element, sizesOf(writer.index, tensor)),
                 [&](const Nums &x) { return convert(x[0], element); });
  }

  Value product(Value left, Value right, bool isTransposed,
                ArrayRef<Index> sizes) {
    auto m = static_cast<unsigned>(rank - 2);
    unsigned n = m + 1, k = m + 2;
    auto map = [&](unsigned rows, unsigned columns) {
      auto dims = llvm::to_vector(llvm::seq(m));
      dims.append({rows, columns});
      return AffineMap::getMultiDimMapWithTargets(rank + 1, dims,
                                                  builder.getContext());
    };
    SmallVector<utils::IteratorType> kinds(rank, utils::IteratorType::parallel);
    kinds.push_back(utils::IteratorType::reduction);
    SmallVector<Value> factors = {converted(left, wide),
                                  converted(right, wide)};
    Value zeros = filled(sizes, 0);
    return linalg::GenericOp::create(
               builder, zeros.getType(), factors, zeros,
               ArrayRef{map(m, k), isTransposed ? map(n, k) : map(k, n),
                        map(m, n)},
               kinds,
               [&](OpBuilder &, Location, ValueRange each) {
                 Nums x = builder(each);
                 linalg::YieldOp::create(builder, (x[2] + x[0] * x[1]).value());
               })
        .getResult(0);
  }

  /// With `mayBeEmpty`, a row that is all masked gives zeros.
  Value softmax(Value scores, ArrayRef<Index> sizes, bool mayBeEmpty) {
    double lowest =
        -APFloat::getLargest(cast<FloatType>(wide).getFloatSemantics())
             .convertToDouble();
    Value maxima = apply(
        scores, filled(sizes.drop_back(), mayBeEmpty ? lowest : -INFINITY),
        [](const Nums &x) { return max(x[0], x[1]); });
    Value powers =
        apply({scores, maxima}, room(wide, sizes),
              [](const Nums &x) { return (x[0] - x[1]).apply<math::ExpOp>(); });
    Value totals = apply(powers, filled(sizes.drop_back(), 0),
                         [](const Nums &x) { return x[0] + x[1]; });
    return apply({powers, totals}, room(wide, sizes), [&](const Nums &x) {
      Num share = x[0] / x[1];
      return mayBeEmpty ? select(x[1] == 0, 0, share) : share;
    });
  }

private:
  KernelWriter &writer;
  numbers::NumBuilder &builder;
  Type wide;
  int64_t rank;
};

} // namespace

Arrays lower(KernelWriter &writer, tm_tensor::AttentionOp op) {
  numbers::NumBuilder &builder = writer.builder;
  auto inputs = llvm::map_to_vector(
      op.getInputs(), [&](Value array) { return writer.tensorOf(array); });
  bool needsF64 = llvm::any_of(op->getOperands(), [](Value array) {
    return getElementTypeOrSelf(array).isF64();
  });
  Type wide = needsF64 ? Type(builder.getF64Type()) : builder.getF32Type();
  Indices sizes = sizesOf(writer.index, inputs[0]);
  int64_t rank = std::ssize(sizes);
  Algebra algebra(writer, wide, rank);

  Index depth = sizes.back();
  Num scale;
  if (op.getScale())
    scale = builder.real(wide, op.getScale()->convertToDouble());
  else if (depth.isConstant())
    scale = builder.real(wide,
                         1 / std::sqrt(std::max<int64_t>(depth.constant(), 1)));
  else
    scale = convert(max(writer.word(depth), 1), wide).apply<math::RsqrtOp>();

  sizes.back() = sizeOf(writer.index, inputs[1], rank - 2);
  SmallVector<Value> terms = {
      algebra.product(inputs[0], inputs[1], /*isTransposed=*/true, sizes)};
  bool hasMask = inputs.size() == 4;
  if (hasMask)
    terms.push_back(inputs[3]);
  Value scores =
      algebra.apply(terms, algebra.room(wide, sizes), [&](const Nums &x) {
        Num score = x[0] * scale;
        if (!hasMask)
          return score;
        return x[1].isFloat() ? score + convert(x[1], wide)
                              : select(x[1], score, -INFINITY);
      });
  Value weights = algebra.softmax(scores, sizes, hasMask);
  sizes.back() = sizeOf(writer.index, inputs[2], rank - 1);
  return {algebra.converted(
      algebra.product(weights, inputs[2], /*isTransposed=*/false, sizes),
      getElementTypeOrSelf(op.getOutputs().front()))};
}

} // namespace lanewise
