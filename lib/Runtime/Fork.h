// A driver's threads and mappings do not survive `fork`, so a child that used
// an inherited device would hang or crash.

#ifndef LANEWISE_RUNTIME_FORK_H
#define LANEWISE_RUNTIME_FORK_H

namespace lanewise {

/// While one lives, a child of `fork` is cut off from Vulkan.
class ForkGuard {
public:
  ForkGuard();
  ForkGuard(const ForkGuard &) = delete;
  ForkGuard &operator=(const ForkGuard &) = delete;
  ~ForkGuard();
};

bool isCutOffByFork();
/// Throws in such a child.
void refuseAfterFork();

} // namespace lanewise

#endif // LANEWISE_RUNTIME_FORK_H
