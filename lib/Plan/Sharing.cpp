// Time is counted in waves: runs of steps that need no barrier between them. A
// buffer passes to its next temporary only in a later wave, so sharing adds no
// barrier.

#include "Plan/Sharing.h"

#include "Plan/HostValues.h"
#include "Program/Hazards.h"

#include <map>

namespace lanewise {
namespace {

/// Leaves out those of nested steps.
llvm::SmallVector<int64_t *> buffersOf(Step &step, const Program &program) {
  if (auto *read = std::get_if<ReadStep>(&step.action))
    return {&read->buffer};
  if (auto *allocate = std::get_if<AllocateStep>(&step.action))
    return {&allocate->buffer};
  return llvm::map_to_vector(usesOnDevice(step, program.kernels),
                             [](BufferUse use) { return use.buffer; });
}

/// Only for telling large from small.
double estimate(const Expr &bytes) {
  constexpr double unknownSize = 256;
  if (bytes.kind == Expr::Kind::Mul)
    return estimate(bytes.operands[0]) * estimate(bytes.operands[1]);
  return bytes.kind == Expr::Kind::Constant ? static_cast<double>(bytes.value)
                                            : unknownSize;
}

struct Temporary {
  Expr bytes;
  /// The list that declares it.
  const Steps *home = nullptr;
  bool isResized = false;
  int64_t firstWave = -1, lastWave = -1;

  bool isStatic() const {
    return bytes.kind == Expr::Kind::Constant && bytes.value >= 0 && !isResized;
  }
};

class Sharing {
public:
  explicit Sharing(Program &program) : program(program) {}

  void run();

private:
  std::vector<int64_t> measure(Steps &steps);
  void assignBuffers();
  void rewrite(Steps &steps);

  Program &program;
  /// By their old buffers, as are the next two.
  std::map<int64_t, Temporary> temporaries;
  llvm::DenseSet<int64_t> results;
  std::vector<int64_t> newBuffers;
  int64_t wave = 0;
  /// By their new buffers.
  std::map<int64_t, int64_t> staticBytes;
};

} // namespace

/// Finds the lifetimes, and moves each declaration to its first use. A use in a
/// loop or branch lasts for all of it. Returns the temporaries of outer lists.
std::vector<int64_t> Sharing::measure(Steps &steps) {
  std::vector<int64_t> outer;
  for (Step &step : std::exchange(steps, {})) {
    if (auto *allocate = std::get_if<AllocateStep>(&step.action);
        allocate && !results.contains(allocate->buffer)) {
      auto [entry, isNew] = temporaries.try_emplace(
          allocate->buffer, Temporary{allocate->bytes, &steps});
      if (isNew)
        continue;
      entry->second.isResized = true;
    }
    wave += step.barrier;
    int64_t start = wave;
    std::vector<int64_t> used;
    for (int64_t *buffer : buffersOf(step, program))
      if (temporaries.contains(*buffer))
        used.push_back(*buffer);
    for (Steps *list : listsIn(step))
      llvm::append_range(used, measure(*list));
    for (int64_t buffer : used) {
      Temporary &temporary = temporaries[buffer];
      if (temporary.home != &steps) {
        outer.push_back(buffer);
        continue;
      }
      if (temporary.firstWave < 0) {
        temporary.firstWave = start;
        steps.push_back({AllocateStep{buffer, temporary.bytes}});
      }
      temporary.lastWave = wave;
    }
    steps.push_back(std::move(step));
  }
  return outer;
}

void Sharing::assignBuffers() {
  std::vector<Buffer> old = std::exchange(program.buffers, {});
  std::multimap<int64_t, int64_t> byFirstWave;
  newBuffers.resize(old.size());
  for (int64_t buffer = 0; buffer < std::ssize(old); ++buffer) {
    if (!temporaries.contains(buffer)) {
      newBuffers[buffer] = std::ssize(program.buffers);
      program.buffers.push_back(old[buffer]);
    } else if (temporaries[buffer].firstWave >= 0) {
      byFirstWave.emplace(temporaries[buffer].firstWave, buffer);
    }
  }

  struct Slot {
    int64_t buffer;
    double bytes;
    bool isStatic;
  };
  std::multimap<int64_t, Slot> byLastWave;
  // Dynamic and static ones apart, by size.
  std::array<std::multimap<double, Slot>, 2> idle;
  for (auto [now, buffer] : byFirstWave) {
    while (!byLastWave.empty() && byLastWave.begin()->first < now) {
      Slot slot = byLastWave.extract(byLastWave.begin()).mapped();
      idle[slot.isStatic].emplace(slot.bytes, slot);
    }
    const Temporary &temporary = temporaries[buffer];
    double bytes = estimate(temporary.bytes);
    Slot slot = {std::ssize(program.buffers), bytes, temporary.isStatic()};
    // The tightest fit, else the largest, which grows. A far larger one is
    // kept for a temporary that needs it.
    auto &pool = idle[slot.isStatic];
    auto fit = pool.lower_bound(bytes);
    if (fit == pool.end() || fit->first > 4 * bytes)
      fit = fit == pool.begin() ? pool.end() : std::prev(fit);
    if (fit == pool.end())
      program.buffers.emplace_back();
    else
      slot = pool.extract(fit).mapped();
    slot.bytes = std::max(slot.bytes, bytes);
    byLastWave.emplace(temporary.lastWave, slot);
    newBuffers[buffer] = slot.buffer;
    if (slot.isStatic)
      staticBytes[slot.buffer] =
          std::max(staticBytes[slot.buffer], temporary.bytes.value);
  }
}

void Sharing::rewrite(Steps &steps) {
  for (Step &step : steps) {
    for (int64_t *buffer : buffersOf(step, program))
      *buffer = newBuffers[*buffer];
    for (Steps *list : listsIn(step))
      rewrite(*list);
  }
  std::erase_if(steps, [&](const Step &step) {
    const auto *allocate = std::get_if<AllocateStep>(&step.action);
    return allocate && staticBytes.contains(allocate->buffer);
  });
}

void Sharing::run() {
  for (const Result &result : program.results)
    results.insert(result.buffer);
  measure(program.plan);
  assignBuffers();
  rewrite(program.plan);
  for (Argument &argument : program.arguments)
    if (argument.buffer >= 0)
      argument.buffer = newBuffers[argument.buffer];
  for (Result &result : program.results)
    result.buffer = newBuffers[result.buffer];
  // Static buffers are allocated once, before all else.
  Steps plan;
  for (auto [buffer, bytes] : staticBytes)
    plan.push_back({AllocateStep{buffer, constantExpr(bytes)}});
  llvm::move(program.plan, std::back_inserter(plan));
  program.plan = std::move(plan);
}

void shareTemporaries(Program &program) { Sharing(program).run(); }

} // namespace lanewise
