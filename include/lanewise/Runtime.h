// Runs compiled programs on a Vulkan device. Free of LLVM, and no Vulkan type
// shows. Throws `Error`.

#ifndef LANEWISE_RUNTIME_H
#define LANEWISE_RUNTIME_H

#include "lanewise/Array.h"
#include "lanewise/Program.h"
#include "lanewise/Progress.h"
#include "lanewise/Target.h"

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace lanewise {

/// From the best default to the worst.
enum class DeviceKind : uint8_t { Discrete, Integrated, Virtual, Cpu, Other };

struct DeviceInfo {
  int64_t index = 0;
  DeviceKind kind = DeviceKind::Other;
  std::string driver;
  std::string vulkanVersion;
  /// Its `name` is the device's.
  Target target;
  /// The sizes of full subgroups that a kernel may ask for.
  int64_t minSubgroupSize = 1, maxSubgroupSize = 1;
  /// Of the largest heap that is local to it.
  int64_t memoryBytes = 0;
};

/// The devices with Vulkan 1.1 and a compute queue. Throws if there is none.
std::vector<DeviceInfo> listDevices();

/// `selector` is an index, a part of a name, or empty for the best device.
const DeviceInfo &chooseDevice(std::span<const DeviceInfo> devices,
                               const std::string &selector);

/// Throws what the program needs and the device lacks.
void checkCanRun(const Program &program, const DeviceInfo &device);

/// `lanewise/pipelines` in the user's cache folder.
std::string defaultCacheFolder();

struct DeviceOptions {
  /// As for `chooseDevice`.
  std::string selector;
  /// If false, data goes through staging buffers as on a discrete GPU.
  bool useUnifiedMemory = true;
  /// Where the driver's compiled kernels last between runs, unless empty.
  std::string cacheFolder = defaultCacheFolder();
  /// Told of the kernels that the driver builds for a first call. May be empty.
  Progress progress;
};

class Caller;
class Memory;
struct DeviceBuffer;
// In Interop.h.
struct VulkanBuffer;
struct VulkanDevice;

/// An array laid out like `Array`, in the caller's memory or on a device.
struct ArrayView {
  ElementType element;
  std::vector<int64_t> shape;
  uint8_t *host = nullptr;
  /// Null on the host. Copies of the view share it, and keep it alive.
  std::shared_ptr<DeviceBuffer> buffer;

  int64_t bytes() const;
};

/// In bytes: what arrays take, and what is allocated to hold them.
struct HeapUse {
  int64_t allocated = 0, mostAllocated = 0, reserved = 0, mostReserved = 0;
};

/// Since a device was opened.
struct DeviceCounters {
  int64_t uploadedBytes = 0, downloadedBytes = 0, dispatches = 0,
          submissions = 0;
};

/// Copies refer to the same open device, which threads may share.
class Device {
public:
  explicit Device(const DeviceOptions &options = {});
  explicit Device(const VulkanDevice &theirs);
  const DeviceInfo &info() const;

  /// Does not wait for the device.
  ArrayView upload(const ArrayView &array) const;
  ArrayView adopt(ElementType element, std::vector<int64_t> shape,
                  const VulkanBuffer &theirs) const;
  /// Waits for the calls that `array` depends on, and throws their failure.
  void download(const ArrayView &array, std::span<uint8_t> to) const;
  Array download(const ArrayView &array) const;

  /// An array of bytes whose contents are undefined. The three functions below
  /// reach its parts, as `download` and `upload` reach a whole.
  ArrayView allocate(int64_t bytes) const;
  void read(const ArrayView &from, int64_t offset, std::span<uint8_t> to) const;
  void write(const ArrayView &to, int64_t offset,
             std::span<const uint8_t> from) const;
  /// The two parts must not overlap.
  void copy(const ArrayView &from, int64_t fromOffset, const ArrayView &to,
            int64_t toOffset, int64_t bytes) const;

  /// Lets the device start on the calls that were submitted `Later`.
  void flush() const;
  /// Waits for all calls, and throws a failure that no download has reported.
  void synchronize() const;
  /// Whether the driver has given it up, so that it must be opened again.
  bool isLost() const;

  /// From now on, memory that arrays leave is kept for later ones.
  void keepMemory() const;
  /// Waits for all calls, and frees the memory that is kept for later ones.
  void shrink() const;
  HeapUse memoryUse() const;
  void resetPeaks() const;
  DeviceCounters counters() const;

private:
  friend class Event;
  friend class Executable;
  std::shared_ptr<Memory> memory;
};

/// The moment when a device finishes the calls that were made so far.
class Event {
public:
  explicit Event(const Device &device);

  bool hasPassed() const;
  void wait() const;
  /// By the device's clock. Waits for both.
  double millisecondsSince(const Event &earlier) const;

private:
  struct State;
  std::shared_ptr<State> state;
};

struct DispatchTime {
  /// In the plan of the `Executable` that ran it.
  const DispatchStep *step = nullptr;
  double deviceMs = 0;
};

struct KernelTime {
  std::string name;
  int64_t dispatches = 0;
  /// The median, over calls, of its dispatches' total time on the device.
  double deviceMs = 0;
  /// Those that its dispatches came from.
  std::vector<std::string> layers;
};

/// What a first call asks of the device.
struct CallCounts {
  int64_t submits = 0, barriers = 0, allocations = 0;
};

struct Timings {
  int64_t runs = 0;
  /// From submit to completion, with the data already on the device.
  double medianMs = 0, minMs = 0;
  CallCounts counts;
  /// Empty if the device has no timestamps.
  std::vector<KernelTime> kernels;
};

/// Where a call's results will be used. For the host, the call brings them back
/// in its own submission, and waits.
enum class ResultsFor : uint8_t { Device, Host };

/// When a call's commands go to the device. `Later`, they gather with those of
/// other calls until a value is read or there are many, which suits small calls
/// that each have other arrays. `Now`, they are kept for the next equal call.
enum class Submit : uint8_t { Now, Later };

/// A function of a program on a device. Pipelines and globals last between
/// calls. Threads that share a program take turns.
class Executable {
public:
  /// Of the program's first function.
  Executable(const Device &device, Program program);
  /// Of another function, which shares the globals of `sibling`.
  Executable(const Executable &sibling, const std::string &function);
  ~Executable();

  const Program &program() const;
  const Function &function() const;

  /// `arguments` have the element types of the function's.
  Outputs run(std::span<const Array> arguments);

  /// As `run`, but memrefs change in place, and results stay on the device. It
  /// waits only for a memref on the host, or on an adopted device. Otherwise an
  /// assertion in a kernel fails the download of what depends on this call.
  std::vector<ArrayView> call(std::span<const ArrayView> arguments,
                              ResultsFor use = ResultsFor::Device,
                              Submit when = Submit::Now);

  /// As `call`, but it waits, and gives `times` if the device has timestamps.
  std::vector<ArrayView> callTimed(std::span<const ArrayView> arguments,
                                   std::vector<DispatchTime> &times);

  /// Gives the program's mutable globals their initial values again.
  void reset();

  /// Times `runs` calls after a warm-up, or with 0 as many as fit in a second.
  Timings bench(std::span<const Array> arguments, int64_t runs = 0);

private:
  friend class Recording;
  Device device;
  std::unique_ptr<Caller> caller;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_H
