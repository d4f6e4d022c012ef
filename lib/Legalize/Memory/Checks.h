// Lets kernels fail. A kernel cannot stop, so it records the failed check in a
// status buffer that the plan clears at its start and reads at its end.

#ifndef LANEWISE_LEGALIZE_MEMORY_CHECKS_H
#define LANEWISE_LEGALIZE_MEMORY_CHECKS_H

#include "Analysis/LaunchedKernel.h"
#include "lanewise/Target.h"

namespace lanewise {

/// Lowers `cf.assert`, and makes a kernel that `Quirk::LoopLimit` may cut short
/// report it. Returns whether no kernel can be cut short unnoticed.
bool lowerChecks(llvm::MutableArrayRef<LaunchedKernel> kernels,
                 const Target &target);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_MEMORY_CHECKS_H
