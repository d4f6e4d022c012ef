// A sum of `f16` or `bf16` runs in `f32` and rounds once. Its terms may be
// added in any way, and a narrow total would stop growing after a few thousand.

#ifndef LANEWISE_VECTORS_WIDESUMS_H
#define LANEWISE_VECTORS_WIDESUMS_H

#include "mlir/IR/Operation.h"

namespace lanewise {

/// Takes decomposed vectors. A total that a loop only carries from one such sum
/// to the next stays wide until the loop ends.
void widenSums(mlir::Operation *kernel);

} // namespace lanewise

#endif // LANEWISE_VECTORS_WIDESUMS_H
