// Programs of several functions, and walks over a function's plan.

#ifndef LANEWISE_PROGRAM_FUNCTIONS_H
#define LANEWISE_PROGRAM_FUNCTIONS_H

#include "lanewise/Program.h"

namespace lanewise {

/// Calls `visit` on each of `steps`, and then on the steps nested in it.
template <typename List, typename Visit>
void forEachStep(List &steps, const Visit &visit) {
  for (auto &step : steps) {
    visit(step);
    if (auto *branch = std::get_if<IfStep>(&step.action)) {
      forEachStep(branch->then, visit);
      forEachStep(branch->otherwise, visit);
    } else if (auto *loop = std::get_if<LoopStep>(&step.action)) {
      forEachStep(loop->before, visit);
      forEachStep(loop->body, visit);
    }
  }
}

/// Adds the one function of `other`, which was compiled from the same source
/// for the same target. Equal kernels and globals are kept once.
void addFunction(Program &program, Program other);

} // namespace lanewise

#endif // LANEWISE_PROGRAM_FUNCTIONS_H
