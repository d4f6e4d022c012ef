// The ways to call a program: run it, time it, or record it.

#include "Program/Signature.h"
#include "Runtime/Caller.h"

#include <algorithm>
#include <chrono>

using namespace lanewise;
using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

Executable::Executable(const Device &device, Program program)
    : device(device),
      caller(std::make_unique<Caller>(
          std::make_shared<LoadedProgram>(device.memory, std::move(program)))) {
}

Executable::~Executable() = default;

const Program &Executable::program() const { return caller->loaded->program; }

std::vector<ArrayView> Executable::call(std::span<const ArrayView> arguments) {
  refuseAfterFork();
  std::scoped_lock lock(caller->loaded->lock);
  caller->prepare(arguments);
  caller->execute();
  return caller->collect(arguments);
}

/// Views that are only read, unless they are of memrefs and collected.
static std::vector<ArrayView> viewsOf(const Program &program,
                                      std::span<const Array> arrays) {
  checkArguments(program, arrays);
  std::vector<ArrayView> views;
  for (const Array &array : arrays)
    views.push_back({array.element, array.shape,
                     const_cast<uint8_t *>(array.bytes.data())});
  return views;
}

Outputs Executable::run(std::span<const Array> arguments) {
  std::vector<ArrayView> views = viewsOf(program(), arguments);
  Outputs outputs;
  outputs.arguments.resize(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (program().arguments[i].kind == ValueKind::Memref)
      views[i].host = outputs.arguments[i].emplace(arguments[i]).bytes.data();
  for (const ArrayView &result : call(views))
    outputs.results.push_back(device.download(result));
  return outputs;
}

static double median(std::vector<double> times) {
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

static std::vector<KernelTime>
profile(Caller &caller, std::span<const ArrayView> arguments, int64_t runs) {
  const Program &program = caller.loaded->program;
  Profiler profiler(caller.loaded->context, program);
  std::vector<KernelTime> kernels;
  std::vector<std::vector<double>> times(program.kernels.size());
  for (int64_t run = 0; run < runs; ++run) {
    caller.prepare(arguments, {}, /*sameTensors=*/true);
    caller.execute(&profiler);
    kernels = profiler.take();
    for (size_t i = 0; i < kernels.size(); ++i)
      times[i].push_back(kernels[i].deviceMs);
  }
  for (size_t i = 0; i < kernels.size(); ++i)
    kernels[i].deviceMs = median(times[i]);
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
  std::vector<ArrayView> views = viewsOf(program(), arguments);
  refuseAfterFork();
  std::scoped_lock lock(caller->loaded->lock);
  // The first call also has the driver compile the kernels.
  caller->prepare(views);
  caller->execute();
  CallCounts counts = caller->counts();

  std::vector<double> times;
  for (auto first = Clock::now(); wantsMore(runs, std::ssize(times), first);) {
    caller->prepare(views, {}, /*sameTensors=*/true);
    auto start = Clock::now();
    caller->execute();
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
    : caller(std::make_unique<Caller>(executable.caller->loaded, commands)) {
  LoadedProgram &loaded = *caller->loaded;
  const Program &program = loaded.program;
  checkArgumentCount(program, arguments.size());
  checkResultCount(program, results.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (int64_t buffer = program.arguments[i].buffer; buffer >= 0)
      loaded.about(buffer, [&] { loaded.memory->bufferOf(arguments[i]); });
  refuseAfterFork();
  std::scoped_lock lock(loaded.lock);
  caller->prepare(arguments, results);
  caller->execute();
}

Recording::~Recording() = default;
