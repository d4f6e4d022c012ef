// One line on a terminal that says what some long work is doing.

#ifndef LANEWISE_SUPPORT_PROGRESSLINE_H
#define LANEWISE_SUPPORT_PROGRESSLINE_H

#include "lanewise/Progress.h"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace lanewise {

/// Appears on standard error once the work has taken a while, and is erased by
/// the destructor. Does nothing unless that is a terminal.
class ProgressLine {
public:
  explicit ProgressLine(std::string activity = "Compiling");

  Progress callback();
  /// For work that comes and goes: has a line from its first part to its last.
  /// Empty unless standard error is a terminal.
  static Progress whenNeeded(const std::string &activity);

private:
  void show(const std::stop_token &stop);

  std::mutex mutex;
  std::condition_variable_any timer;
  std::string activity, status;
  std::jthread printer;
};

} // namespace lanewise

#endif // LANEWISE_SUPPORT_PROGRESSLINE_H
