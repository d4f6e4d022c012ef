// Turns memrefs and tensors of vectors into ones of scalars, with the vector's
// dimensions last: `memref<4xvector<8xf32>>` becomes `memref<4x8xf32>`.

#ifndef LANEWISE_IMPORT_TYPES_EXPANDVECTORMEMREFS_H
#define LANEWISE_IMPORT_TYPES_EXPANDVECTORMEMREFS_H

#include "mlir/IR/Operation.h"

namespace lanewise {

/// Run `fixVscale` first. Without `changeSignatures`, what comes from or goes
/// to a function's boundary or a global keeps its type, and is accessed by
/// whole elements only.
mlir::LogicalResult expandVectorMemrefs(mlir::Operation *root,
                                        bool changeSignatures);

} // namespace lanewise

#endif // LANEWISE_IMPORT_TYPES_EXPANDVECTORMEMREFS_H
