// LLVM calls this one function of glibc 2.36. With a copy of its own, the
// command also starts on 2.34, as on Ubuntu 22.04 and RHEL 9.

#include <cstdint>
#include <random>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" uint32_t arc4random() noexcept { return std::random_device()(); }
