// Lowers every vector to native ones, each thread of a team taking its part.
// Distribution runs this with a workgroup, legalization with a single thread.

#ifndef LANEWISE_VECTORS_LOWERING_H
#define LANEWISE_VECTORS_LOWERING_H

#include "Vectors/Exchange.h"
#include "Vectors/Layouts.h"

namespace lanewise {

/// The vectors in `region` must be decomposed and small enough for registers.
/// For a team of several threads they must have layouts, and each op that needs
/// scratch memory must have been lent it. Such a team leaves parallel loops,
/// which belong to one thread an iteration, as they are.
void lowerVectors(mlir::Region &region, const Team &team);

/// What `lowerVectors` needs to pass values between threads for this op.
ScratchNeed scratchFor(mlir::Operation *op, const Team &team, Layouts &layouts);

/// Whether `type` is no vector, or one that every device has.
bool isNative(mlir::Type type);

/// Whether `root` holds only the vectors and ops that `lowerVectors` emits.
bool hasOnlyNativeVectors(mlir::Operation *root);

/// The whole way from any vectors to native ones, for code of one thread.
void legalizeVectors(mlir::Operation *function);

} // namespace lanewise

#endif // LANEWISE_VECTORS_LOWERING_H
