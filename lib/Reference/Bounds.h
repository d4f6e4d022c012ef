// Makes the run on the CPU stop at the first access out of range, and say
// where. The device's code stays as it is without `--check`.

#ifndef LANEWISE_REFERENCE_BOUNDS_H
#define LANEWISE_REFERENCE_BOUNDS_H

#include "Reference/Speller.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise::reference {

class Bounds {
public:
  /// Puts checks before the scalar accesses, vector accesses and slices.
  void guard(mlir::ModuleOp module);

  /// Where `enabled`, `index` must be below `size`. `dim` is `allDims` for a
  /// position in the whole array.
  void check(Speller &b, mlir::Operation *access, int64_t dim,
             mlir::Value enabled, mlir::Value index, mlir::Value size);

  /// Reports the numbers that the harness wrote when a check failed.
  void report(size_t site, int64_t index, int64_t size) const;

  static constexpr int64_t allDims = -1;

private:
  struct Site {
    mlir::Location loc;
    mlir::OperationName name;
    int64_t dim;
  };

  void guardElement(mlir::Operation *access, mlir::Value shaped,
                    mlir::ValueRange indices);
  void guardSlice(mlir::Operation *slice, mlir::Value whole);

  llvm::SmallVector<Site> sites;
};

/// Does nothing unless `op` loads, stores or transfers a vector.
void guardVectorAccess(mlir::Operation *op, Bounds &bounds);

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_BOUNDS_H
