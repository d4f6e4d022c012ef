#include "Simulator/Meter.h"

#include "Program/Plan.h"
#include "Program/Signature.h"
#include "Simulator/Dispatch.h"
#include "lanewise/Error.h"

#include <algorithm>

namespace lanewise::cpu {
namespace {

/// With zeros for data, a loop of the plan may never end.
constexpr int64_t mostPlanSteps = 1 << 16, mostBlocks = 1 << 22;

Reading read(const Kernel &kernel, const Grid &grid,
             std::span<const uint32_t> pushConstants) {
  Shader shader(kernel);
  Tally tally(shader);
  int64_t fuel = mostBlocks, workgroups = grid[0] * grid[1] * grid[2];
  // The one in the middle is least likely to touch an edge.
  Workgroup group = {.shader = shader,
                     .fuel = fuel,
                     .tally = &tally,
                     .number = static_cast<uint32_t>((workgroups - 1) / 2)};
  std::vector<Memory> zeros(kernel.writes.size());
  runWorkgroups(group, {grid, zeros, pushConstants}, group.number + 1);
  Reading reading = tally.reading();
  reading.workgroups = workgroups;
  return reading;
}

class MeteredDevice : public PlanDevice {
public:
  explicit MeteredDevice(const Program &program)
      : readings(program.kernels.size()), program(program) {}

  std::vector<std::optional<Reading>> readings;

private:
  void allocate(int64_t, int64_t) override {}
  void copy(int64_t, int64_t, int64_t, int64_t, int64_t) override {}
  void write(int64_t, int64_t, uint32_t) override {}
  void read(int64_t, int64_t, std::span<uint8_t> bytes) override {
    countStep();
    std::ranges::fill(bytes, 0);
  }
  void dispatch(int64_t kernel, Grid grid, std::span<const int64_t>,
                std::span<const uint32_t> pushConstants) override {
    countStep();
    std::optional<Reading> &reading = readings[kernel];
    if (std::ranges::min(grid) == 0)
      return;
    if (!reading)
      reading = cpu::read(program.kernels[kernel], grid, pushConstants);
    ++reading->dispatches;
  }

  void countStep() {
    if (++steps > mostPlanSteps)
      throw Error("the plan does not end");
  }

  const Program &program;
  int64_t steps = 0;
};

} // namespace

void Counts::add(const Counts &other, double times) {
  for (double Counts::*count :
       {&Counts::instructions, &Counts::matrixMultiplyAdds, &Counts::barriers,
        &Counts::sectorsFetched, &Counts::sectorsUsed, &Counts::bankPasses,
        &Counts::bankConflicts})
    this->*count += times * other.*count;
}

std::vector<std::optional<Reading>> meter(const Program &program) {
  std::vector<Array> arguments;
  for (const Argument &argument : program.arguments) {
    Array &array = arguments.emplace_back(
        Array::zeros(elementNamed(argument.element), {}));
    array.setBits(0, meteredScalar);
    array.shape = argument.shape;
    std::ranges::replace(array.shape, -1, meteredSize);
  }
  MeteredDevice device(program);
  Variables variables = bindArguments(program, arguments);
  try {
    runPlan(program.plan, variables, device);
  } catch (const Error &) { // NOLINT(bugprone-empty-catch)
    // The guessed arguments broke one of the program's checks. The kernels
    // before it count.
  }
  return std::move(device.readings);
}

} // namespace lanewise::cpu
