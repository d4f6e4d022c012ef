// A size is never a reason to refuse: what does not fit workgroup or private
// memory goes to a buffer in which each workgroup or thread has a slice.

#ifndef LANEWISE_VECTORS_ALLOCATIONS_H
#define LANEWISE_VECTORS_ALLOCATIONS_H

#include "Analysis/LaunchedKernel.h"

namespace lanewise {

enum class Owner : uint8_t { Workgroup, Thread };

/// Finds room for each allocation that has no memory space: `budget` bytes in
/// the owner's own memory, the rest in a slice of a buffer.
mlir::LogicalResult placeAllocations(LaunchedKernel &kernel, Owner owner,
                                     int64_t budget);
/// The same for some of them.
mlir::LogicalResult
placeAllocations(LaunchedKernel &kernel,
                 llvm::ArrayRef<mlir::Operation *> allocations, Owner owner,
                 int64_t budget);

} // namespace lanewise

#endif // LANEWISE_VECTORS_ALLOCATIONS_H
