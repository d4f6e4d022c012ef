// Arrays in the device's memory, and moving bytes to and from them.

#ifndef LANEWISE_RUNTIME_MEMORY_H
#define LANEWISE_RUNTIME_MEMORY_H

#include "Runtime/Commands.h"
#include "Runtime/Outcome.h"

namespace lanewise {

/// The storage of an array. It may be destroyed while the device uses it.
struct DeviceBuffer : Heap::Allocation {
  DeviceBuffer(std::shared_ptr<Context> context, std::shared_ptr<Heap> heap,
               const Heap::Allocation &allocation)
      : Heap::Allocation(allocation), context(std::move(context)),
        heap(std::move(heap)), lastUse(earlierUse) {}
  DeviceBuffer(const DeviceBuffer &) = delete;
  DeviceBuffer &operator=(const DeviceBuffer &) = delete;
  ~DeviceBuffer();

  void markUsed(Serial serial, bool writes);
  /// Moves the storage to a new buffer, and leaves this one unusable.
  std::shared_ptr<DeviceBuffer> donate();
  /// The device must have finished writing, and the host must reach it.
  void read(int64_t offset, std::span<uint8_t> bytes) const;

  const std::shared_ptr<Context> context;
  /// Null if the buffer was adopted or donated.
  std::shared_ptr<Heap> heap;
  std::atomic<Serial> lastUse, lastWrite = 0;
  std::atomic<bool> wasDonated = false;
  Origin origin;
};

using SharedBuffer = std::shared_ptr<DeviceBuffer>;

/// Copies to or from staging buffers that have yet to be submitted.
struct Transfers {
  CommandList list;
  std::vector<SharedBuffer> sources, destinations;

  void copy(const SharedBuffer &from, int64_t fromOffset,
            const SharedBuffer &to, int64_t toOffset, int64_t bytes);
  void clear();
};

/// One for a device, which threads may share.
class Memory {
public:
  explicit Memory(std::shared_ptr<Context> owner);

  /// What a buffer of `bytes` takes. Throws if kernels cannot reach that much.
  int64_t padded(int64_t bytes) const;
  /// Throws unless `array` lies on this device.
  const SharedBuffer &bufferOf(const ArrayView &array) const;

  SharedBuffer allocate(int64_t bytes) const;
  /// One that the host writes and the device reads.
  SharedBuffer allocateForUpload(int64_t bytes) const;

  /// Writes `bytes` at once if the device is done with `to` and the host can
  /// reach it, and else adds to `uploads`.
  void write(const SharedBuffer &to, std::span<const uint8_t> bytes,
             Transfers &uploads) const;
  /// A buffer that will hold that range once `downloads` have run.
  SharedBuffer fetch(const SharedBuffer &from, int64_t offset, int64_t bytes,
                     Transfers &downloads) const;
  /// Adds the three to the open batch, and clears the transfers. `body` may be
  /// empty. Returns 0 if there is nothing to run.
  Serial enqueue(Transfers &uploads, const Load &load,
                 const std::function<void(Batch &)> &body,
                 Transfers &downloads);

  /// These three do not wait, unless the device was adopted.
  void upload(const SharedBuffer &to, int64_t offset,
              std::span<const uint8_t> bytes);
  void copy(const SharedBuffer &from, int64_t fromOffset,
            const SharedBuffer &to, int64_t toOffset, int64_t bytes);
  void clear(const SharedBuffer &buffer);
  /// Waits for the commands that write to `from`.
  void download(const SharedBuffer &from, int64_t offset,
                std::span<uint8_t> bytes);
  /// Frees the memory that only waited for submissions which have finished.
  void trim() const;
  /// Waits for the device, and frees all that nothing lies in.
  void shrink() const;
  /// Says how much a call of `owner` takes. Calls share their memory, so what
  /// the largest needs is kept between them.
  void claim(const void *owner, int64_t bytes);
  Heap &arrays() const { return *deviceHeap; }

  const std::shared_ptr<Context> context;
  Outcomes outcomes;
  std::atomic<int64_t> uploadedBytes = 0, downloadedBytes = 0, dispatches = 0;

private:
  SharedBuffer allocate(const std::shared_ptr<Heap> &heap, int64_t bytes) const;
  void enqueueAlone(Transfers &transfers);

  std::shared_ptr<Heap> deviceHeap, uploadHeap, downloadHeap;
  std::mutex claimLock;
  std::map<const void *, int64_t> claims;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_MEMORY_H
