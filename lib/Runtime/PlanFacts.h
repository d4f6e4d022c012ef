// What the runtime works out about a function's plan before the first call.

#ifndef LANEWISE_RUNTIME_PLANFACTS_H
#define LANEWISE_RUNTIME_PLANFACTS_H

#include "lanewise/Program.h"

namespace lanewise {

struct PlanFacts {
  PlanFacts(const Program &program, const Function &function);

  /// A variable that an argument defines. `dim` is -1 for a scalar.
  struct Input {
    std::string variable;
    size_t argument;
    int64_t dim;
  };

  /// Only those that the plan uses.
  std::vector<Input> inputs;
  /// The plan's two parts. `checks` only reads values back and asserts on them,
  /// so it can wait until the results are read.
  std::span<const Step> work, checks;
  /// What depends on a scalar argument, and so must not be recorded in
  /// commands: by kernel, its push constants and workgroups; by buffer, a
  /// `write` step.
  std::vector<bool> scalarsVary, workgroupsVary, writesVary;
  bool usesState = false;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_PLANFACTS_H
