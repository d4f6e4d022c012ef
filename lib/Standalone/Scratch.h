// Memory that holds one vector, so that a loop can index its rows.

#ifndef LANEWISE_STANDALONE_SCRATCH_H
#define LANEWISE_STANDALONE_SCRATCH_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace lanewise {

struct Scratch {
  /// A `memref<vector<AxBxC>>`.
  mlir::Value whole;
  /// The same memory as, for instance, a `memref<AxBxvector<C>>`.
  mlir::Value rows;
};

/// Allocates for `user` outside the sequential loops around it, so that the
/// stack does not grow. `rows` indexes the first `rowDims` dimensions.
Scratch allocateScratch(mlir::Operation *user, mlir::VectorType type,
                        unsigned rowDims);

} // namespace lanewise

#endif // LANEWISE_STANDALONE_SCRATCH_H
