// Every op that only moves elements, as a map from a result element to the
// operand element that it is.

#ifndef LANEWISE_VECTORS_REARRANGEMENT_H
#define LANEWISE_VECTORS_REARRANGEMENT_H

#include "Analysis/Index.h"
#include "Layout/Layout.h"

#include <functional>

namespace lanewise {

/// A scalar's shape is empty.
llvm::ArrayRef<int64_t> shapeOf(mlir::Value value);
int64_t numElements(mlir::Value value);

struct Rearrangement {
  /// Scalars or vectors.
  llvm::SmallVector<mlir::Value, 2> sources;
  /// Where the element at the given coordinates comes from, counting row-major
  /// through one source after another.
  std::function<Index(IndexBuilder &, llvm::ArrayRef<Index>)> position;
  /// Whether constant coordinates give a constant position.
  bool isStatic = true;

  static std::optional<Rearrangement> of(mlir::Value result);
};

/// For a rearrangement that keeps dimensions whole (a broadcast, a transpose, a
/// change of unit dimensions): the result dimension that each dimension of its
/// only operand follows.
std::optional<DimMap> followedDims(mlir::Operation *op);

template <typename T>
llvm::SmallVector<T, 4> pick(llvm::ArrayRef<T> values, llvm::ArrayRef<int> map,
                             const T &none) {
  return llvm::map_to_vector<4>(
      map, [&](int dim) { return dim == noDim ? none : values[dim]; });
}

} // namespace lanewise

#endif // LANEWISE_VECTORS_REARRANGEMENT_H
