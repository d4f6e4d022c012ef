// A barrier costs about as much as a small kernel. So a dispatch moves up
// beside earlier ones that it needs nothing from, and they share one.

#ifndef LANEWISE_PLAN_ORDER_H
#define LANEWISE_PLAN_ORDER_H

#include "lanewise/Program.h"

namespace lanewise {

/// Kernels report failed assertions in `statusBuffer`, or it is -1. Those that
/// run side by side then get a buffer each.
void orderDispatches(Program &program, int64_t statusBuffer);

} // namespace lanewise

#endif // LANEWISE_PLAN_ORDER_H
