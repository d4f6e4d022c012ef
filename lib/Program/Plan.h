// The host's part of a launch plan: variables, expressions and control flow.

#ifndef LANEWISE_PROGRAM_PLAN_H
#define LANEWISE_PROGRAM_PLAN_H

#include "lanewise/Array.h"
#include "lanewise/Program.h"

#include <span>
#include <unordered_map>

namespace lanewise {

using Variables = std::unordered_map<std::string, int64_t>;

/// The value of the variable that a scalar argument defines.
int64_t variableFor(const Array &scalar);

/// The variables that a call starts with.
Variables bindArguments(const Function &function,
                        std::span<const Array> arrays);

/// Throws for a variable without a value and for a division by zero.
int64_t evaluate(const Expr &expr, const Variables &variables);

/// Carries out the steps that concern the device, with their expressions
/// evaluated. Buffers and kernels are positions in the program.
class PlanDevice {
public:
  virtual ~PlanDevice() = default;

  /// Makes the later steps wait for the earlier ones.
  virtual void barrier() {}
  /// Comes before each `dispatch`.
  virtual void willDispatch(const DispatchStep &) {}
  virtual void allocate(int64_t buffer, int64_t bytes) = 0;
  virtual void dispatch(int64_t kernel, std::array<int64_t, 3> workgroups,
                        std::span<const int64_t> buffers,
                        std::span<const uint32_t> pushConstants) = 0;
  virtual void copy(int64_t from, int64_t fromOffset, int64_t to,
                    int64_t toOffset, int64_t bytes) = 0;
  virtual void write(int64_t buffer, int64_t offset, uint32_t value) = 0;
  /// Fills `bytes` with what the steps so far leave at `offset`.
  virtual void read(int64_t buffer, int64_t offset,
                    std::span<uint8_t> bytes) = 0;
};

/// Throws when an assertion fails.
void runPlan(std::span<const Step> steps, Variables &variables,
             PlanDevice &device);

} // namespace lanewise

#endif // LANEWISE_PROGRAM_PLAN_H
