#include "Guard.h"

#include "lanewise/Error.h"
#include "lanewise/Runtime.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>

using namespace lanewise;

/// `c10::DeviceType::PrivateUse1`.
constexpr int8_t deviceType = 20;

namespace {

/// `c10::Device` and `c10::Stream`. Each device has one stream.
struct TorchDevice {
  int8_t type = deviceType, index = 0;
};
struct TorchStream {
  TorchDevice device;
  int64_t id = 0;
};

/// An object of `c10::impl::DeviceGuardImplInterface`, which has no data.
struct Guard {
  void **methods;
};

} // namespace

static thread_local int8_t currentIndex = 0;

static int8_t type(Guard *) { return deviceType; }
static TorchDevice getDevice(Guard *) { return {.index = currentIndex}; }

static void setDevice(Guard *, TorchDevice device) {
  if (device.index >= 0)
    currentIndex = device.index;
}

static TorchDevice exchangeDevice(Guard *guard, TorchDevice device) {
  TorchDevice old = getDevice(guard);
  setDevice(guard, device);
  return old;
}

static TorchStream getStream(Guard *guard, TorchDevice device) {
  return {device.index < 0 ? getDevice(guard) : device};
}

static TorchStream exchangeStream(Guard *, TorchStream stream) {
  return stream;
}

static int8_t deviceCount(Guard *) {
  static auto count = []() -> size_t {
    try {
      return listDevices().size();
    } catch (const Error &) {
      return 0;
    }
  }();
  return static_cast<int8_t>(count);
}

/// Whether the method is one that PyTorch's guard lacks, and says this of.
static bool isMissing(Guard *guard, size_t method, std::string_view what) {
  try {
    reinterpret_cast<void (*)(Guard *, TorchStream)>(guard->methods[method])(
        guard, {});
  } catch (const std::exception &error) {
    return std::string_view(error.what()).find(what) != std::string_view::npos;
  }
  return false;
}

/// The order of the methods is PyTorch's to change. If it has, its guard stays.
static bool replaceGuard() {
  constexpr size_t header = 2, mostMethods = 64, countsDevices = 15;
  void *library = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
  auto *registry = static_cast<std::atomic<Guard *> *>(
      library ? dlsym(library, "_ZN3c104impl26device_guard_impl_registryE")
              : nullptr);
  Guard *theirs = registry ? registry[deviceType].load() : nullptr;
  if (!theirs || !isMissing(theirs, 6, "default stream") ||
      !isMissing(theirs, 10, "native handle") ||
      !isMissing(theirs, countsDevices + 1, "device capabilit"))
    return false;
  static std::array<void *, header + mostMethods> table;
  std::copy_n(theirs->methods - header, table.size(), table.begin());
  std::span methods = std::span(table).subspan(header);
  auto put = [&](size_t first, auto... functions) {
    ((methods[first++] = reinterpret_cast<void *>(functions)), ...);
  };
  put(0, type, exchangeDevice, getDevice, setDevice, setDevice, getStream,
      getStream, getStream, getStream, exchangeStream);
  put(countsDevices, deviceCount);
  static Guard guard{methods.data()};
  registry[deviceType] = &guard;
  return true;
}

void lanewise::bindGuard(nanobind::module_ &module) {
  module.def("replace_guard", &replaceGuard);
  module.def("current_index", [] { return currentIndex; });
  module.def("set_current_index", [](int8_t index) { currentIndex = index; });
}
