// Neighbouring results of a depthwise convolution or a pooling read overlapping
// windows. So a workgroup copies the patch under all its windows to shared
// memory once, padding included, and each tap reads it there at an offset.
//
//     patch[c, t] = x[c, first * stride + t]
//     for %k { sum[c, i] += patch[c, i * stride + %k] * w[c, %k] }
//
// The weights are a patch that does not slide.

#ifndef LANEWISE_TILE_PATCHES_H
#define LANEWISE_TILE_PATCHES_H

#include "Tile/Nest.h"

namespace lanewise {

/// A value depends on two loops only by `result * stride + tap`.
struct Slide {
  unsigned result, tap;
  int64_t stride;

  bool operator==(const Slide &) const = default;
};

struct Patch {
  /// What is copied, and the load that it comes from.
  mlir::Value value;
  mlir::memref::LoadOp load;
  llvm::SmallVector<Slide, 3> slides;

  /// The one that has this loop, or null.
  const Slide *slideOf(unsigned loop) const;
};

/// The first one slides. Empty unless the nest is one reduction over windows
/// that overlap enough. With `widens`, a value that the nest only widens is
/// copied wide.
llvm::SmallVector<Patch, 2> findPatches(const Nest &nest, bool widens = false);

} // namespace lanewise

#endif // LANEWISE_TILE_PATCHES_H
