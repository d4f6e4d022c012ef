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
                                        ResultsFor use, Submit when) {
  auto turn = takeTurn(*caller->loaded);
  return caller->call(arguments, use, when);
}

std::vector<ArrayView>
Executable::callTimed(std::span<const ArrayView> arguments,
                      std::vector<DispatchTime> &times) {
  if (caller->loaded->context.timestampBits() == 0)
    return call(arguments);
  auto turn = takeTurn(*caller->loaded);
  Profiler profiler(caller->loaded->context);
  std::vector<ArrayView> results =
      caller->call(arguments, ResultsFor::Device, Submit::Later, &profiler);
  times = profiler.take();
  return results;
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
  Profiler profiler(caller.loaded->context);
  // The program's other kernels belong to other functions.
  std::map<int64_t, KernelTime> own;
  forEachStep(caller.function.plan, [&](const Step &step) {
    if (const auto *dispatch = std::get_if<DispatchStep>(&step.action)) {
      KernelTime &kernel = own[dispatch->kernel];
      kernel.name = program.kernels[dispatch->kernel].name;
      if (!dispatch->layer.empty() &&
          std::ranges::count(kernel.layers, dispatch->layer) == 0)
        kernel.layers.push_back(dispatch->layer);
    }
  });
  std::vector times(program.kernels.size(), std::vector<double>(runs));
  for (int64_t run = 0; run < runs; ++run) {
    caller.uploadForTiming(arguments, /*sameTensors=*/true);
    caller.runForTiming(&profiler);
    for (auto [step, deviceMs] : profiler.take()) {
      times[step->kernel][run] += deviceMs;
      own[step->kernel].dispatches += run == 0;
    }
  }
  std::vector<KernelTime> kernels;
  for (auto &[position, kernel] : own) {
    kernel.deviceMs = median(times[position]);
    kernels.push_back(kernel);
  }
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
  std::shared_ptr<void> releases(nullptr, [&](void *) { caller->release(); });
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
