// A device and its arrays, as users of the library see them.

#include "Runtime/Memory.h"

#include "Program/Signature.h"
#include "lanewise/Error.h"

#include <algorithm>
#include <cstdlib>

using namespace lanewise;

std::string lanewise::defaultCacheFolder() {
  if (const char *cache = std::getenv("XDG_CACHE_HOME"); cache && *cache)
    return std::string(cache) + "/lanewise/pipelines";
  const char *home = std::getenv("HOME");
  return home ? std::string(home) + "/.cache/lanewise/pipelines" : "";
}

int64_t ArrayView::bytes() const { return checkedBytes(element, shape); }

Device::Device(const DeviceOptions &options)
    : memory(std::make_shared<Memory>(std::make_shared<Context>(options))) {}

Device::Device(const VulkanDevice &theirs)
    : memory(std::make_shared<Memory>(std::make_shared<Context>(theirs))) {}

const DeviceInfo &Device::info() const { return memory->context->info(); }

ArrayView Device::upload(const ArrayView &array) const {
  refuseAfterFork();
  if (array.buffer)
    throw Error("the array is on a device already");
  SharedBuffer buffer = memory->allocate(array.bytes());
  memory->upload(buffer, std::span(array.host, array.bytes()));
  return {array.element, array.shape, nullptr, buffer};
}

void Device::download(const ArrayView &array, std::span<uint8_t> to) const {
  refuseAfterFork();
  if (std::ssize(to) != array.bytes())
    throw Error("the array takes ", array.bytes(), " bytes, not ", to.size());
  const SharedBuffer &buffer = memory->bufferOf(array);
  memory->outcomes.report(buffer->origin);
  memory->download(buffer, 0, to);
  memory->trim();
}

void Device::synchronize() const {
  refuseAfterFork();
  memory->outcomes.reportAny();
  memory->trim();
}

bool Device::isLost() const { return memory->context->queue().isLost(); }

Array Device::download(const ArrayView &array) const {
  Array copy = Array::zeros(array.element, array.shape);
  download(array, copy.bytes);
  return copy;
}

ArrayView Device::adopt(ElementType element, std::vector<int64_t> shape,
                        const VulkanBuffer &theirs) const {
  const VkPhysicalDeviceLimits &limits =
      memory->context->adapter().properties.properties.limits;
  auto alignment =
      std::max<int64_t>(limits.minStorageBufferOffsetAlignment, 16);
  if (theirs.offset < 0 || theirs.offset % alignment != 0)
    throw Error("an array lies at offset ", theirs.offset, ", but ",
                info().target.name, " needs a multiple of ", alignment);
  BufferRange range = {BufferRange::newId(), theirs.buffer, theirs.offset,
                       memory->padded(checkedBytes(element, shape))};
  auto buffer = std::make_shared<DeviceBuffer>(memory->context, nullptr,
                                               Heap::Allocation{range});
  return {element, std::move(shape), nullptr, buffer};
}
