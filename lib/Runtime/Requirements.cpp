// Whether a device can run a program that was compiled for some profile.

#include "Target/Profile.h"
#include "lanewise/Error.h"
#include "lanewise/Runtime.h"

#include <algorithm>
#include <bit>

using namespace lanewise;

/// Adds to `lacks` each need of `kernel` that the device does not meet.
static void checkKernel(const Kernel &kernel, const DeviceInfo &device,
                        std::set<std::string> &lacks) {
  auto limit = [&](int64_t need, int64_t has, const char *what) {
    if (need > has)
      lacks.insert(std::to_string(need) + " " + what + " (it has " +
                   std::to_string(has) + ")");
  };
  const Target &target = device.target;
  int64_t threads = 1;
  for (size_t axis = 0; axis < kernel.workgroupSize.size(); ++axis) {
    threads *= kernel.workgroupSize[axis];
    limit(kernel.workgroupSize[axis], target.maxWorkgroupSize[axis],
          "threads along one axis");
  }
  limit(threads, target.maxThreads, "threads in a workgroup");
  limit(kernel.workgroupBytes, target.workgroupBytes,
        "bytes of workgroup memory");
  limit(std::ssize(kernel.writes), target.maxBuffers, "buffers in a kernel");
  limit(4 * kernel.pushConstantWords, target.pushConstantBytes,
        "bytes of push constants");

  int64_t lanes = kernel.subgroupSize;
  if (lanes != 0 &&
      (lanes < device.minSubgroupSize || lanes > device.maxSubgroupSize ||
       !std::has_single_bit(static_cast<uint64_t>(lanes))))
    lacks.insert("subgroups of " + std::to_string(lanes) + " (it has " +
                 std::to_string(target.subgroupSize) + ")");
}

void lanewise::checkCanRun(const Program &program, const DeviceInfo &device) {
  const Target &target = device.target;
  std::set<std::string> lacks;
  for (Feature feature : program.features)
    if (!target.has(feature))
      lacks.insert("the feature " + nameOf(feature));
  for (const MatrixShape &shape : program.matrices)
    if (std::ranges::count(target.matrices, shape) == 0)
      lacks.insert("matrices of " + describe(shape));
  for (const Kernel &kernel : program.kernels)
    checkKernel(kernel, device, lacks);
  if (target.has(Quirk::LoopLimit) && !program.safeUnderLoopLimit)
    lacks.insert("loops of more than 65,535 iterations (its driver silently "
                 "ends them)");
  if (!lacks.empty())
    throw Error(
        target.name, " cannot run this program, which was compiled for '",
        program.target, "' and needs ", listOf(lacks),
        "; compile it with --target native, or run its source with --emulate");
}
