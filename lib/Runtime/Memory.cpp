#include "Runtime/Memory.h"

#include "Program/Rebind.h"
#include "lanewise/Error.h"

#include <algorithm>
#include <ranges>

using namespace lanewise;

/// A transfer of its own is cut into parts, which bounds its staging memory.
constexpr int64_t transferPartBytes = 16 << 20;

DeviceBuffer::~DeviceBuffer() {
  if (heap)
    heap->give(range, lastUse);
}

static void raiseTo(std::atomic<Serial> &value, Serial serial) {
  Serial old = value;
  while (old < serial && !value.compare_exchange_weak(old, serial))
    continue;
}

void DeviceBuffer::markUsed(Serial serial, bool writes) {
  raiseTo(lastUse, serial);
  if (writes)
    raiseTo(lastWrite, serial);
}

SharedBuffer DeviceBuffer::donate() {
  auto heir = std::make_shared<DeviceBuffer>(context, std::move(heap), *this);
  heir->lastUse = lastUse.load();
  heir->lastWrite = lastWrite.load();
  wasDonated = true;
  return heir;
}

void DeviceBuffer::read(int64_t offset, std::span<uint8_t> bytes) const {
  heap->invalidate(range);
  std::copy_n(mapped + offset, bytes.size(), bytes.begin());
}

void Transfers::copy(const SharedBuffer &from, int64_t fromOffset,
                     const SharedBuffer &to, int64_t toOffset, int64_t bytes) {
  if (bytes == 0)
    return;
  list.copy(from->range.part(fromOffset, bytes),
            to->range.part(toOffset, bytes));
  sources.push_back(from);
  destinations.push_back(to);
}

void Transfers::clear() {
  list.clear();
  sources.clear();
  destinations.clear();
}

Memory::Memory(std::shared_ptr<Context> owner)
    : context(std::move(owner)), outcomes(context->queue()) {
  auto heapOf = [&](std::vector<VkMemoryPropertyFlags> wanted,
                    Heap::Reuse reuse = Heap::Reuse::AtOnce) {
    return std::make_shared<Heap>(context, std::move(wanted), reuse);
  };
  constexpr VkMemoryPropertyFlags cached =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  deviceHeap = heapOf({VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT |
                       (context->isUnified() ? mappable : 0)});
  uploadHeap = heapOf({mappable}, Heap::Reuse::WhenDone);
  downloadHeap = heapOf({cached | mappable, cached, mappable});
}

int64_t Memory::padded(int64_t bytes) const {
  const Target &target = context->info().target;
  if (bytes < 0)
    throw Error("the program allocates an array of a negative size");
  if (bytes > largestArray(target))
    throw OutOfMemory("an array takes ", bytes, " bytes, but ", target.name,
                      " binds at most ", largestArray(target),
                      " in one buffer; split it into smaller arrays");
  return std::max<int64_t>((bytes + 15) / 16 * 16, 16);
}

const SharedBuffer &Memory::bufferOf(const ArrayView &array) const {
  if (array.buffer && array.buffer->context != context &&
      context->queue().isLost())
    check(VK_ERROR_DEVICE_LOST, "take an array");
  if (!array.buffer || array.buffer->context != context)
    throw Error("an array lies on ",
                !array.buffer ? "the host"
                : array.buffer->context->queue().isLost()
                    ? "a device that was lost"
                    : "another device",
                "; upload it to this device first");
  if (array.buffer->wasDonated)
    throw Error("this array was donated to an earlier call, which overwrote "
                "it; use that call's result");
  return array.buffer;
}

SharedBuffer Memory::allocate(const std::shared_ptr<Heap> &heap,
                              int64_t bytes) const {
  return std::make_shared<DeviceBuffer>(context, heap,
                                        heap->take(padded(bytes)));
}

SharedBuffer Memory::allocate(int64_t bytes) const {
  return allocate(deviceHeap, bytes);
}

SharedBuffer Memory::allocateForUpload(int64_t bytes) const {
  return allocate(uploadHeap, bytes);
}

void Memory::write(const SharedBuffer &to, std::span<const uint8_t> bytes,
                   Transfers &uploads) const {
  if (to->mapped && context->queue().isDone(to->lastUse)) {
    std::ranges::copy(bytes, to->mapped);
    return;
  }
  SharedBuffer staging = allocateForUpload(std::ssize(bytes));
  std::ranges::copy(bytes, staging->mapped);
  uploads.copy(staging, 0, to, 0, std::ssize(bytes));
}

