#include "Program/Signature.h"
#include "Runtime/Recorder.h"
#include "lanewise/Error.h"

#include <algorithm>
#include <chrono>

using namespace lanewise;
using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

class Executable::Impl {
public:
  Impl(std::shared_ptr<Context> owner, Program compiled)
      : context(std::move(owner)), program(std::move(compiled)),
        recorder(*context, program) {}

  /// Uploads all arguments, or only those that a call may have changed.
  void upload(std::span<const Array> arguments, bool onlyMemrefs);
  /// Starts a call, which `execute` carries out.
  void prepare(std::span<const Array> arguments, Profiler *profiler = nullptr);
  /// Tells whether the recorder can replay the call.
  bool execute();
  Array download(int64_t buffer, ElementType element,
                 std::vector<int64_t> shape);
  std::vector<KernelTime> profile(std::span<const Array> arguments,
                                  int64_t runs);

  std::shared_ptr<Context> context;
  Program program;
  Recorder recorder;
  Variables variables;
};

void Executable::Impl::upload(std::span<const Array> arguments,
                              bool onlyMemrefs) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument &argument = program.arguments[i];
    try {
      if (onlyMemrefs ? argument.kind == ValueKind::Memref
                      : argument.kind != ValueKind::Scalar)
        recorder.upload(argument.buffer, arguments[i].bytes);
    } catch (const Error &error) {
      throw Error("argument ", i, ": ", error.what());
    }
  }
}

void Executable::Impl::prepare(std::span<const Array> arguments,
                               Profiler *profiler) {
  checkArguments(program, arguments);
  recorder.begin(profiler);
  upload(arguments, /*onlyMemrefs=*/false);
  variables = bindArguments(program, arguments);
}

bool Executable::Impl::execute() {
  runPlan(program.plan, variables, recorder);
  return recorder.finish();
}

Array Executable::Impl::download(int64_t buffer, ElementType element,
                                 std::vector<int64_t> shape) {
  checkedBytes(element, shape);
  Array array = Array::zeros(element, std::move(shape));
  recorder.read(buffer, 0, array.bytes);
  return array;
}

static double median(std::vector<double> times) {
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

std::vector<KernelTime>
Executable::Impl::profile(std::span<const Array> arguments, int64_t runs) {
  Profiler profiler(*context, program);
  std::vector<KernelTime> kernels;
  std::vector<std::vector<double>> times(program.kernels.size());
  for (int64_t run = 0; run < runs; ++run) {
    prepare(arguments, &profiler);
    execute();
    kernels = profiler.take();
    for (size_t i = 0; i < kernels.size(); ++i)
      times[i].push_back(kernels[i].deviceMs);
  }
  for (size_t i = 0; i < kernels.size(); ++i)
    kernels[i].deviceMs = median(times[i]);
  return kernels;
}

Executable::Executable(const Device &device, Program program) {
  checkCanRun(program, device.info());
  impl = std::make_unique<Impl>(device.context, std::move(program));
}

Executable::~Executable() = default;

const Program &Executable::program() const { return impl->program; }

Outputs Executable::run(std::span<const Array> arguments) {
  impl->prepare(arguments);
  impl->execute();
  Outputs outputs;
  for (const Result &result : program().results) {
    std::vector<int64_t> shape(result.shape.size());
    std::ranges::transform(result.shape, shape.begin(), [&](const Expr &size) {
      return evaluate(size, impl->variables);
    });
    outputs.results.push_back(
        impl->download(result.buffer, elementNamed(result.element), shape));
  }
  outputs.arguments.resize(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (const Argument &argument = program().arguments[i];
        argument.kind == ValueKind::Memref)
      outputs.arguments[i] = impl->download(
          argument.buffer, arguments[i].element, arguments[i].shape);
  return outputs;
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
  // The first call also has the driver compile the kernels.
  impl->prepare(arguments);
  bool replays = impl->execute();
  CallCounts counts = impl->recorder.counts();

  std::vector<double> times;
  for (auto first = Clock::now(); wantsMore(runs, std::ssize(times), first);) {
    if (replays)
      impl->upload(arguments, /*onlyMemrefs=*/true);
    else
      impl->prepare(arguments);
    auto start = Clock::now();
    if (replays)
      impl->recorder.replay();
    else
      impl->execute();
    times.push_back(Milliseconds(Clock::now() - start).count());
  }

  Timings timings{std::ssize(times), median(times), std::ranges::min(times),
                  counts};
  // Timestamps take time, so they get calls of their own.
  if (impl->context->timestampBits() > 0)
    timings.kernels =
        impl->profile(arguments, std::min<int64_t>(timings.runs, 5));
  return timings;
}
