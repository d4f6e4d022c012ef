// Temporaries that are never needed at the same time get one buffer.

#ifndef LANEWISE_PLAN_SHARING_H
#define LANEWISE_PLAN_SHARING_H

#include "lanewise/Program.h"

namespace lanewise {

/// The barriers must be marked. Each temporary must be used only after its
/// first `allocate` step, and within the list that holds that step. Results
/// keep buffers of their own.
void shareTemporaries(Program &program);

} // namespace lanewise

#endif // LANEWISE_PLAN_SHARING_H
