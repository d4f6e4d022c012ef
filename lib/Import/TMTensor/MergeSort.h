// A stable merge sort by any order, which can stop at the first few elements.
//
// A thread sorts a few elements in registers. Then each pass merges pairs of
// sorted runs: a thread finds by bisection where its part of the merged run
// starts in the two (its "merge path"), and merges from there. Passes run in
// workgroup memory while runs fit, and then as one dispatch each.
//
// For a selection, no run keeps more than is wanted, so from that length on
// each pass has half the work of the one before.

#ifndef LANEWISE_IMPORT_TMTENSOR_MERGESORT_H
#define LANEWISE_IMPORT_TMTENSOR_MERGESORT_H

#include "Import/TMTensor/KernelWriter.h"

namespace lanewise {

struct SortRequest {
  /// Tensors of one shape, to be sorted along their last dimension.
  Arrays keys;
  /// Whether the first must come before the second, by an element of each key.
  llvm::function_ref<Num(const Nums &, const Nums &)> precedes;
  /// Whether that is short enough to be written out many times.
  bool isCheap = false;
  bool needsPositions = false;
  /// How many of the first elements of each line will be read.
  std::optional<int64_t> wanted;
};

/// The sorted keys, and then the `i32` position that each element came from.
/// A line may be longer than what is wanted, and holds nothing useful there.
Arrays mergeSort(KernelWriter &writer, const SortRequest &request);

} // namespace lanewise

#endif // LANEWISE_IMPORT_TMTENSOR_MERGESORT_H
