#include "Simulator/Dispatch.h"

#include "lanewise/Error.h"

#include <cstring>

namespace lanewise::cpu {
namespace {

using spv::StorageClass;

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

} // namespace

void runWorkgroups(Workgroup &group, const Launch &launch, int64_t end) {
  const Shader &shader = group.shader;
  const Grid &size = shader.kernel.workgroupSize;
  uint32_t threads = size[0] * size[1] * size[2];
  std::vector<Subgroup> subgroups;
  for (uint32_t first = 0; first < threads; first += shader.lanes)
    subgroups.emplace_back(group, first / shader.lanes,
                           std::min(shader.lanes, threads - first));
  std::vector<std::vector<uint8_t>> own(shader.variables.size());
  uint64_t arrays = firstWorkgroupArray;

  auto memoryOf = [&](const Variable &variable,
                      std::vector<uint8_t> &room) -> Memory {
    const Definition &declared = shader.ids[variable.id];
    if (variable.storage == StorageClass::StorageBuffer)
      return launch.buffers[declared.binding];
    uint64_t bytes = shader.ids[declared.type.element].type.bytes;
    bool isShared = variable.storage == StorageClass::Workgroup ||
                    variable.storage == StorageClass::PushConstant;
    room.assign(isShared ? bytes : bytes * threads, garbageByte);
    if (variable.storage == StorageClass::Workgroup)
      return {room.data(), bytes, 0, arrays++};
    if (variable.storage == StorageClass::PushConstant)
      std::memcpy(room.data(), launch.pushConstants.data(), bytes);
    if (variable.storage == StorageClass::Input)
      for (uint32_t thread = 0; thread < threads; ++thread)
        std::memcpy(
            &room[thread * bytes],
            valueOf(declared.builtIn, group, launch.grid, thread).data(),
            bytes);
    return {room.data(), bytes, isShared ? 0 : bytes};
  };
  for (; group.number < end; ++group.number) {
    group.memories.clear();
    for (size_t i = 0; i < own.size(); ++i)
      group.memories.push_back(memoryOf(shader.variables[i], own[i]));
    runWorkgroup(group, subgroups);
  }
}

} // namespace lanewise::cpu
