#include "Runtime/Outcome.h"

#include "lanewise/Error.h"

#include <algorithm>

using namespace lanewise;

/// Bounds what a program keeps that never looks at its failures.
constexpr size_t mostFailures = 1024;

struct lanewise::CallFailure {
  std::string message;
  bool wasReported = false;
};
using Failure = CallFailure;

struct lanewise::Outcome {
  Serial serial = 0;
  /// These two are dropped when it is settled.
  std::vector<std::shared_ptr<Outcome>> causes;
  std::function<void()> check;
  bool isSettled = false;
  std::shared_ptr<Failure> failure;
};

static bool mayFail(const Origin &origin) {
  const Outcome *outcome = origin.outcome.get();
  return outcome && (!outcome->isSettled ||
                     (outcome->failure &&
                      (origin.isResult || !outcome->failure->wasReported)));
}

[[noreturn]] static void throwFailure(Failure &failure) {
  failure.wasReported = true;
  throw Error(failure.message);
}

static void settle(Outcome &outcome) {
  for (const std::shared_ptr<Outcome> &cause : outcome.causes)
    if (!outcome.failure)
      outcome.failure = cause->failure;
  try {
    if (!outcome.failure && outcome.check)
      outcome.check();
  } catch (const Error &error) {
    outcome.failure = std::make_shared<Failure>(Failure{error.what()});
  }
  outcome.causes.clear();
  outcome.check = nullptr;
  outcome.isSettled = true;
}

void Outcomes::settleFinished() {
  while (!unsettled.empty() && queue.isDone(unsettled.front()->serial)) {
    settle(*unsettled.front());
    if (const std::shared_ptr<Failure> &failure = unsettled.front()->failure) {
      std::erase_if(failures, [](auto &each) { return each->wasReported; });
      if (failures.size() < mostFailures &&
          std::ranges::count(failures, failure) == 0)
        failures.push_back(failure);
    }
    unsettled.pop_front();
  }
}

std::shared_ptr<Outcome> Outcomes::add(Serial serial,
                                       std::span<Origin *const> inputs,
                                       std::function<void()> check) {
  std::scoped_lock held(lock);
  settleFinished();
  Outcome outcome{.serial = serial, .check = std::move(check)};
  for (const Origin *input : inputs)
    if (mayFail(*input))
      outcome.causes.push_back(input->outcome);
  if (outcome.causes.empty() && !outcome.check)
    return nullptr;
  // Another thread may have come first with a later submission.
  if (!unsettled.empty())
    outcome.serial = std::max(serial, unsettled.back()->serial);
  return unsettled.emplace_back(std::make_shared<Outcome>(std::move(outcome)));
}

void Outcomes::assign(Origin &origin, Origin value) {
  std::scoped_lock held(lock);
  origin = std::move(value);
}

void Outcomes::report(const Origin &origin) {
  std::unique_lock held(lock);
  if (!mayFail(origin))
    return;
  std::shared_ptr<Outcome> outcome = origin.outcome;
  held.unlock();
  queue.wait(outcome->serial);
  held.lock();
  settleFinished();
  if (outcome->failure)
    throwFailure(*outcome->failure);
}

void Outcomes::reportAny() {
  queue.wait(queue.newest());
  std::scoped_lock held(lock);
  settleFinished();
  for (const std::shared_ptr<Failure> &failure : failures)
    if (!failure->wasReported)
      throwFailure(*failure);
}
