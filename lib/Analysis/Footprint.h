// The elements that an access touches, followed from a view to its source.

#ifndef LANEWISE_ANALYSIS_FOOTPRINT_H
#define LANEWISE_ANALYSIS_FOOTPRINT_H

#include "Analysis/Index.h"

#include <optional>

namespace lanewise {

/// How one dimension of a vector runs through a memref.
struct Span {
  /// For a gather and a scalable dimension.
  static constexpr int64_t unknownLength = int64_t{1} << 40;

  int64_t length;
  /// The memref's dimension, or none for a broadcast.
  std::optional<unsigned> dim;
  /// The distance between neighbours along that dimension.
  Index step = 1;

  bool isDense() const { return !dim || length == 1 || step.is(1); }
};

struct Footprint {
  mlir::Value memref;
  /// Of the first element.
  Indices indices;
  llvm::SmallVector<Span> spans;
};

/// The same elements in the memref that `footprint.memref` is a view of. There
/// is none for a buffer, and where a span would run from one row into the next.
std::optional<Footprint> followView(IndexBuilder &index, Footprint footprint);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_FOOTPRINT_H
