// Runs the lanes of one subgroup together. The lanes that are furthest behind
// go first, so after a branch or a loop they meet again as on a GPU.

#ifndef LANEWISE_SIMULATOR_SUBGROUP_H
#define LANEWISE_SIMULATOR_SUBGROUP_H

#include "Simulator/Races.h"
#include "Simulator/Shader.h"
#include "Simulator/Tally.h"

#include <optional>

namespace lanewise::cpu {

/// What a variable of the shader stands for.
struct Memory {
  /// Null for zeros without end, which no store changes.
  uint8_t *start = nullptr;
  uint64_t bytes = 0;
  /// From one thread's copy to the next; 0 if they share it.
  uint64_t threadStride = 0;
  /// Its number for `Races`, if threads share it and the kernel may write it.
  std::optional<uint64_t> watched;
};

struct Workgroup {
  const Shader &shader;
  Races *races = nullptr;
  /// The blocks that may still run, since a spoiled read can make a loop
  /// endless.
  int64_t &fuel;
  Tally *tally = nullptr;
  std::vector<Memory> memories;
  uint32_t number = 0, barriers = 0;
};

class Subgroup {
public:
  Subgroup(Workgroup &workgroup, uint32_t number, unsigned lanes);

  void restart();
  /// Runs to the next workgroup barrier and gives its place, or else
  /// `finished`.
  uint32_t run();

  static constexpr uint32_t finished = UINT32_MAX;

private:
  using Lane = unsigned;

  // Subgroup.cpp
  uint32_t enterBlock(uint32_t label);
  void branch(const Instruction &instruction);
  bool mayStartStep(const Instruction &test);
  void execute(const Instruction &instruction);
  void compute(const Instruction &instruction);
  void move(uint32_t to, unsigned first, uint32_t from, unsigned fromFirst,
            unsigned count);
  void bitcast(uint32_t to, uint32_t from);
  void shuffle(const Instruction &instruction);
  void reduceLanes(const Instruction &instruction);
  /// Runs a function in all lanes, and gives the id of what it returned.
  uint32_t call(uint32_t function);
  void requireAllLanes(const char *what) const;

  // Matrices.cpp
  void multiplyMatrices(const Instruction &instruction);
  void convertMatrix(const Instruction &instruction);
  void mapMatrix(const Instruction &instruction);
  void reduceMatrix(const Instruction &instruction);

  // Accesses.cpp
  void offsetPointer(const Instruction &instruction);
  void transfer(uint32_t value, uint32_t pointer, bool stores);
  void transferMatrix(uint32_t value, uint32_t pointer, uint32_t layout,
                      uint32_t stride, bool stores);
  void transferScalar(Lane lane, uint64_t pointer, unsigned bytes,
                      uint64_t &value, bool stores);
  void countAccess(uint32_t pointer, unsigned bytes);
  void atomic(const Instruction &instruction);
  uint8_t *locate(Lane lane, uint64_t pointer, unsigned bytes);
  /// Calls `visit(touch, shift)` for each word, if the memory is watched.
  void watch(Lane lane, uint64_t pointer, uint64_t mask, const auto &visit);

  const Type &typeOf(uint32_t id) const { return shader.ids[id].type; }
  uint32_t parameter(uint32_t function, size_t i) const {
    return shader.code[shader.ids[function].place + i].result;
  }
  /// One scalar of a value, for each lane. A matrix's are its rows in order.
  uint64_t *row(uint32_t id, unsigned scalar = 0) {
    return &registers[size_t{shader.ids[id].place + scalar} * shader.lanes];
  }

  Workgroup &workgroup;
  const Shader &shader;
  uint32_t number, barriers = 0, returned = 0;
  std::vector<uint64_t> registers, incoming;
  /// For each lane: its next instruction, its block and the one before.
  std::vector<uint32_t> next, block, cameFrom;
  std::vector<Lane> active;
  /// What an access to memory without a start reaches.
  uint64_t nothing = 0;
};

} // namespace lanewise::cpu

#endif // LANEWISE_SIMULATOR_SUBGROUP_H
