#include "Runtime/Fork.h"

#include "Runtime/Vulkan.h"
#include "lanewise/Error.h"

#include <pthread.h>

#include <atomic>

using namespace lanewise;

static std::atomic<int> guards = 0;
static bool isCutOff = false;

template <typename Result, typename... Arguments>
static void disable(Result (*&function)(Arguments...)) {
  function = [](Arguments...) { return Result(); };
}

/// Destructors still run in the child, and must not wait for the driver.
static void enterChild() {
  if (guards == 0)
    return;
  isCutOff = true;
#define LANEWISE_DISABLE(name) disable(name);
  LANEWISE_VULKAN_FUNCTIONS(LANEWISE_DISABLE)
#undef LANEWISE_DISABLE
}

ForkGuard::ForkGuard() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, enterChild);
  ++guards;
}

ForkGuard::~ForkGuard() { --guards; }

bool lanewise::isCutOffByFork() { return isCutOff; }

void lanewise::refuseAfterFork() {
  if (isCutOff)
    throw Error("this process was forked from one with an open device, and "
                "Vulkan does not survive that; start workers with "
                "multiprocessing's 'spawn' or 'forkserver' method");
}
