#include "Simulator/Simulator.h"

#include "Program/Plan.h"
#include "Program/Signature.h"
#include "Simulator/Dispatch.h"
#include "lanewise/Error.h"

#include <algorithm>
#include <cstring>

namespace lanewise::cpu {
namespace {

using Bytes = std::vector<uint8_t>;

std::vector<uint8_t> initialValue(const Global &global) {
  std::vector<uint8_t> bytes(global.bytes);
  std::ranges::copy(global.data.view(), bytes.begin());
  return bytes;
}

class Simulator : PlanDevice {
public:
  explicit Simulator(const Program &program)
      : program(program),
        shaders(program.kernels.begin(), program.kernels.end()) {}

  /// The bytes and shapes of all outputs.
  Outputs run(std::span<const Array> arguments);

  Races races;
  int64_t fuel = INT64_MAX;

private:
  void allocate(int64_t buffer, int64_t bytes) override {
    buffers[buffer].assign(std::max<int64_t>((bytes + 15) & -16, 16),
                           garbageByte);
  }
  void dispatch(int64_t kernel, Grid grid, std::span<const int64_t> bound,
                std::span<const uint32_t> pushConstants) override;
  void copy(int64_t from, int64_t fromOffset, int64_t to, int64_t toOffset,
            int64_t bytes) override {
    std::memmove(at(to, toOffset, bytes), at(from, fromOffset, bytes), bytes);
  }
  void write(int64_t buffer, int64_t offset, uint32_t value) override {
    std::memcpy(at(buffer, offset, sizeof value), &value, sizeof value);
  }
  void read(int64_t buffer, int64_t offset, std::span<uint8_t> bytes) override {
    std::copy_n(at(buffer, offset, std::ssize(bytes)), bytes.size(),
                bytes.begin());
  }

  uint8_t *at(int64_t buffer, int64_t offset, int64_t bytes);
  void upload(int64_t buffer, std::span<const uint8_t> bytes);
  Array download(int64_t buffer, ElementType element,
                 const std::vector<int64_t> &shape);

  const Program &program;
  std::vector<Shader> shaders;
  std::vector<Bytes> buffers;
};

uint8_t *Simulator::at(int64_t buffer, int64_t offset, int64_t bytes) {
  if (offset < 0 || bytes < 0 || offset > std::ssize(buffers[buffer]) - bytes)
    throw Error("the plan reaches outside buffer ", buffer);
  return buffers[buffer].data() + offset;
}

void Simulator::upload(int64_t buffer, std::span<const uint8_t> bytes) {
  allocate(buffer, std::ssize(bytes));
  std::ranges::copy(bytes, buffers[buffer].begin());
}

Array Simulator::download(int64_t buffer, ElementType element,
                          const std::vector<int64_t> &shape) {
  checkedBytes(element, shape);
  Array array = Array::zeros(element, shape);
  read(buffer, 0, array.bytes);
  return array;
}

void Simulator::dispatch(int64_t kernel, Grid grid,
                         std::span<const int64_t> bound,
                         std::span<const uint32_t> pushConstants) {
  const Shader &shader = shaders[kernel];
  races.nextDispatch();
  races.kernel = shader.kernel.name;
  std::vector<Memory> memories;
  for (int64_t buffer : bound) {
    Memory &memory = memories.emplace_back(
        Memory{buffers[buffer].data(), buffers[buffer].size()});
    for (size_t i = 0; i < bound.size(); ++i)
      if (bound[i] == buffer && shader.kernel.writes[i])
        memory.watched = buffer;
  }
  Workgroup group = {shader, &races, fuel};
  runWorkgroups(group, {grid, memories, pushConstants},
                grid[0] * grid[1] * grid[2]);
}

Outputs Simulator::run(std::span<const Array> arguments) {
  buffers.assign(program.buffers.size(), {});
  for (int64_t i = 0; const Buffer &buffer : program.buffers)
    upload(i++, buffer.kind == Buffer::Kind::Global
                    ? initialValue(program.globals[buffer.global])
                    : std::vector<uint8_t>());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (program.arguments[i].kind != ValueKind::Scalar)
      upload(program.arguments[i].buffer, arguments[i].bytes);

  Variables variables = bindArguments(program, arguments);
  runPlan(program.plan, variables, *this);

  Outputs outputs;
  for (const Result &result : program.results) {
    std::vector<int64_t> shape(result.shape.size());
    std::ranges::transform(result.shape, shape.begin(), [&](const Expr &size) {
      return evaluate(size, variables);
    });
    outputs.results.push_back(
        download(result.buffer, elementNamed(result.element), shape));
  }
  outputs.arguments.resize(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (program.arguments[i].kind == ValueKind::Memref)
      outputs.arguments[i] = download(program.arguments[i].buffer,
                                      arguments[i].element, arguments[i].shape);
  return outputs;
}

} // namespace

Outputs simulate(const Program &program, std::span<const Array> arguments) {
  checkArguments(program, arguments);
  Simulator simulator(program);
  Outputs outputs = simulator.run(arguments);
  int64_t blocks = INT64_MAX - simulator.fuel;

  auto survives = [&](int64_t spoiledReads) {
    simulator.races.replay(spoiledReads);
    simulator.fuel = 16 * blocks;
    try {
      Outputs again = simulator.run(arguments);
      return again.results == outputs.results &&
             again.arguments == outputs.arguments;
    } catch (const Error &) {
      return false;
    }
  };
  if (survives(INT64_MAX))
    return outputs;

  // Bisects for a read whose race matters.
  int64_t harmless = 0, harmful = simulator.races.spoiled;
  while (harmful - harmless > 1) {
    int64_t middle = (harmless + harmful) / 2;
    (survives(middle) ? harmless : harmful) = middle;
  }
  survives(harmful);
  throw Error(simulator.races.latest);
}

} // namespace lanewise::cpu
