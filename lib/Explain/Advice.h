// Why a fast path was not taken, and what to change. Each function returns one
// sentence, or nothing where there is no advice to give.

#ifndef LANEWISE_EXPLAIN_ADVICE_H
#define LANEWISE_EXPLAIN_ADVICE_H

#include "Schedule/Schedule.h"
#include "Vectors/Reduction.h"
#include "lanewise/Explain.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace lanewise {

/// For a contraction in a tile program before its factors are staged, and
/// after.
std::string whyNoMatrices(const Reduction &product,
                          const KernelSchedule &schedule, const Target &target);
std::string whyNotStaged(const Reduction &product,
                         const KernelSchedule &schedule, const Target &target);

/// For a thread program's product that is known to be emulated.
std::string whyEmulated(mlir::gpu::SubgroupMmaComputeOp product,
                        const Target &target);

/// `handWritten` is whether the user chose the tiles or the threads.
std::string whyNarrow(const MemoryUse &use, mlir::MemRefType buffer,
                      bool handWritten, const Target &target);

} // namespace lanewise

#endif // LANEWISE_EXPLAIN_ADVICE_H
