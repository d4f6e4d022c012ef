#include "Program/Hazards.h"

#include <algorithm>
#include <map>

using namespace lanewise;

std::vector<BufferUse> lanewise::usesOnDevice(Step &step,
                                              std::span<const Kernel> kernels) {
  std::vector<BufferUse> uses;
  if (auto *dispatch = std::get_if<DispatchStep>(&step.action))
    for (size_t i = 0; i < dispatch->buffers.size(); ++i)
      uses.push_back(
          {&dispatch->buffers[i], kernels[dispatch->kernel].writes[i]});
  else if (auto *copy = std::get_if<CopyStep>(&step.action))
    uses = {{&copy->from, false}, {&copy->to, true}};
  else if (auto *write = std::get_if<WriteStep>(&step.action))
    uses = {{&write->buffer, true}};
  return uses;
}

std::vector<Steps *> lanewise::listsIn(Step &step) {
  if (auto *branch = std::get_if<IfStep>(&step.action))
    return {&branch->then, &branch->otherwise};
  if (auto *loop = std::get_if<LoopStep>(&step.action))
    return {&loop->before, &loop->body};
  return {};
}

namespace {

/// Visits each step once. Where paths meet after one of them had a barrier, it
/// forgets what is in flight, and the next step waits.
class HazardTracker {
public:
  explicit HazardTracker(std::span<const Kernel> kernels) : kernels(kernels) {}

  void visit(Steps &steps) {
    for (Step &step : steps) {
      mark(step);
      if (auto *branch = std::get_if<IfStep>(&step.action)) {
        visitIfTaken(branch->then);
        visitIfTaken(branch->otherwise);
      } else if (auto *loop = std::get_if<LoopStep>(&step.action)) {
        isUnknown = true;
        visit(loop->before);
        visit(loop->body);
        isUnknown = true;
      }
    }
  }

private:
  void visitIfTaken(Steps &steps) {
    int64_t earlier = barriers;
    visit(steps);
    isUnknown |= barriers != earlier;
  }

  void mark(Step &step) {
    std::vector<BufferUse> uses = usesOnDevice(step, kernels);
    step.barrier = std::ranges::any_of(uses, [&](BufferUse use) {
      auto earlier = inFlight.find(*use.buffer);
      return isUnknown ||
             (earlier != inFlight.end() && (earlier->second || use.writes));
    });
    if (step.barrier) {
      ++barriers;
      inFlight.clear();
      isUnknown = false;
    }
    for (BufferUse use : uses)
      inFlight[*use.buffer] |= use.writes;
  }

  std::span<const Kernel> kernels;
  /// Each buffer used since the last barrier, and whether it was written.
  std::map<int64_t, bool> inFlight;
  bool isUnknown = false;
  int64_t barriers = 0;
};

} // namespace

void lanewise::markBarriers(Steps &plan, std::span<const Kernel> kernels) {
  HazardTracker(kernels).visit(plan);
}
