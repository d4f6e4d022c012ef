#include "Support/ProgressLine.h"

#include <iostream>
#include <unistd.h>

using namespace lanewise;
using namespace std::chrono_literals;

ProgressLine::ProgressLine(std::string activity)
    : activity(std::move(activity)) {
  if (isatty(STDERR_FILENO))
    printer = std::jthread([this](const std::stop_token &stop) { show(stop); });
}

Progress ProgressLine::callback() {
  return [this](const std::string &stage, int64_t done, int64_t total) {
    std::scoped_lock lock(mutex);
    status = stage;
    if (total > 1)
      status += ", " + std::to_string(done) + " of " + std::to_string(total);
  };
}

Progress ProgressLine::whenNeeded(const std::string &activity) {
  if (!isatty(STDERR_FILENO))
    return nullptr;
  struct Shared {
    std::mutex mutex;
    std::unique_ptr<ProgressLine> line;
  };
  return [activity, shared = std::make_shared<Shared>()](
             const std::string &stage, int64_t done, int64_t total) {
    std::scoped_lock lock(shared->mutex);
    if (!shared->line)
      shared->line = std::make_unique<ProgressLine>(activity);
    shared->line->callback()(stage, done, total);
    if (done == total)
      shared->line.reset();
  };
}

void ProgressLine::show(const std::stop_token &stop) {
  constexpr std::string_view erase = "\r\033[K";
  auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex);
  bool shown = false;
  while (!timer.wait_for(lock, stop, shown ? 100ms : 400ms,
                         [&] { return stop.stop_requested(); })) {
    std::cerr << erase << activity << " for "
              << (std::chrono::steady_clock::now() - start) / 1s
              << " s: " << status << std::flush;
    shown = true;
  }
  if (shown)
    std::cerr << erase << std::flush;
}
