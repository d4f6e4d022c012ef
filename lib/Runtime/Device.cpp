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
  memory->upload(buffer, 0, std::span(array.host, array.bytes()));
  return {array.element, array.shape, nullptr, buffer};
}

void Device::download(const ArrayView &array, std::span<uint8_t> to) const {
  if (std::ssize(to) != array.bytes())
    throw Error("the array takes ", array.bytes(), " bytes, not ", to.size());
  read(array, 0, to);
}

ArrayView Device::allocate(int64_t bytes) const {
  refuseAfterFork();
  return {
      {ElementType::Kind::Int, 8}, {bytes}, nullptr, memory->allocate(bytes)};
}

static const SharedBuffer &bufferWith(const Memory &memory,
                                      const ArrayView &array, int64_t offset,
                                      int64_t bytes) {
  refuseAfterFork();
  if (offset < 0 || bytes < 0 || offset > array.bytes() - bytes)
    throw Error(bytes, " bytes at offset ", offset, " lie outside an array of ",
                array.bytes());
  return memory.bufferOf(array);
}

void Device::read(const ArrayView &from, int64_t offset,
                  std::span<uint8_t> to) const {
  const SharedBuffer &buffer =
      bufferWith(*memory, from, offset, std::ssize(to));
  memory->outcomes.report(buffer->origin);
  memory->download(buffer, offset, to);
  memory->trim();
}

void Device::write(const ArrayView &to, int64_t offset,
                   std::span<const uint8_t> from) const {
  memory->upload(bufferWith(*memory, to, offset, std::ssize(from)), offset,
                 from);
}

void Device::copy(const ArrayView &from, int64_t fromOffset,
                  const ArrayView &to, int64_t toOffset, int64_t bytes) const {
  const SharedBuffer &source = bufferWith(*memory, from, fromOffset, bytes),
                     &destination = bufferWith(*memory, to, toOffset, bytes);
  memory->copy(source, fromOffset, destination, toOffset, bytes);
  std::array inputs = {&source->origin, &destination->origin};
  memory->outcomes.assign(
      destination->origin,
      {memory->outcomes.add(destination->lastWrite, inputs, nullptr)});
}

void Device::flush() const {
  refuseAfterFork();
  memory->context->queue().flush();
}

void Device::synchronize() const {
  refuseAfterFork();
  memory->outcomes.reportAny();
  memory->trim();
}

bool Device::isLost() const { return memory->context->queue().isLost(); }

void Device::keepMemory() const {
  memory->claim(memory.get(), info().memoryBytes);
}

void Device::shrink() const {
  refuseAfterFork();
  memory->shrink();
}

HeapUse Device::memoryUse() const { return memory->arrays().use(); }
void Device::resetPeaks() const { memory->arrays().resetPeaks(); }

DeviceCounters Device::counters() const {
  return {memory->uploadedBytes, memory->downloadedBytes, memory->dispatches,
          memory->context->queue().submissions()};
}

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
