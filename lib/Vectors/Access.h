// Every vector load and store, as an address map, a mask and a fill value.

#ifndef LANEWISE_VECTORS_ACCESS_H
#define LANEWISE_VECTORS_ACCESS_H

#include "Analysis/Index.h"
#include "Layout/Layout.h"

namespace lanewise {

/// One element's place in memory, and whether it is to be touched.
struct Cell {
  Indices indices;
  Predicate active;
};

struct Access {
  /// A memref or a tensor.
  mlir::Value memory;
  /// Empty for an access that starts at the first element.
  mlir::ValueRange origin;
  mlir::VectorType type;
  /// The dimension of `memory` that each vector dimension runs along, rising.
  DimMap dims;
  /// Whether each vector dimension may run past an edge.
  llvm::SmallVector<bool, 4> checked;
  /// These are null or have the vector's shape; `fill` may be a scalar.
  /// `offsets` add to the last index.
  mlir::Value offsets, mask, fill, stored;

  /// For the ops that `decomposeVectors` leaves.
  static std::optional<Access> of(mlir::Operation *op);
};

/// Maps the coordinates of one access to cells. The mask is the caller's.
class AddressMap {
public:
  AddressMap(IndexBuilder &index, const Access &access);
  Cell at(llvm::ArrayRef<Index> coords, const Index &offset = 0) const;

private:
  IndexBuilder &index;
  const Access &access;
  Indices origin, limits;
};

/// Reads one element, or gives `fill`.
mlir::Value loadCell(IndexBuilder &index, mlir::Value memory, const Cell &cell,
                     mlir::Value fill);
/// Returns `memory`, or the new tensor.
mlir::Value storeCell(IndexBuilder &index, mlir::Value memory, const Cell &cell,
                      mlir::Value value);

} // namespace lanewise

#endif // LANEWISE_VECTORS_ACCESS_H
