// The project's own canonicalization. MLIR's patterns and folders change the
// meaning of some valid programs, so none of them is used.

#ifndef LANEWISE_ANALYSIS_SIMPLIFY_H
#define LANEWISE_ANALYSIS_SIMPLIFY_H

#include "mlir/IR/Operation.h"

namespace lanewise {

/// One pass over the scalars in `root`, in order. It folds constants, drops
/// identities, decides comparisons and branches, computes equal ops once, and
/// erases dead ops. What the host has asserted is taken to hold from there on.
/// `sharesReads` says that nothing in `root` writes before it has read, so that
/// equal loads, branches and loops are computed once too.
void simplify(mlir::Operation *root, bool sharesReads = false);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_SIMPLIFY_H
