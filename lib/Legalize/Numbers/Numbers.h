// Rewrites a kernel's arithmetic into what SPIR-V can say one for one, with
// MLIR's answers where Vulkan promises less. See docs/numbers.md.

#ifndef LANEWISE_LEGALIZE_NUMBERS_NUMBERS_H
#define LANEWISE_LEGALIZE_NUMBERS_NUMBERS_H

#include "lanewise/Target.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace lanewise {

/// Afterwards `kernel` computes only in `i1`, `i32`, `f32` and the optional
/// types that `target` has, with the `arith` and `math` ops that are single
/// instructions. Ops of other dialects keep their types, behind casts. With
/// `fastMath`, every op counts as having all `fastmath` flags.
mlir::LogicalResult legalizeNumbers(mlir::gpu::GPUFuncOp kernel,
                                    const Target &target, bool fastMath);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_NUMBERS_NUMBERS_H
