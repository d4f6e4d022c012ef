// Gives each workgroup or private allocation the one word type that SPIR-V
// allows it, and checks that all of them fit the target.

#ifndef LANEWISE_LEGALIZE_MEMORY_ARRAYS_H
#define LANEWISE_LEGALIZE_MEMORY_ARRAYS_H

#include "Legalize/Memory/Access.h"
#include "lanewise/Target.h"

namespace lanewise {

/// Makes every access to an allocation one to a flat array at the start of
/// `body`: of `vector<4xi32>` if some access is as wide and the others allow
/// it, of `i64` for 64-bit atomics, else of `i32`.
mlir::LogicalResult declareArrays(mlir::Block &body, Accesses &accesses,
                                  const Target &target);

/// The widest word in which a matrix access's start and stride can be counted.
int64_t matrixWordBytes(const MemoryAccess &access);

/// Keeps each word access inside its workgroup or private array, which no
/// driver guards. One that is known to stay inside is left as it is.
mlir::LogicalResult confineToArrays(mlir::Block &body);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_MEMORY_ARRAYS_H
