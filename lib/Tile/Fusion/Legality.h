// When a nest may be computed inside its reader. `Savings.h` says if it pays.

#ifndef LANEWISE_TILE_FUSION_LEGALITY_H
#define LANEWISE_TILE_FUSION_LEGALITY_H

#include "Tile/Nest.h"
#include "lanewise/Target.h"

namespace lanewise {

/// In ops, at any depth.
int64_t lengthOf(mlir::scf::ParallelOp nest);
bool isTooLong(mlir::scf::ParallelOp nest);

using Loads = llvm::SmallVector<mlir::memref::LoadOp, 4>;

/// Those of `reader` that read what `producer` stores.
Loads loadsFrom(const Nest &producer, const Nest &reader);

/// Whether a reduction reads the same element for several of its results.
bool isRepeated(const Nest &nest, mlir::memref::LoadOp load);
/// Whether several results share the element.
bool isBroadcast(const Nest &nest, mlir::memref::LoadOp load);
/// Whether an online softmax reads it once for each of its scores.
bool isScore(const Nest &nest, mlir::memref::LoadOp load);
bool isFactor(const Nest &nest, mlir::memref::LoadOp load);

/// Why not, as far as that shows without trying. Empty if it may.
llvm::StringRef objectionToInlining(const Nest &producer, const Nest &reader,
                                    const Loads &loads, const Target &target);
/// Why `fused` cannot take the place of `reader`. Empty if it can.
llvm::StringRef objectionTo(mlir::scf::ParallelOp fused, const Nest &reader,
                            const Target &target);

/// Whether `reader` can also store what it loads from the memref, and so write
/// all of it.
bool canStoreAgain(const Nest &reader, mlir::Value memref);
/// Makes it do so.
void storeAgain(mlir::scf::ParallelOp reader, mlir::Value memref);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_LEGALITY_H
