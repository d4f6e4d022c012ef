#include "Simulator.h"

#include "Program/Plan.h"
#include "Program/Signature.h"
#include "Subgroup.h"
#include "lanewise/Error.h"

#include <algorithm>
#include <cstring>

namespace lanewise::cpu {
namespace {

using Bytes = std::vector<uint8_t>;
using Grid = std::array<int64_t, 3>;
using spv::StorageClass;

constexpr auto garbageByte = static_cast<uint8_t>(garbage);

std::array<uint32_t, 3> coordinates(int64_t number, const Grid &sizes) {
  return {static_cast<uint32_t>(number % sizes[0]),
          static_cast<uint32_t>(number / sizes[0] % sizes[1]),
          static_cast<uint32_t>(number / sizes[0] / sizes[1])};
}

std::array<uint32_t, 3> valueOf(spv::BuiltIn builtIn, const Workgroup &group,
                                const Grid &grid, uint32_t thread) {
  switch (builtIn) {
  case spv::BuiltIn::LocalInvocationId:
    return coordinates(thread, group.shader.kernel.workgroupSize);
  case spv::BuiltIn::WorkgroupId:
    return coordinates(group.number, grid);
  case spv::BuiltIn::NumWorkgroups:
    return {static_cast<uint32_t>(grid[0]), static_cast<uint32_t>(grid[1]),
            static_cast<uint32_t>(grid[2])};
  case spv::BuiltIn::SubgroupLocalInvocationId:
    return {thread % group.shader.lanes};
  case spv::BuiltIn::SubgroupId:
    return {thread / group.shader.lanes};
  default:
    throw Error("cannot simulate built-in ", static_cast<uint32_t>(builtIn));
  }
}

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

void runWorkgroup(Workgroup &group, std::span<Subgroup> subgroups) {
  for (Subgroup &subgroup : subgroups)
    subgroup.restart();
  for (group.barriers = 0;; ++group.barriers) {
    uint32_t stop = subgroups.front().run();
    for (Subgroup &subgroup : subgroups.subspan(1))
      if (subgroup.run() != stop)
        throw Error("in ", group.shader.kernel.name,
                    ", only some subgroups reach a barrier");
    if (stop == Subgroup::finished)
      return;
  }
}

void Simulator::dispatch(int64_t kernel, Grid grid,
                         std::span<const int64_t> bound,
                         std::span<const uint32_t> pushConstants) {
  const Shader &shader = shaders[kernel];
  const Grid &size = shader.kernel.workgroupSize;
  uint32_t threads = size[0] * size[1] * size[2];
  races.nextDispatch();
  races.kernel = shader.kernel.name;

  Workgroup group = {shader, races, fuel};
  std::vector<Subgroup> subgroups;
  for (uint32_t first = 0; first < threads; first += shader.lanes)
    subgroups.emplace_back(group, first / shader.lanes,
                           std::min(shader.lanes, threads - first));
  std::vector<Bytes> own(shader.variables.size());
  uint64_t arrays = firstWorkgroupArray;

  auto memoryOf = [&](const Variable &variable, Bytes &room) -> Memory {
    const Definition &declared = shader.ids[variable.id];
    if (variable.storage == StorageClass::StorageBuffer) {
      int64_t buffer = bound[declared.binding];
      Memory memory = {buffers[buffer].data(), buffers[buffer].size()};
      for (size_t i = 0; i < bound.size(); ++i)
        if (bound[i] == buffer && shader.kernel.writes[i])
          memory.watched = buffer;
      return memory;
    }
    uint64_t bytes = shader.ids[declared.type.element].type.bytes;
    bool isShared = variable.storage == StorageClass::Workgroup ||
                    variable.storage == StorageClass::PushConstant;
    room.assign(isShared ? bytes : bytes * threads, garbageByte);
    if (variable.storage == StorageClass::Workgroup)
      return {room.data(), bytes, 0, arrays++};
    if (variable.storage == StorageClass::PushConstant)
      std::memcpy(room.data(), pushConstants.data(), bytes);
    if (variable.storage == StorageClass::Input)
      for (uint32_t thread = 0; thread < threads; ++thread)
        std::memcpy(&room[thread * bytes],
                    valueOf(declared.builtIn, group, grid, thread).data(),
                    bytes);
    return {room.data(), bytes, isShared ? 0 : bytes};
  };
  for (; group.number < grid[0] * grid[1] * grid[2]; ++group.number) {
    group.memories.clear();
    for (size_t i = 0; i < own.size(); ++i)
      group.memories.push_back(memoryOf(shader.variables[i], own[i]));
    runWorkgroup(group, subgroups);
  }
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
