#include "Runtime/Memory.h"

#include "Program/Rebind.h"
#include "lanewise/Error.h"

#include <algorithm>

using namespace lanewise;

/// A transfer of its own is cut into parts, which bounds its staging memory.
constexpr int64_t transferPartBytes = 16 << 20;
/// Each unfinished call has up to two lists of transfers, which are short.
constexpr size_t keptTransferLists = 32, mostTransferLists = 2048;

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
    : context(std::move(owner)), outcomes(context->queue()),
      cache(*context, keptTransferLists, mostTransferLists) {
  auto heapOf = [&](std::vector<VkMemoryPropertyFlags> wanted) {
    return std::make_shared<Heap>(context, std::move(wanted));
  };
  constexpr VkMemoryPropertyFlags cached =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  deviceHeap = heapOf({VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT |
                       (context->isUnified() ? mappable : 0)});
  uploadHeap = heapOf({mappable});
  downloadHeap = heapOf({cached | mappable, cached, mappable});
}

int64_t Memory::padded(int64_t bytes) const {
  const Target &target = context->info().target;
  if (bytes < 0)
    throw Error("the program allocates an array of a negative size");
  if (bytes > largestArray(target))
    throw Error("an array takes ", bytes, " bytes, but ", target.name,
                " binds at most ", largestArray(target),
                " in one buffer; split it into smaller arrays");
  return std::max<int64_t>((bytes + 15) / 16 * 16, 16);
}

const SharedBuffer &Memory::bufferOf(const ArrayView &array) const {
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

Serial Memory::submit(Transfers &uploads, CommandCache::Entry *body,
                      Transfers &downloads) {
  std::scoped_lock held(cacheLock);
  std::vector<CommandCache::Entry *> entries;
  if (!uploads.list.commands.empty())
    entries.push_back(&cache.entryFor(uploads.list));
  if (body)
    entries.push_back(body);
  if (!downloads.list.commands.empty())
    entries.push_back(&cache.entryFor(downloads.list));
  if (entries.empty())
    return 0;
  std::vector<VkCommandBuffer> handles(entries.size());
  std::ranges::transform(entries, handles.begin(),
                         &CommandCache::Entry::handle);
  Serial serial = context->queue().submit(handles);

  for (CommandCache::Entry *entry : entries)
    entry->lastUse = serial;
  for (Transfers *transfers : {&uploads, &downloads}) {
    for (const SharedBuffer &source : transfers->sources)
      source->markUsed(serial, /*writes=*/false);
    for (const SharedBuffer &destination : transfers->destinations)
      destination->markUsed(serial, /*writes=*/true);
    transfers->clear();
  }
  return serial;
}

void Memory::submitAlone(Transfers &transfers) {
  Transfers none;
  Serial serial = submit(transfers, nullptr, none);
  if (context->isAdopted())
    context->queue().wait(serial);
}

void Memory::upload(const SharedBuffer &to, std::span<const uint8_t> bytes) {
  if (to->mapped && context->queue().isDone(to->lastUse)) {
    std::ranges::copy(bytes, to->mapped);
    return;
  }
  for (int64_t done = 0; done < std::ssize(bytes); done += transferPartBytes) {
    int64_t count = std::min(transferPartBytes, std::ssize(bytes) - done);
    SharedBuffer staging = allocateForUpload(count);
    std::ranges::copy(bytes.subspan(done, count), staging->mapped);
    Transfers part;
    part.copy(staging, 0, to, done, count);
    submitAlone(part);
  }
}

void Memory::clear(const SharedBuffer &buffer) {
  Transfers zeros{.destinations = {buffer}};
  zeros.list.fill(buffer->range, 0);
  submitAlone(zeros);
}

void Memory::download(const SharedBuffer &from, int64_t offset,
                      std::span<uint8_t> bytes) {
  if (from->isCached) {
    context->queue().wait(from->lastWrite);
    return from->read(offset, bytes);
  }
  for (int64_t done = 0; done < std::ssize(bytes); done += transferPartBytes) {
    int64_t count = std::min(transferPartBytes, std::ssize(bytes) - done);
    Transfers part;
    SharedBuffer staging = fetch(from, offset + done, count, part);
    submitAlone(part);
    download(staging, 0, bytes.subspan(done, count));
  }
}

void Memory::trim() const {
  for (Heap *heap : {deviceHeap.get(), uploadHeap.get(), downloadHeap.get()})
    heap->trim();
}
