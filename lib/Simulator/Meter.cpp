#include "Simulator/Meter.h"

#include "Program/Plan.h"
#include "Program/Signature.h"
#include "Simulator/Dispatch.h"
#include "lanewise/Error.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace lanewise::cpu {
namespace {

/// With zeros for data, a loop of the plan may never end.
constexpr int64_t mostPlanSteps = 1 << 16, mostBlocks = 1 << 22;

Reading readOne(const Shader &shader, const Kernel &kernel, const Grid &grid,
                std::span<const uint32_t> pushConstants, int64_t number) {
  Tally tally(shader);
  int64_t fuel = mostBlocks;
  Workgroup group = {.shader = shader,
                     .fuel = fuel,
                     .tally = &tally,
                     .number = static_cast<uint32_t>(number)};
  std::vector<Memory> zeros(kernel.writes.size());
  runWorkgroups(group, {grid, zeros, pushConstants}, group.number + 1);
  return tally.reading();
}

Reading read(const Kernel &kernel, const Grid &grid,
             std::span<const uint32_t> pushConstants,
             std::vector<int64_t> shares) {
  Shader shader(kernel);
  Reading mean = {.workgroups = grid[0] * grid[1] * grid[2],
                  .lanes = shader.lanes};
  if (shares.empty())
    shares = {mean.workgroups};
  Counts loops;
  double steps = 0;
  auto add = [&](const Reading &one, double count) {
    double weight = count / static_cast<double>(mean.workgroups);
    steps += weight * static_cast<double>(one.steps);
    loops.add(one.step, weight * static_cast<double>(one.steps));
    mean.rest.add(one.rest, weight);
    mean.askedBytes.resize(one.askedBytes.size());
    for (size_t i = 0; i < one.askedBytes.size(); ++i)
      mean.askedBytes[i] += weight * one.askedBytes[i];
  };
  for (int64_t first = 0; int64_t count : shares) {
    Reading one =
        readOne(shader, kernel, grid, pushConstants, first + (count - 1) / 2);
    // Loops may grow along an axis of the grid, as under a causal mask. The two
    // in the middle mirror each other along every axis, and so even that out.
    Reading mirror =
        count % 2 == 0 && one.steps > 0
            ? readOne(shader, kernel, grid, pushConstants, first + count / 2)
            : one;
    bool differ =
        mirror.steps != one.steps || mirror.step.barriers != one.step.barriers;
    add(one, static_cast<double>(count) / 2);
    add(differ ? mirror : one, static_cast<double>(count) / 2);
    first += count;
  }
  if (steps > 0) {
    // Part of a step counts among the rest.
    mean.steps = std::max<int64_t>(std::llround(std::floor(steps + 1e-6)), 1);
    double whole = std::max(steps, 1.0);
    mean.step.add(loops, 1 / whole);
    mean.rest.add(mean.step,
                  std::max(whole - static_cast<double>(mean.steps), 0.0));
  }
  return mean;
}

/// A real number, since guessed shapes may be past any integer.
double bytesOf(const Array &array) {
  auto bytes = static_cast<double>(checkedBytes(array.element, {}));
  for (int64_t size : array.shape)
    bytes *= static_cast<double>(size);
  return bytes;
}

class MeteredDevice : public PlanDevice {
public:
  MeteredDevice(const Program &program, std::span<const Array> arguments,
                std::span<const std::vector<int64_t>> shares)
      : program(program), shares(shares), bufferBytes(program.buffers.size()) {
    metering.readings.resize(program.kernels.size());
    for (size_t i = 0; i < bufferBytes.size(); ++i)
      if (program.buffers[i].kind == Buffer::Kind::Global)
        bufferBytes[i] = program.globals[program.buffers[i].global].bytes;
    for (size_t i = 0; i < arguments.size(); ++i)
      if (int64_t buffer = program.arguments[i].buffer; buffer >= 0)
        bufferBytes[buffer] = bytesOf(arguments[i]);
  }

  Metering metering;

private:
  void allocate(int64_t buffer, int64_t bytes) override {
    bufferBytes[buffer] = static_cast<double>(bytes);
  }
  void copy(int64_t, int64_t, int64_t, int64_t, int64_t) override {}
  void write(int64_t, int64_t, uint32_t) override {}
  void read(int64_t, int64_t, std::span<uint8_t> bytes) override {
    countStep();
    std::ranges::fill(bytes, 0);
  }
  void dispatch(int64_t kernel, Grid grid, std::span<const int64_t> buffers,
                std::span<const uint32_t> pushConstants) override {
    countStep();
    std::optional<Reading> &reading = metering.readings[kernel];
    if (std::ranges::min(grid) == 0)
      return;
    if (!reading) {
      reading = cpu::read(program.kernels[kernel], grid, pushConstants,
                          std::cmp_less(kernel, shares.size())
                              ? shares[kernel]
                              : std::vector<int64_t>());
      for (int64_t buffer : buffers)
        reading->bufferBytes.push_back(bufferBytes[buffer]);
    }
    ++reading->dispatches;
    metering.dispatches.push_back({kernel, grid[0] * grid[1] * grid[2]});
  }

  void countStep() {
    if (++steps > mostPlanSteps)
      throw Error("the call has over ", mostPlanSteps, " dispatches and reads");
  }

  const Program &program;
  std::span<const std::vector<int64_t>> shares;
  std::vector<double> bufferBytes;
  int64_t steps = 0;
};

/// They have shapes, but only one element each.
std::vector<Array> guessArguments(const Program &program) {
  std::vector<Array> arguments;
  for (const Argument &argument : program.arguments) {
    Array &array = arguments.emplace_back(
        Array::zeros(elementNamed(argument.element), {}));
    array.setBits(0, meteredScalar);
    array.shape = argument.shape;
    std::ranges::replace(array.shape, -1, meteredSize);
  }
  return arguments;
}

} // namespace

void Counts::add(const Counts &other, double times) {
  for (double Counts::*count :
       {&Counts::instructions, &Counts::matrixMultiplyAdds, &Counts::laneFlops,
        &Counts::barriers, &Counts::sectorsFetched, &Counts::sectorsUsed,
        &Counts::bankPasses, &Counts::bankConflicts})
    this->*count += times * other.*count;
}

Metering meter(const Program &program, std::span<const Array> arguments,
               std::span<const std::vector<int64_t>> shares) {
  std::vector<Array> guesses = guessArguments(program);
  if (arguments.empty())
    arguments = guesses;
  MeteredDevice device(program, arguments, shares);
  Variables variables = bindArguments(program, arguments);
  try {
    runPlan(program.plan, variables, device);
  } catch (const Error &error) {
    // Guessed arguments may break one of the program's checks. The kernels
    // before it count.
    device.metering.stoppedBy = error.what();
  }
  return std::move(device.metering);
}

} // namespace lanewise::cpu
