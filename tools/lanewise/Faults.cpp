#include "Faults.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <new>
#include <string_view>

static std::atomic<const char *> crashMessage =
    "Lanewise crashed; please report it, with the command";

/// Safe in a signal handler.
[[noreturn]] static void quit(std::string_view message) {
  for (std::string_view part : {{"lanewise: error: "}, message, {"\n"}})
    if (write(STDERR_FILENO, part.data(), part.size()) < 0)
      break;
  _exit(1);
}

static void handle(std::initializer_list<int> signals, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_ONSTACK;
  for (int number : signals) {
    // What the caller ignores, as nohup does, stays ignored.
    struct sigaction old{};
    sigaction(number, nullptr, &old);
    if (old.sa_handler != SIG_IGN)
      sigaction(number, &action, nullptr);
  }
}

void lanewise::catchFaults() {
  // A stack overflow leaves the handler no room on the usual stack.
  static std::array<char, 1 << 16> spareStack;
  stack_t stack{.ss_sp = spareStack.data(), .ss_size = spareStack.size()};
  sigaltstack(&stack, nullptr);

  handle({SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP},
         [](int) { quit(crashMessage.load()); });
  handle({SIGINT, SIGTERM, SIGHUP, SIGXCPU}, [](int) { quit("interrupted"); });
  // The write then fails, and is reported like any other.
  handle({SIGPIPE, SIGXFSZ}, SIG_IGN);
  std::set_new_handler([] { quit("out of memory"); });
}

void lanewise::onCrashSay(const char *message) { crashMessage = message; }
