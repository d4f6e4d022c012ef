// Fits a kernel with too many arguments to the target. The scalars that the
// push constants cannot hold and the smallest buffers travel in one buffer, the
// arena, which the plan fills before each launch and unpacks after it. There
// are several if one would be too large to bind.

#ifndef LANEWISE_LEGALIZE_MEMORY_ARENA_H
#define LANEWISE_LEGALIZE_MEMORY_ARENA_H

#include "Analysis/LaunchedKernel.h"
#include "lanewise/Target.h"

namespace lanewise {

/// The kernel must use its buffers through word accesses alone.
void fitArguments(LaunchedKernel &kernel, const Target &target);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_MEMORY_ARENA_H
