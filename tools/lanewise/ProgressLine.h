// One line on a terminal that says what a long compilation is doing.

#ifndef LANEWISE_TOOL_PROGRESSLINE_H
#define LANEWISE_TOOL_PROGRESSLINE_H

#include "lanewise/Compiler.h"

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

private:
  void show(const std::stop_token &stop);

  std::mutex mutex;
  std::condition_variable_any timer;
  std::string activity, status;
  std::jthread printer;
};

} // namespace lanewise

#endif // LANEWISE_TOOL_PROGRESSLINE_H
