// Which steps of a plan must wait for earlier ones. Memory planning and the
// runtime both go by the answer.

#ifndef LANEWISE_PROGRAM_HAZARDS_H
#define LANEWISE_PROGRAM_HAZARDS_H

#include "lanewise/Program.h"

namespace lanewise {

struct BufferUse {
  /// The field of the step that names the buffer.
  int64_t *buffer;
  bool writes;
};

/// The buffers that the device touches in a dispatch, a copy or a write.
std::vector<BufferUse> usesOnDevice(Step &step,
                                    std::span<const Kernel> kernels);

/// The steps in a branch or a loop.
std::vector<Steps *> listsIn(Step &step);

/// Leaves `Step::barrier` set only on a step that touches a buffer which was
/// written since the last barrier, or writes one that was read.
void markBarriers(Steps &plan, std::span<const Kernel> kernels);

} // namespace lanewise

#endif // LANEWISE_PROGRAM_HAZARDS_H
