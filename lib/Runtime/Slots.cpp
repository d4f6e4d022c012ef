#include "Runtime/Slots.h"

#include "lanewise/Error.h"

#include <algorithm>
#include <utility>

using namespace lanewise;

Slots::Slots(const LoadedProgram &loaded, const Function &function)
    : memory(*loaded.memory), function(function),
      slots(ofResult(std::ssize(function.results))) {
  for (size_t i = 0; i < function.buffers.size(); ++i)
    if (const Buffer &buffer = function.buffers[i];
        buffer.kind == Buffer::Kind::Global) {
      const SharedBuffer &global = loaded.globals[buffer.global];
      slots[i] = {global, global->range.bytes, Owner::Program};
    }
  for (int64_t i = 0; i < std::ssize(function.results); ++i)
    slots[function.results[i].buffer].isResult = slots[ofResult(i)].isResult =
        true;
}

std::string Slots::nameOf(int64_t slot) const {
  for (size_t i = 0; i < function.arguments.size(); ++i)
    if (function.arguments[i].buffer == slot)
      return "argument " + std::to_string(i);
  for (int64_t i = 0; i < std::ssize(function.results); ++i)
    if (function.results[i].buffer == slot || ofResult(i) == slot)
      return "result " + std::to_string(i);
  return "the temporary in buffer " + std::to_string(slot);
}

template <typename Action>
void Slots::about(int64_t slot, Action action) const {
  try {
    action();
  } catch (const Error &error) {
    error.rethrowAbout(nameOf(slot));
  }
}

int64_t Slots::allocatedBytes() const {
  int64_t total = 0;
  for (const Slot &slot : slots)
    if (slot.storage && slot.owner == Owner::Slot)
      total += slot.storage->range.bytes;
  return total;
}

void Slots::release() {
  for (Slot &slot : slots) {
    slot.isWritten = false;
    if (slot.owner == Owner::Program)
      continue;
    slot.storage.reset();
    slot.owner = Owner::Slot;
  }
  outgrown.clear();
  allocationCount = 0;
}

void Slots::lend(int64_t slot, const ArrayView &array) {
  about(slot, [&] {
    slots[slot].storage = memory.bufferOf(array);
    slots[slot].owner = Owner::Caller;
    slots[slot].bytes = memory.padded(array.bytes());
  });
}

void Slots::allocate(int64_t slot, int64_t bytes) {
  Slot &sized = slots[slot];
  about(slot, [&] {
    bytes = memory.padded(bytes);
    int64_t capacity = sized.storage ? sized.storage->range.bytes : 0;
    if (bytes <= capacity)
      return;
    // Doubling bounds what a loop of growing sizes leaves behind, and how often
    // a growing call is recorded. A result may be kept, so it gets no more.
    int64_t usual = std::max(sized.usualBytes, capacity);
    int64_t ample = bytes <= usual ? usual : 2 * usual;
    bool isExact = (sized.isResult && capacity == 0) || ample > 2 * bytes ||
                   ample > memory.context->info().target.maxBufferBytes;
    sized.usualBytes = isExact ? bytes : std::max(bytes, ample);
    SharedBuffer larger = memory.allocate(sized.usualBytes);
    if (SharedBuffer old = std::exchange(sized.storage, larger))
      outgrown.push_back(old);
    ++allocationCount;
  });
  sized.bytes = bytes;
}

const SharedBuffer &Slots::checked(int64_t slot, int64_t offset,
                                   int64_t bytes) const {
  const Slot &used = slots[slot];
  if (!used.storage)
    throw Error("the plan uses buffer ", slot,
                " before it is allocated; compile the program again");
  if (offset < 0 || bytes < 0 ||
      offset > std::min(used.bytes, used.storage->range.bytes) - bytes)
    throw Error("the program accesses ", bytes, " bytes at offset ", offset,
                " of a buffer of ", used.bytes, "; an index is out of range");
  return used.storage;
}

void Slots::markSubmitted(Serial serial) {
  for (Slot &slot : slots)
    if (slot.storage)
      slot.storage->markUsed(serial, std::exchange(slot.isWritten, false));
  for (const SharedBuffer &old : outgrown)
    old->markUsed(serial, /*writes=*/true);
  outgrown.clear();
}
