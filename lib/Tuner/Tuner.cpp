#include "Tuner/Tuner.h"

#include "lanewise/Error.h"
#include "lanewise/Tuning.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <iomanip>
#include <iostream>

using namespace lanewise;
namespace fs = std::filesystem;

namespace {

/// A gain is real if it is this large in so many duels in a row.
constexpr double leastGain = 1.05;
constexpr int duels = 3;
/// How long one measurement should take.
constexpr double measureMs = 50;

/// Another order of summing moves a float by far less than this share of its
/// own size and the mean one, and a wrong tile by far more.
double toleranceOf(const Program &program) {
  auto isHalf = [](const auto &value) {
    return value.element.ends_with("f16");
  };
  return std::ranges::any_of(program.arguments, isHalf) ||
                 std::ranges::any_of(program.results, isHalf)
             ? 0x1p-6
             : 0x1p-13;
}

bool agree(const Array &got, const Array &wanted, double tolerance) {
  if (!wanted.element.isFloat() || got.shape != wanted.shape)
    return got == wanted;
  double mean = 0;
  for (int64_t i = 0; i < wanted.scalars(); ++i)
    if (double value = wanted.numberAt(i); std::isfinite(value))
      mean += std::abs(value) / static_cast<double>(wanted.scalars());
  for (int64_t i = 0; i < wanted.scalars(); ++i) {
    double a = got.numberAt(i), b = wanted.numberAt(i);
    if (std::isfinite(b)
            ? !(std::abs(a - b) <= tolerance * (std::abs(b) + mean))
            : a != b && !(std::isnan(a) && std::isnan(b)))
      return false;
  }
  return true;
}

std::vector<Array> flatten(Outputs outputs) {
  for (std::optional<Array> &argument : outputs.arguments)
    if (argument)
      outputs.results.push_back(std::move(*argument));
  return std::move(outputs.results);
}

/// The program under one tuning, ready to run.
struct Variant {
  Variant(const Device &device, Explanation explanation)
      : executable(device, std::move(explanation.program)) {
    for (size_t i = 0; i < explanation.kernels.size(); ++i)
      kernels[executable.program().kernels[i].name] = explanation.kernels[i];
  }

  /// Forgets the kernels that the call does not run, such as those for other
  /// sizes than the inputs'.
  Timings bench(std::span<const Array> arguments, int64_t runs) {
    Timings timings = executable.bench(arguments, runs);
    for (const KernelTime &time : timings.kernels)
      if (time.dispatches == 0)
        kernels.erase(time.name);
    return timings;
  }

  Executable executable;
  std::map<std::string, KernelReport> kernels;
};

struct Problem {
  double firstMs = 0, bestMs = 0;
  int64_t tried = 0;
  std::deque<std::string> untried;
  std::set<std::string> seen;

