#include "Layout/Layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using llvm::ArrayRef;

namespace lanewise {

LayoutBuilder::LayoutBuilder(ArrayRef<int64_t> shape, ArrayRef<int64_t> runs,
                             int64_t firstThreadStride)
    : shape(shape), runs(runs), threads(shape.size(), 1), digits(shape.size()),
      nextStride(firstThreadStride) {}

int64_t LayoutBuilder::repeats(unsigned dim, int64_t moreThreads) const {
  return llvm::divideCeilSigned(shape[dim],
                                runs[dim] * threads[dim] * moreThreads);
}

Shape LayoutBuilder::localShapeAfterSplit(unsigned dim) const {
  Shape local;
  for (unsigned other = 0; other < shape.size(); ++other)
    local.push_back(repeats(other, other == dim ? 2 : 1) * runs[other]);
  return local;
}

void LayoutBuilder::split(unsigned dim) {
  digits[dim].insert(digits[dim].begin(), {2, nextStride});
  threads[dim] *= 2;
  nextStride *= 2;
}

Layout LayoutBuilder::build() const {
  llvm::SmallVector<Layout::Dim> dims;
  for (unsigned dim = 0; dim < shape.size(); ++dim) {
    // A dimension that one thread holds whole needs no padding.
    if (threads[dim] == 1) {
      dims.push_back({shape[dim], {{shape[dim]}}});
      continue;
    }
    dims.push_back({shape[dim], {{repeats(dim)}}});
    dims.back().digits.append(digits[dim]);
    dims.back().digits.push_back({runs[dim]});
  }
  return Layout(dims);
}

Layout matrixGrid(int64_t rows, int64_t columns, const Fragment &fragment,
                  int64_t lanes, int64_t threads, bool byRows) {
  Shape share = {rows, columns};
  llvm::SmallVector<unsigned> splits;
  // Matrices cannot be padded, so only even shares are given out.
  auto length = [&](int axis) {
    return share[axis] % 2 == 0 ? share[axis] * fragment.extent(axis) : 0;
  };
  while (lanes << splits.size() < threads && (length(0) || length(1))) {
    splits.push_back(length(0) > (byRows ? 0 : length(1)) ? 0 : 1);
    share[splits.back()] /= 2;
  }
  // Subgroups take turns down the rows, and neighbouring columns stay together.
  LayoutBuilder builder({rows, columns}, {1, share[1]}, lanes);
  for (unsigned dim : splits)
    builder.split(dim);
  Layout layout = builder.build();
  layout.fragment = fragment;
  return layout;
}

Layout blockedLayout(ArrayRef<int64_t> shape, int64_t run, int64_t lanes,
                     int64_t threads, int across) {
  if (shape.empty())
    return {};
  unsigned last = shape.size() - 1;
  Shape runs(shape.size(), 1);
  runs[last] = run;
  if (across != noDim)
    runs[across] = 4;
  LayoutBuilder builder(shape, runs);
  while (builder.threadsUsed() < threads) {
    // Long rows get more threads only when no outer dimension can use them,
    // which keeps a row within a subgroup.
    auto order = llvm::to_vector(llvm::reverse(llvm::seq(last + 1)));
    if (builder.threadsAlong(last) >= lanes)
      std::rotate(order.begin(), order.begin() + 1, order.end());
    std::optional<unsigned> best;
    int64_t least = 0;
    for (unsigned dim : order) {
      int64_t registers = llvm::product_of(builder.localShapeAfterSplit(dim));
      // A later choice has to save a fifth of the registers to win.
      if (builder.canSplit(dim) && (!best || registers * 5 < least * 4)) {
        best = dim;
        least = registers;
      }
    }
    if (!best)
      break;
    builder.split(*best);
  }
  return builder.build();
}

} // namespace lanewise