SharedBuffer Memory::fetch(const SharedBuffer &from, int64_t offset,
                           int64_t bytes, Transfers &downloads) const {
  SharedBuffer staging = allocate(downloadHeap, bytes);
  // It is the best that the host can read, even if it is not cached.
  staging->isCached = true;
  downloads.copy(from, offset, staging, 0, bytes);
  return staging;
}

Serial Memory::enqueue(Transfers &uploads, const Load &load,
                       const std::function<void(Batch &)> &body,
                       Transfers &downloads) {
  Load total = load;
  for (const Transfers *transfers : {&uploads, &downloads}) {
    total.commands += std::ssize(transfers->list.commands);
    for (const BufferRange &range : transfers->list.ranges)
      total.bytes += static_cast<double>(range.bytes);
  }
  if (total.commands == 0)
    return 0;
  Serial serial = context->queue().add(total, [&](Batch &batch) {
    if (!uploads.list.commands.empty())
      record(uploads.list, batch.commands(), batch.sets);
    if (body)
      body(batch);
    if (!downloads.list.commands.empty())
      record(downloads.list, batch.commands(), batch.sets);
  });
  for (Transfers *transfers : {&uploads, &downloads}) {
    for (const SharedBuffer &source : transfers->sources)
      source->markUsed(serial, /*writes=*/false);
    for (const SharedBuffer &destination : transfers->destinations)
      destination->markUsed(serial, /*writes=*/true);
    transfers->clear();
  }
  return serial;
}

void Memory::enqueueAlone(Transfers &transfers) {
  Transfers none;
  Serial serial = enqueue(transfers, {}, nullptr, none);
  if (context->isAdopted())
    context->queue().wait(serial);
}

void Memory::upload(const SharedBuffer &to, int64_t offset,
                    std::span<const uint8_t> bytes) {
  uploadedBytes += std::ssize(bytes);
  if (to->mapped && context->queue().isDone(to->lastUse)) {
    std::ranges::copy(bytes, to->mapped + offset);
    return;
  }
  for (int64_t done = 0; done < std::ssize(bytes); done += transferPartBytes) {
    int64_t count = std::min(transferPartBytes, std::ssize(bytes) - done);
    SharedBuffer staging = allocateForUpload(count);
    std::ranges::copy(bytes.subspan(done, count), staging->mapped);
    copy(staging, 0, to, offset + done, count);
    if (count == transferPartBytes)
      context->queue().flush();
  }
}

void Memory::copy(const SharedBuffer &from, int64_t fromOffset,
                  const SharedBuffer &to, int64_t toOffset, int64_t bytes) {
  Transfers one;
  one.copy(from, fromOffset, to, toOffset, bytes);
  enqueueAlone(one);
}

void Memory::clear(const SharedBuffer &buffer) {
  Transfers zeros{.destinations = {buffer}};
  zeros.list.fill(buffer->range, 0);
  enqueueAlone(zeros);
}

void Memory::download(const SharedBuffer &from, int64_t offset,
                      std::span<uint8_t> bytes) {
  if (from->isCached) {
    downloadedBytes += std::ssize(bytes);
    context->queue().wait(from->lastWrite);
    return from->read(offset, bytes);
  }
  for (int64_t done = 0; done < std::ssize(bytes); done += transferPartBytes) {
    int64_t count = std::min(transferPartBytes, std::ssize(bytes) - done);
    Transfers part;
    SharedBuffer staging = fetch(from, offset + done, count, part);
    enqueueAlone(part);
    download(staging, 0, bytes.subspan(done, count));
  }
}

void Memory::trim() const {
  for (Heap *heap : {deviceHeap.get(), uploadHeap.get(), downloadHeap.get()})
    heap->trim();
}

void Memory::shrink() const {
  for (Heap *heap : {deviceHeap.get(), uploadHeap.get(), downloadHeap.get()})
    heap->shrink();
}

void Memory::claim(const void *owner, int64_t bytes) {
  if (isCutOffByFork())
    return;
  std::scoped_lock held(claimLock);
  claims[owner] = bytes;
  int64_t most = std::ranges::max(std::views::values(claims));
  if (bytes == 0)
    claims.erase(owner);
  for (Heap *heap : {deviceHeap.get(), uploadHeap.get(), downloadHeap.get()})
    heap->keepUpTo(most);
}
