// `bench` and `devices`, each as text and as JSON.

#include "Ranking.h"
#include "Source.h"
#include "Target/Profile.h"

#include <nlohmann/json.hpp>

#include <iomanip>
#include <iostream>

using namespace lanewise;

template <>
inline constexpr auto lanewise::namesOf<DeviceKind> =
    std::array{"discrete GPU", "integrated GPU", "virtual GPU", "CPU", "other"};

static Json benchJson(const Timings &timings, const Call &call) {
  Json kernels = Json::array();
  for (const KernelTime &kernel : timings.kernels)
    kernels.push_back({{"name", kernel.name},
                       {"dispatches", kernel.dispatches},
                       {"device_ms", kernel.deviceMs},
                       {"layers", kernel.layers}});
  return {{"entry", call.executable.program().entry},
          {"device", call.device.info().target.name},
          {"runs", timings.runs},
          {"median_ms", timings.medianMs},
          {"min_ms", timings.minMs},
          {"submits", timings.counts.submits},
          {"barriers", timings.counts.barriers},
          {"allocations", timings.counts.allocations},
          {"kernels", kernels}};
}

void lanewise::benchCommand(const CommandLine &options) {
  Call call(options, /*drawsInputs=*/true);
  Timings timings = call.executable.bench(call.arguments, options.runs);
  if (options.json) {
    std::cout << printJson(benchJson(timings, call));
    return;
  }
  std::cout << std::fixed << std::setprecision(3) << "median "
            << timings.medianMs << " ms, fastest " << timings.minMs
            << " ms, of " << timings.runs << " runs on "
            << call.device.info().target.name << "\n";
  for (const KernelTime &kernel : timings.kernels)
    std::cout << "  " << kernel.name << ": " << kernel.deviceMs << " ms in "
              << kernel.dispatches
              << (kernel.dispatches == 1 ? " dispatch" : " dispatches")
              << (kernel.layers.empty() ? "" : ", of ")
              << describeLayers(kernel.layers) << "\n";
}

static Json deviceJson(const DeviceInfo &device, bool isDefault) {
  Json json = {{"index", device.index},
               {"default", isDefault},
               {"kind", nameOf(device.kind)},
               {"driver", device.driver},
               {"vulkan", device.vulkanVersion}};
  json.update(toJson(device.target));
  return json;
}

static void printList(const char *title,
                      const std::vector<std::string> &names) {
  std::cout << "   " << title << ": "
            << (names.empty() ? "none" : listOf(names)) << "\n";
}

static void printDevice(const DeviceInfo &device, bool isDefault) {
  const Target &target = device.target;
  std::cout << device.index << ": " << target.name
            << (isDefault ? " [default]" : "") << "\n   " << nameOf(device.kind)
            << ", Vulkan " << device.vulkanVersion << ", " << device.driver
            << "\n   subgroups of " << target.subgroupSize << ", "
            << target.maxThreads << " threads, " << target.workgroupBytes / 1024
            << " KiB of workgroup memory, buffers of "
            << (target.maxBufferBytes >> 20) << " MiB\n";
  std::vector<std::string> matrices(target.matrices.size());
  std::ranges::transform(target.matrices, matrices.begin(), describe);
  printList("features", toNames(target.features));
  printList("matrices", matrices);
  printList("quirks", toNames(target.quirks));
  if (!target.has(Feature::PreserveFloat32))
    std::cout << "   no float controls: NaN and infinity behave only as far as "
                 "the driver allows\n";
}

void lanewise::devicesCommand(const CommandLine &options) {
  std::vector<DeviceInfo> devices = listDevices();
  const DeviceInfo &chosen = chooseDevice(devices, options.device.selector);
  Json list = Json::array();
  for (const DeviceInfo &device : devices) {
    bool isDefault = &device == &chosen;
    if (!isDefault && !options.device.selector.empty())
      continue;
    if (options.json)
      list.push_back(deviceJson(device, isDefault));
    else
      printDevice(device, isDefault);
  }
  if (options.json)
    std::cout << printJson({{"format", profileFormat}, {"devices", list}});
}
