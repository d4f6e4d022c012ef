// Reductions, contractions and scans on distributed registers: first within
// each thread, then across lanes, then across subgroups.

#ifndef LANEWISE_VECTORS_COMBINE_H
#define LANEWISE_VECTORS_COMBINE_H

#include "Vectors/Exchange.h"
#include "Vectors/Reduction.h"

namespace lanewise {

/// Whether a contraction's factors were widened from 8 bits, and the target can
/// multiply four of those at once.
bool suitsDotProducts(const Reduction &reduction, const Target &target);
/// Whether `reduce` does so, and then takes the factors before their widening.
bool usesDotProducts(const Reduction &reduction, const Layout &space,
                     const Target &target);

/// `space` lays out the iteration space; the operands and the result have its
/// projections.
Registers reduce(Site &site, const Reduction &reduction, const Layout &space,
                 llvm::ArrayRef<Registers> factors,
                 const Registers &accumulator);

/// `initial` is laid out as `source` without the scanned dimension.
Registers scan(Site &site, mlir::vector::ScanOp op, const Distributed &source,
               const Registers &initial);

/// All dimensions of `rank` but one.
DimMap dimsExcept(size_t rank, size_t dim);

} // namespace lanewise

#endif // LANEWISE_VECTORS_COMBINE_H
