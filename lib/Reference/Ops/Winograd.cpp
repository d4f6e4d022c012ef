// The three transforms of a Winograd convolution F(m, r), each a product of a
// small matrix, a tile and that matrix transposed.
//
// The matrices come from interpolation at five or three points and infinity.
// Row j of G is the powers of point j times a scale, and so is column j of A^T.
// B^T is then whatever makes the convolution exact. MLIR's documentation leaves
// the points and scales open, so those here are the ones that it chooses.

#include "Reference/Formula.h"
#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <cmath>

using namespace mlir;

namespace lanewise::reference {
namespace {

using Matrix = SmallVector<SmallVector<double>>;

struct Algorithm {
  int64_t m, r;
  /// All but infinity, which comes last.
  SmallVector<double> points;
  SmallVector<double> filterScales, outputScales;

  /// Of the polynomial with these many coefficients, at point `j`.
  double power(size_t j, int64_t exponent, int64_t coefficients) const {
    if (j == points.size())
      return exponent == coefficients - 1;
    return std::pow(points[j], exponent);
  }
  Matrix filter() const;
  Matrix input() const;
  Matrix output() const;
};

Algorithm algorithmOf(linalg::WinogradConv2DFmr kind) {
  switch (kind) {
  case linalg::WinogradConv2DFmr::F_2_3:
    return {2, 3, {0, -1, 1}, {-1, 0.5, 0.5, 1}, {1, 1, 1, 1}};
  case linalg::WinogradConv2DFmr::F_4_3:
    return {4,
            3,
            {0, -1, 1, -2, 2},
            {1, -1. / 3, -1. / 3, 1. / 12, 1. / 12, 1},
            {4, 8, 8, 4, 4, 16}};
  case linalg::WinogradConv2DFmr::F_2_5:
    return {2,
            5,
            {0, -1, 1, -0.5, 2},
            {1, 1. / 6, -1. / 6, -4. / 15, 1. / 60, 1},
            {8, 16, 16, 32, 16, 8}};
  }
  llvm_unreachable("every algorithm is listed");
}

Matrix Algorithm::filter() const {
  Matrix g(m + r - 1);
  for (auto [j, row] : llvm::enumerate(g))
    for (int64_t k = 0; k < r; ++k)
      row.push_back(filterScales[j] * power(j, k, r));
  return g;
}

Matrix Algorithm::output() const {
  Matrix at(m);
  for (auto [i, row] : llvm::enumerate(at))
    for (auto [j, scale] : llvm::enumerate(outputScales))
      row.push_back(scale * power(j, i, m));
  return at;
}

/// Row j is the polynomial that is 1 at point j and 0 at the others.
Matrix Algorithm::input() const {
  Matrix bt(m + r - 1);
  for (auto [j, row] : llvm::enumerate(bt)) {
    double divisor = filterScales[j] * outputScales[j];
    row.assign(bt.size(), 0);
    row[0] = 1;
    for (auto [other, root] : llvm::enumerate(points)) {
      if (other == j)
        continue;
      for (size_t k = row.size(); k-- > 0;)
        row[k] = (k > 0 ? row[k - 1] : 0) - (root * row[k]);
      divisor *= j < points.size() ? points[j] - root : 1;
    }
    for (double &coefficient : row)
      coefficient /= divisor;
  }
  return bt;
}

/// Multiplies tiles on both sides. A side of size 1 is left as it is.
class TileProduct {
public:
  TileProduct(Matrix matrix, Format format)
      : matrix(std::move(matrix)), format(format),
        multiplyAdd(Formula::named("math.fma", format, format)) {}

  View operator()(const View &tile) const {
    return onTheLeft(onTheLeft(tile).permuted({1, 0})).permuted({1, 0});
  }

private:
  View onTheLeft(const View &tile) const {
    if (tile.sizes[0] == 1)
      return tile;
    View product = View::allocate({std::ssize(matrix), tile.sizes[1]});
    for (Walk at(product.sizes); at; ++at) {
      Scalar sum = Scalar::ofReal(0);
      for (auto [k, factor] : llvm::enumerate(matrix[at.coords()[0]]))
        sum = multiplyAdd(
            Scalar::ofReal(format.round(factor)),
            tile.get(tile.address({static_cast<int64_t>(k), at.coords()[1]})),
            sum);
      product.set(product.address(at.coords()), sum);
    }
    return product;
  }

