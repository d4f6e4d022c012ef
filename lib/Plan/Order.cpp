#include "Plan/Order.h"

#include "Plan/HostValues.h"
#include "Program/Functions.h"
#include "Program/Hazards.h"

#include "llvm/ADT/StringMap.h"

namespace lanewise {
namespace {

/// What a step writes lives longer once it has moved. So it moves up by no more
/// than so many barriers, and each wave takes only so many bytes more.
constexpr int64_t furthestMove = 4, mostMovedBytes = 4 << 20;
/// Each is cleared and read back in every call.
constexpr int64_t mostStatusBuffers = 8;

/// Steps that need no barrier between them.
struct Wave {
  Steps steps;
  int64_t movedBytes = 0, reports = 0;
};

/// Steps that may change places: those between two that the host must wait for,
/// or that give something a second value.
struct Stretch {
  Steps onHost;
  std::vector<Wave> waves;
  /// For each buffer, how many waves lie up to its last such use.
  llvm::DenseMap<int64_t, int64_t> read, written;
};

class Order {
public:
  Order(Program &program, int64_t status) : program(program), status(status) {
    forEachStep(program.plan, [&](const Step &step) { survey(step); });
  }

  void run() {
    order(program.plan);
    if (!moreStatus.empty())
      repeatForEachStatus();
  }

private:
  void survey(const Step &step) {
    if (const auto *set = std::get_if<SetStep>(&step.action))
      ++assignments[set->variable];
    if (const auto *allocate = std::get_if<AllocateStep>(&step.action))
      sizes[allocate->buffer].push_back(
          allocate->bytes.kind == Expr::Kind::Constant ? allocate->bytes.value
                                                       : INT32_MAX);
    // A kernel with too many buffers gets it packed among others.
    if (const auto *copy = std::get_if<CopyStep>(&step.action);
        copy && (copy->from == status || copy->to == status))
      status = -1;
  }

  bool isDefinition(const Step &step) {
    if (const auto *set = std::get_if<SetStep>(&step.action))
      return assignments[set->variable] == 1;
    const auto *allocate = std::get_if<AllocateStep>(&step.action);
    return allocate && sizes[allocate->buffer].size() == 1;
  }

  void order(Steps &steps) {
    Stretch stretch;
    auto finish = [&] {
      llvm::move(stretch.onHost, std::back_inserter(steps));
      for (Wave &wave : stretch.waves)
        llvm::move(wave.steps, std::back_inserter(steps));
      stretch = Stretch();
    };
    for (Step &step : std::exchange(steps, {})) {
      if (isDefinition(step)) {
        stretch.onHost.push_back(std::move(step));
      } else if (!usesOnDevice(step, program.kernels).empty()) {
        place(std::move(step), stretch);
      } else {
        finish();
        for (Steps *list : listsIn(steps.emplace_back(std::move(step))))
          order(*list);
      }
    }
    finish();
  }

  void place(Step step, Stretch &stretch) {
    std::vector<BufferUse> uses = usesOnDevice(step, program.kernels);
    int64_t *report = nullptr, earliest = 0, bytes = 0;
    for (BufferUse &use : uses) {
      if (*use.buffer == status &&
          std::holds_alternative<DispatchStep>(step.action)) {
        report = use.buffer;
        use.writes = false;
      }
      earliest = std::max({earliest, stretch.written.lookup(*use.buffer),
                           use.writes ? stretch.read.lookup(*use.buffer) : 0});
      if (use.writes)
        bytes += llvm::sum_of(sizes.lookup(*use.buffer));
    }
    int64_t last = std::max(std::ssize(stretch.waves) - 1, earliest),
            number = std::max(earliest, last - furthestMove);
    stretch.waves.resize(last + 1);
    while (number < last &&
           stretch.waves[number].movedBytes + bytes > mostMovedBytes)
      ++number;
    for (BufferUse use : uses) {
      int64_t &end = (use.writes ? stretch.written : stretch.read)[*use.buffer];
      end = std::max(end, number + 1);
    }
    Wave &wave = stretch.waves[number];
    wave.movedBytes += number < last ? bytes : 0;
    if (report)
      *report = statusFor(wave.reports++ % mostStatusBuffers);
    wave.steps.push_back(std::move(step));
  }

  int64_t statusFor(int64_t number) {
    if (number > std::ssize(moreStatus)) {
      moreStatus.push_back(std::ssize(program.buffers));
      program.buffers.emplace_back();
    }
    return number == 0 ? status : moreStatus[number - 1];
  }

  /// The others are made and cleared as the first is. The highest code is told.
  void repeatForEachStatus() {
    for (Step &step : std::exchange(program.plan, {})) {
      program.plan.push_back(step);
      const auto *allocate = std::get_if<AllocateStep>(&step.action);
      const auto *write = std::get_if<WriteStep>(&step.action);
      const auto *read = std::get_if<ReadStep>(&step.action);
      for (int64_t other : moreStatus) {
        if (allocate && allocate->buffer == status)
          program.plan.push_back({AllocateStep{other, allocate->bytes}});
        if (write && write->buffer == status)
          program.plan.push_back(
              {WriteStep{other, write->offset, write->value}});
        if (!read || read->buffer != status)
          continue;
        std::string name = read->variable + "." + std::to_string(other);
        program.plan.push_back(
            {ReadStep{name, other, read->offset, read->bytes}});
        program.plan.push_back(
            {SetStep{read->variable,
                     binaryExpr(Expr::Kind::Max, variableExpr(read->variable),
                                variableExpr(name))}});
      }
    }
  }

  Program &program;
  int64_t status;
  std::vector<int64_t> moreStatus;
  llvm::StringMap<int64_t> assignments;
  /// The bytes of each allocation of each buffer.
  llvm::DenseMap<int64_t, llvm::SmallVector<int64_t, 1>> sizes;
};

} // namespace

void orderDispatches(Program &program, int64_t statusBuffer) {
  Order(program, statusBuffer).run();
}

} // namespace lanewise
