// The ways to call a program: run it, time it, or record it.

#include "Program/Functions.h"
#include "Program/Signature.h"
#include "Runtime/Caller.h"

#include <algorithm>
#include <chrono>

using namespace lanewise;
using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

Executable::Executable(const Device &device, Program program) : device(device) {
  auto loaded =
      std::make_shared<LoadedProgram>(device.memory, std::move(program));
  caller = std::make_unique<Caller>(loaded, *loaded->program);
}

Executable::Executable(const Executable &sibling, const std::string &function)
    : device(sibling.device),
      caller(std::make_unique<Caller>(sibling.caller->loaded,
                                      sibling.program().function(function))) {}

Executable::~Executable() = default;

const Program &Executable::program() const { return *caller->loaded->program; }
const Function &Executable::function() const { return caller->function; }

static std::unique_lock<std::mutex> takeTurn(LoadedProgram &loaded) {
  refuseAfterFork();
  return std::unique_lock(loaded.lock);
}

std::vector<ArrayView> Executable::call(std::span<const ArrayView> arguments,
                                        ResultsFor use) {
  auto turn = takeTurn(*caller->loaded);
  return caller->call(arguments, use);
}

void Executable::reset() {
  auto turn = takeTurn(*caller->loaded);
  caller->loaded->reset();
}

/// Views that are only read, unless they are of memrefs and collected.
static std::vector<ArrayView> viewsOf(const Function &function,
                                      std::span<const Array> arrays) {
  checkArguments(function, arrays);
  std::vector<ArrayView> views;
  for (const Array &array : arrays)
    views.push_back({array.element, array.shape,
                     const_cast<uint8_t *>(array.bytes.data())});
  return views;
}

Outputs Executable::run(std::span<const Array> arguments) {
  std::vector<ArrayView> views = viewsOf(function(), arguments);
  Outputs outputs;
  outputs.arguments.resize(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (function().arguments[i].kind == ValueKind::Memref)
      views[i].host = outputs.arguments[i].emplace(arguments[i]).bytes.data();
  for (const ArrayView &result : call(views, ResultsFor::Host))
    outputs.results.push_back(device.download(result));
  caller->finish();
  return outputs;
}

static double median(std::vector<double> times) {
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

static std::vector<KernelTime>
profile(Caller &caller, std::span<const ArrayView> arguments, int64_t runs) {
  const Program &program = *caller.loaded->program;
  Profiler profiler(caller.loaded->context, program);
  std::vector<KernelTime> kernels;
  std::vector<std::vector<double>> times(program.kernels.size());
  for (int64_t run = 0; run < runs; ++run) {
    caller.uploadForTiming(arguments, /*sameTensors=*/true);
    caller.runForTiming(&profiler);
    kernels = profiler.take();
    for (size_t i = 0; i < kernels.size(); ++i)
      times[i].push_back(kernels[i].deviceMs);
  }
  for (size_t i = 0; i < kernels.size(); ++i)
    kernels[i].deviceMs = median(times[i]);
  // The others belong to other functions.
  std::set<std::string> own;
  forEachStep(caller.function.plan, [&](const Step &step) {
    if (const auto *dispatch = std::get_if<DispatchStep>(&step.action))
      own.insert(program.kernels[dispatch->kernel].name);
  });
  std::erase_if(kernels, [&](const KernelTime &kernel) {
    return !own.contains(kernel.name);
  });
  return kernels;
}

/// Whether to time another call, after `done` that began at `start`.
static bool wantsMore(int64_t runs, int64_t done, Clock::time_point start) {
  constexpr int64_t fewest = 5, most = 1000;
  if (runs > 0)
    return done < runs;
  return done < fewest ||
         (done < most && Clock::now() - start < std::chrono::seconds(1));
}

Timings Executable::bench(std::span<const Array> arguments, int64_t runs) {
  std::vector<ArrayView> views = viewsOf(function(), arguments);
  auto turn = takeTurn(*caller->loaded);
  // The first call also has the driver compile the kernels.
  caller->uploadForTiming(views, /*sameTensors=*/false);
  caller->runForTiming();
  CallCounts counts = caller->counts();

  std::vector<double> times;
  for (auto first = Clock::now(); wantsMore(runs, std::ssize(times), first);) {
    caller->uploadForTiming(views, /*sameTensors=*/true);
    auto start = Clock::now();
    caller->runForTiming();
    times.push_back(Milliseconds(Clock::now() - start).count());
  }

  Timings timings{std::ssize(times), median(times), std::ranges::min(times),
                  counts};
  // Timestamps take time, so they get calls of their own.
  if (caller->loaded->context.timestampBits() > 0)
    timings.kernels =
        profile(*caller, views, std::min<int64_t>(timings.runs, 5));
  return timings;
}

Recording::Recording(Executable &executable, VkCommandBuffer commands,
                     std::span<const ArrayView> arguments,
                     std::span<const ArrayView> results)
    : caller(std::make_unique<Caller>(executable.caller->loaded,
                                      executable.function(), commands)) {
  auto turn = takeTurn(*caller->loaded);
  checks = caller->record(arguments, results);
}

Recording::~Recording() = default;

void Recording::check() const {
  // A copy, since checks change the variables that they hold.
  if (std::function<void()> once = checks)
    once();
}