  Matrix matrix;
  Format format;
  Formula multiplyAdd;
};

/// From `[F, H, W, C]` to `[H, W, C, F]`.
void run(Frame &frame, linalg::WinogradFilterTransformOp op, const View &in,
         const View &out) {
  TileProduct transform(algorithmOf(op.getFmr()).filter(),
                        frame.formatOf(op.getType()));
  View from = in.permuted({0, 3, 1, 2}), to = out.permuted({3, 2, 0, 1});
  frame.checkSizes(Coords(from.sizes).take_front(2),
                   Coords(to.sizes).take_front(2));
  frame.forEach(Coords(to.sizes).take_front(2), [&](Coords at) {
    copyChecked(frame, transform(from.at(at)), to.at(at));
  });
}

/// Visits each tile of an `[N, H, W, C]` image, `size` on a side, with its
/// match among the transformed `[H, W, tile row, tile column, N, C]`.
void forEachTile(Frame &frame, const View &image, const View &transformed,
                 int64_t step, int64_t size,
                 function_ref<void(const View &, const View &)> visit) {
  View planes = image.permuted({0, 3, 1, 2}),
       tiles = transformed.permuted({4, 5, 2, 3, 0, 1});
  frame.checkSizes(Coords(planes.sizes).take_front(2),
                   Coords(tiles.sizes).take_front(2));
  frame.forEach(Coords(tiles.sizes).take_front(4), [&](Coords at) {
    Sizes start, counts;
    for (size_t dim : {0, 1}) {
      start.push_back(at[2 + dim] * step);
      counts.push_back(transformed.sizes[dim] == 1 ? 1 : size);
      frame.checkIndex(1 + dim, start[dim] + counts[dim] - 1,
                       image.sizes[1 + dim]);
    }
    if (!frame.halted)
      visit(planes.at(at.take_front(2)).slice(start, counts), tiles.at(at));
  });
}

void run(Frame &frame, linalg::WinogradInputTransformOp op, const View &in,
         const View &out) {
  Algorithm algorithm = algorithmOf(op.getFmr());
  TileProduct transform(algorithm.input(), frame.formatOf(op.getType()));
  forEachTile(frame, in, out, algorithm.m, algorithm.m + algorithm.r - 1,
              [&](const View &from, const View &to) {
                copyChecked(frame, transform(from), to);
              });
}

/// Like a convolution, it adds to its destination.
void run(Frame &frame, linalg::WinogradOutputTransformOp op, const View &in,
         const View &out) {
  Algorithm algorithm = algorithmOf(op.getFmr());
  Format format = frame.formatOf(op.getType());
  TileProduct transform(algorithm.output(), format);
  Formula add = Formula::named("arith.addf", format, format);
  forEachTile(frame, out, in, algorithm.m, algorithm.m,
              [&](const View &to, const View &from) {
                View terms = transform(from);
                frame.forEach(to.sizes, [&](Coords at) {
                  to.set(to.address(at), add(to.get(to.address(at)),
                                             terms.get(terms.address(at))));
                });
              });
}

} // namespace

void addWinogradOps(OpTable &table) {
  table.addSteps<linalg::WinogradFilterTransformOp,
                 linalg::WinogradInputTransformOp,
                 linalg::WinogradOutputTransformOp>([](Frame &frame, auto op) {
    if (!Format(op.getType()).isFloat())
      return frame.giveUp("is defined only for floats");
    View out = frame.take(op.getOutput());
    run(frame, op, frame.view(op->getOperand(0)), out);
    frame.set(op.getResult(), std::move(out));
  });
}

} // namespace lanewise::reference