  /// Each gets candidates in proportion to its time, and the slowest first.
  double priority() const {
    return untried.empty() ? -1 : bestMs / static_cast<double>(tried + 1);
  }
};

class Tuner {
public:
  explicit Tuner(TuningTask task);
  void search(double budgetSeconds);
  std::string summary() const;

private:
  /// What came of it, for the progress line.
  std::string attempt(const std::string &name, const std::string &schedule);
  double timeOf(const std::string &name, const Variant &variant,
                const Timings &timings) const;
  void collectCandidates();
  double secondsSpent() const {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  fs::path file;
  decltype(TuningTask::build) build;
  Device device;
  CompileOptions settings;
  std::unique_ptr<Variant> best;
  std::vector<Array> arguments, answer;
  int64_t runs = 1;
  std::map<std::string, Problem> problems;
};

Tuner::Tuner(TuningTask task)
    : file(std::move(task.file)), build(std::move(task.build)),
      device(std::move(task.device)), settings(std::move(task.settings)) {
  if (fs::exists(file))
    settings.tuned.merge(loadTuning(file, settings.target));
  Compiled<Explanation> first = build(settings);
  if (!first.value)
    throw Error(first.diagnostics);
  best = std::make_unique<Variant>(device, std::move(*first.value));
  arguments = task.argumentsFor(best->executable.program());
  answer = flatten(best->executable.run(arguments));
  saveTuning(settings.tuned, settings.target, file);

  double once = std::max(best->executable.bench(arguments, 1).medianMs, 1e-3);
  runs = std::clamp<int64_t>(std::lround(measureMs / once), 1, 100);
  Timings timings = best->bench(arguments, runs);
  for (const auto &[name, kernel] : best->kernels)
    if (!kernel.key.empty())
      problems.try_emplace(kernel.key);
  for (auto &[name, problem] : problems)
    problem.firstMs = problem.bestMs = timeOf(name, *best, timings);
  collectCandidates();
}

/// Those of a new best schedule come first, since they lie near it.
void Tuner::collectCandidates() {
  for (const auto &[name, kernel] : best->kernels) {
    if (!problems.contains(kernel.key))
      continue;
    Problem &problem = problems[kernel.key];
    problem.seen.insert(kernel.schedule);
    auto at = problem.untried.begin();
    for (const std::string &candidate : kernel.candidates)
      if (problem.seen.insert(candidate).second)
        at = problem.untried.insert(at, candidate) + 1;
  }
}

/// A schedule may split its kernel, and the new parts count against it.
double Tuner::timeOf(const std::string &name, const Variant &variant,
                     const Timings &timings) const {
  double total = timings.kernels.empty() ? timings.medianMs : 0;
  for (const KernelTime &time : timings.kernels) {
    if (time.dispatches == 0)
      continue;
    const std::string &own = variant.kernels.at(time.name).key;
    if (own == name || (!own.empty() && !problems.contains(own)))
      total += time.deviceMs;
  }
  return total;
}

std::string Tuner::attempt(const std::string &name,
                           const std::string &schedule) {
  CompileOptions changed = settings;
  changed.tuned[name] = schedule;
  changed.progress = nullptr;
  std::optional<Explanation> built = build(changed).value;
  if (!built)
    return "does not fit the target";
  auto variant = std::make_unique<Variant>(device, std::move(*built));
  double tolerance = toleranceOf(variant->executable.program());
  if (!std::ranges::equal(flatten(variant->executable.run(arguments)), answer,
                          [&](const Array &got, const Array &wanted) {
                            return agree(got, wanted, tolerance);
                          }))
    return "gives another answer, so it is dropped";

  auto measure = [&](Variant &which) {
    return timeOf(name, which, which.bench(arguments, runs));
  };
  double ms = 0, rival = 0;
  auto wins = [&] {
    ms = measure(*variant);
    rival = measure(*best);
    return ms * leastGain < rival;
  };
  int won = 0;
  while (won < duels && wins())
    ++won;
  std::ostringstream outcome;
  outcome << std::fixed << std::setprecision(3) << ms << " ms against "
          << rival;
  if (won < duels)
    return outcome.str();

  problems[name].bestMs *= ms / rival;
  best = std::move(variant);
  settings.tuned = changed.tuned;
  saveTuning(settings.tuned, settings.target, file);
  collectCandidates();
  return outcome.str() + ", kept";
}

void Tuner::search(double budgetSeconds) {
  while (!problems.empty() && secondsSpent() < budgetSeconds) {
    auto &[name, problem] = *std::ranges::max_element(
        problems, {}, [](const auto &each) { return each.second.priority(); });
    if (problem.untried.empty())
      return;
    std::string schedule = std::move(problem.untried.front());
    problem.untried.pop_front();
    ++problem.tried;
    std::cerr << "[" << std::lround(secondsSpent()) << " of " << budgetSeconds
              << " s] " << name << ": " << schedule << ": ";
    try {
      std::cerr << attempt(name, schedule) << "\n";
    } catch (const Error &fault) {
      std::cerr << fault.what() << "\n";
    }
  }
}

std::string Tuner::summary() const {
  std::ostringstream out;
  if (problems.empty())
    out << "nothing to tune: tile and thread programs fix their own "
           "tiles, and this program has no other kernel\n";
  out << std::fixed << std::setprecision(3);
  std::vector<std::pair<std::string, Problem>> slowestFirst(problems.begin(),
                                                            problems.end());
  std::ranges::sort(slowestFirst, std::greater(),
                    [](const auto &each) { return each.second.firstMs; });
  int64_t unreached = 0;
  double unreachedMs = 0;
  for (const auto &[name, problem] : slowestFirst) {
    if (problem.tried == 0 && !problem.untried.empty()) {
      ++unreached;
      unreachedMs += problem.firstMs;
      continue;
    }
    out << name << ": " << problem.firstMs << " ms";
    if (problem.bestMs < problem.firstMs)
      out << " -> " << problem.bestMs << " ms with " << settings.tuned.at(name);
    else
      out << ", no gain";
    out << " (tried " << problem.tried << " of "
        << problem.tried + std::ssize(problem.untried) << ")\n";
  }
  if (unreached > 0)
    out << "the budget did not reach " << unreached << " of " << problems.size()
        << " problems, which take " << unreachedMs
        << " ms in all; raise the budget to tune them\n";
  return out.str();
}

} // namespace

std::string lanewise::tune(TuningTask task) {
  double budgetSeconds = task.budgetSeconds;
  Tuner tuner(std::move(task));
  tuner.search(budgetSeconds);
  return tuner.summary();
}
