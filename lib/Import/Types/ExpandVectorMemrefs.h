// Turns memrefs and tensors of vectors into ones of scalars, with the vector's
// dimensions last: `memref<4xvector<8xf32>>` becomes `memref<4x8xf32>`.

#ifndef LANEWISE_IMPORT_TYPES_EXPANDVECTORMEMREFS_H
#define LANEWISE_IMPORT_TYPES_EXPANDVECTORMEMREFS_H

#include "mlir/IR/Operation.h"

namespace lanewise {

/// Loads and stores of whole elements become transfers. Run `fixVscale` first.
///
/// Without `changeSignatures` this never fails: whatever reaches a signature, a
/// global or an op that cannot be expanded keeps its type. `vector.load` and
/// `vector.store` on it become `memref.load` and `memref.store`, as its
/// transfers do in `lowerTransfers`.
mlir::LogicalResult expandVectorMemrefs(mlir::Operation *root,
                                        bool changeSignatures);

} // namespace lanewise

#endif // LANEWISE_IMPORT_TYPES_EXPANDVECTORMEMREFS_H
