// Counts what the subgroups of one workgroup do. It cuts every loop short, and
// scales what the first steps did to the number that there would be.

#ifndef LANEWISE_SIMULATOR_TALLY_H
#define LANEWISE_SIMULATOR_TALLY_H

#include "Simulator/Meter.h"
#include "Simulator/Shader.h"

#include <map>

namespace lanewise::cpu {

/// A run of bytes that one lane, or one line of a matrix, accesses.
struct Span {
  uint64_t offset, bytes;
};

class Tally {
public:
  explicit Tally(const Shader &shader)
      : shader(shader), askedBytes(shader.kernel.writes.size()) {}

  /// What follows is done by this subgroup.
  void switchTo(uint32_t subgroup);

  /// At the test of the loop that ends at the label `merge`. `steps` is how
  /// many it has left, or 0 if that is not known. Returns whether to run
  /// another.
  bool startStep(uint32_t merge, int64_t steps);
  void leaveLoop(uint32_t merge);

  void count(const Instruction &instruction, size_t activeLanes);
  void countBarrier();
  /// One instruction's access. `atOnce` spans in a row reach workgroup memory
  /// together, and an empty span is a lane that is not active.
  void countAccess(const Variable &variable, std::span<const Span> spans,
                   size_t atOnce);

  Reading reading() const;

private:
  struct OpenLoop {
    uint32_t merge;
    int64_t stepsRun, stepsToRun;
    /// How many steps each one that runs stands for, in all loops around it.
    double weight;
  };
  struct LoopTotal {
    Counts counts;
    int64_t steps = 0;
  };

  /// How many times what is done now stands for.
  double weight() const;
  void add(const Counts &counts);

  const Shader &shader;
  uint32_t current = 0;
  /// For each subgroup, outermost first.
  std::vector<std::vector<OpenLoop>> open;
  /// By the outermost loop's label, or 0 outside all loops.
  std::map<uint32_t, LoopTotal> totals;
  std::vector<double> askedBytes;
};

} // namespace lanewise::cpu

#endif // LANEWISE_SIMULATOR_TALLY_H
