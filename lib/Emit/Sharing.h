// Temporaries that are never needed at the same time get one buffer.

#ifndef LANEWISE_EMIT_SHARING_H
#define LANEWISE_EMIT_SHARING_H

#include "lanewise/Program.h"

namespace lanewise {

/// Each temporary must be used only after its first `allocate` step, and within
/// the list that holds that step. Results keep buffers of their own.
void shareTemporaries(Program &program);

} // namespace lanewise

#endif // LANEWISE_EMIT_SHARING_H
