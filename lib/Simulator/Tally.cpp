#include "Simulator/Tally.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <algorithm>
#include <set>

using namespace lanewise::cpu;
using enum spv::Op;

/// As on NVIDIA's and AMD's GPUs.
constexpr uint64_t sectorBytes = 32, banks = 32, bankBytes = 4;
/// The steps that are run of a loop whose length is known, and of any other.
constexpr int64_t sampledSteps = 4, mostOpenSteps = 64;

void Tally::switchTo(uint32_t subgroup) {
  current = subgroup;
  open.resize(std::max<size_t>(open.size(), subgroup + 1));
}

bool Tally::startStep(uint32_t merge, int64_t steps) {
  std::vector<OpenLoop> &loops = open[current];
  if (loops.empty() || loops.back().merge != merge) {
    int64_t toRun = steps > 0 ? std::min(steps, sampledSteps) : mostOpenSteps;
    double share =
        steps > 0 ? static_cast<double>(steps) / static_cast<double>(toRun) : 1;
    loops.push_back(
        {merge, 0, toRun, share * (loops.empty() ? 1 : loops.back().weight)});
  }
  OpenLoop &loop = loops.back();
  if (loop.stepsRun == loop.stepsToRun)
    return false;
  ++loop.stepsRun;
  if (loops.size() == 1)
    totals[merge].steps = std::max({totals[merge].steps, steps, loop.stepsRun});
  return true;
}

void Tally::leaveLoop(uint32_t merge) {
  if (!open[current].empty() && open[current].back().merge == merge)
    open[current].pop_back();
}

double Tally::weight() const {
  return open[current].empty() ? 1 : open[current].back().weight;
}

void Tally::add(const Counts &counts) {
  const std::vector<OpenLoop> &loops = open[current];
  totals[loops.empty() ? 0 : loops.front().merge].counts.add(counts, weight());
}

/// The arithmetic in each element of its result, as a roofline counts it.
static size_t flopsOf(const Instruction &instruction, const Type &type) {
  constexpr size_t multiplyAdd = 2, packedDotProduct = 4 * multiplyAdd;
  spv::Op op = instruction.op;
  if (op >= OpSDot && op <= OpSUDot)
    return packedDotProduct;
  if (op == OpExtInst && type.isFloat)
    return instruction.operands[1] == GLSLstd450Fma ? multiplyAdd : 1;
  return op == OpFAdd || op == OpFSub || op == OpFMul || op == OpFDiv ? 1 : 0;
}

void Tally::count(const Instruction &instruction, size_t activeLanes) {
  // A driver's register allocation makes these free, and a function's own
  // instructions count.
  static const std::set<spv::Op> free = {
      OpAccessChain,      OpBitcast,          OpCompositeConstruct,
      OpCompositeExtract, OpCompositeInsert,  OpVectorShuffle,
      opMatrixLength,     opMatrixPerElement, opMatrixConvertUse};
  const auto &[op, result, operands] = instruction;
  const Type &type = shader.ids[result].type;
  if (free.contains(op) || op == OpLoad || op == OpStore ||
      op == opMatrixLoad || op == opMatrixStore)
    return;
  if (op == opMatrixMulAdd)
    add({.instructions = 1,
         .matrixMultiplyAdds = static_cast<double>(
             type.rows * type.columns * shader.ids[operands[0]].type.columns)});
  else
    add({.instructions = static_cast<double>(type.count),
         .laneFlops = static_cast<double>(flopsOf(instruction, type) *
                                          type.count * activeLanes)});
}

void Tally::countBarrier() {
  add({.instructions = 1, .barriers = current == 0 ? 1.0 : 0.0});
}

/// The distinct units of `size` bytes that the spans touch.
static std::vector<uint64_t> unitsOf(std::span<const Span> spans,
                                     uint64_t size) {
  std::vector<uint64_t> units;
  for (auto [offset, bytes] : spans)
    for (uint64_t unit = offset / size;
         bytes > 0 && unit * size < offset + bytes; ++unit)
      units.push_back(unit);
  std::ranges::sort(units);
  units.erase(std::unique(units.begin(), units.end()), units.end());
  return units;
}

void Tally::countAccess(const Variable &variable, std::span<const Span> spans,
                        size_t atOnce) {
  if (variable.storage == spv::StorageClass::StorageBuffer) {
    auto bytes = static_cast<double>(unitsOf(spans, 1).size());
    askedBytes[shader.ids[variable.id].binding] += weight() * bytes;
    return add({.instructions = 1,
                .sectorsFetched =
                    static_cast<double>(unitsOf(spans, sectorBytes).size()),
                .sectorsUsed = bytes / sectorBytes});
  }
  if (variable.storage != spv::StorageClass::Workgroup)
    return;
  Counts counts = {.instructions = 1};
  for (size_t first = 0; first < spans.size(); first += atOnce) {
    std::array<int, banks> words{};
    for (uint64_t word :
         unitsOf(spans.subspan(first, std::min(atOnce, spans.size() - first)),
                 bankBytes))
      ++words[word % banks];
    int passes = std::ranges::max(words);
    counts.bankPasses += passes;
    counts.bankConflicts += std::max(passes - 1, 0);
  }
  add(counts);
}

Reading Tally::reading() const {
  const LoopTotal *main = nullptr;
  for (const auto &[label, total] : totals)
    if (total.steps > 0 &&
        (!main || total.counts.instructions > main->counts.instructions))
      main = &total;
  Reading reading = {.steps = main ? main->steps : 0,
                     .lanes = shader.lanes,
                     .askedBytes = askedBytes};
  for (const auto &[label, total] : totals)
    if (&total == main)
      reading.step.add(total.counts, 1 / static_cast<double>(total.steps));
    else
      reading.rest.add(total.counts, 1);
  return reading;
}
