// Lowers every vector to native ones, each thread of a team taking its part.
// Distribution runs this with a workgroup, legalization with a single thread.

#ifndef LANEWISE_VECTORS_LOWERING_H
#define LANEWISE_VECTORS_LOWERING_H

#include "Vectors/Team.h"

namespace lanewise {

/// Is told each layout that a vector is held in.
using LayoutObserver = std::function<void(mlir::Value, const Layout &)>;

/// The vectors in `region` must be decomposed and small enough for registers.
/// A team of several threads leaves parallel loops, which belong to one thread
/// an iteration, as they are.
void lowerVectors(mlir::Region &region, Team &team,
                  const LayoutObserver &observe = nullptr);

/// Whether `type` is no vector, or one that every device has.
bool isNative(mlir::Type type);

/// Whether `root` holds only the vectors and ops that `lowerVectors` emits.
bool hasOnlyNativeVectors(mlir::Operation *root);

/// The whole way from any vectors to native ones, for code of one thread.
void legalizeVectors(mlir::Operation *function);

} // namespace lanewise

#endif // LANEWISE_VECTORS_LOWERING_H
