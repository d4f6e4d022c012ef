// A reduction that rescales as it goes, which is what flash attention and
// online softmax are. Sums over the same scores,
//
//     m = max s[j]     l = sum exp(s[j] - m)     o = sum exp(s[j] - m) * v[j]
//
// become one loop that uses the maximum so far, and scales `l` and `o` down
// whenever it grows. Each score is then needed once.
//
// No spelling is matched. Whatever else of the earlier sums a term is
// multiplied by, such as `1 / l` or a guard for empty rows, moves out of its
// sum first. What is left has to be an exponential that rises with the score,
// times values that need no sum.

#ifndef LANEWISE_TILE_FUSION_ONLINE_H
#define LANEWISE_TILE_FUSION_ONLINE_H

#include "Tile/Nest.h"

namespace lanewise {

bool hasExponential(const Nest &nest);

/// Merges all reductions of the nest so. Returns why not, if it cannot, and the
/// nest is then half done.
llvm::StringRef makeOnline(mlir::scf::ParallelOp nest);

/// The same, for sums that end in one product that fits registers.
llvm::StringRef makeAttention(mlir::scf::ParallelOp nest);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_ONLINE_H
