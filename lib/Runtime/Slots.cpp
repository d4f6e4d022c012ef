#include "Runtime/Slots.h"

#include <algorithm>
#include <utility>

using namespace lanewise;

Slots::Slots(const LoadedProgram &loaded)
    : loaded(loaded), slots(ofResult(std::ssize(loaded.program.results))) {
  for (size_t i = 0; i < loaded.constants.size(); ++i)
    if (const SharedBuffer &constant = loaded.constants[i])
      slots[i] = {constant, constant->capacity, Owner::Program};
}

void Slots::reclaim() {
  returnLoans();
  allocationCount = 0;
  for (Slot &slot : slots) {
    if (slot.owner != Owner::Slot || slot.storage.use_count() <= 1)
      continue;
    std::swap(slot.storage, slot.spare);
    if (slot.storage.use_count() > 1)
      slot.storage.reset();
  }
}

void Slots::lend(int64_t slot, const ArrayView &array) {
  loaded.about(slot, [&] {
    slots[slot].storage = loaded.memory->bufferOf(array);
    slots[slot].owner = Owner::Caller;
    slots[slot].bytes = loaded.memory->padded(array.bytes());
  });
}

void Slots::returnLoans() {
  for (Slot &slot : slots)
    if (slot.owner == Owner::Caller) {
      slot.storage.reset();
      slot.owner = Owner::Slot;
    }
}

void Slots::allocate(int64_t slot, int64_t bytes) {
  Slot &sized = slots[slot];
  loaded.about(slot, [&] {
    bytes = loaded.memory->padded(bytes);
    int64_t capacity = sized.storage ? sized.storage->capacity : 0;
    if (bytes > capacity) {
      // Doubling bounds what a loop of growing sizes leaves behind.
      SharedBuffer larger = loaded.memory->allocate(std::clamp(
          2 * capacity, bytes, loaded.context.info().target.maxBufferBytes));
      outgrown.push_back(std::exchange(sized.storage, larger));
      ++allocationCount;
    }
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
      offset > std::min(used.bytes, used.storage->capacity) - bytes)
    throw Error("the program accesses ", bytes, " bytes at offset ", offset,
                " of a buffer of ", used.bytes, "; an index is out of range");
  return used.storage;
}

void Slots::remember() {
  for (Slot &slot : slots)
    slot.remembered = slot.storage;
}

bool Slots::areAsRemembered() const {
  // Unlike an address, an owner is never reused while it is remembered.
  return std::ranges::none_of(slots, [](const Slot &slot) {
    return slot.remembered.owner_before(slot.storage) ||
           slot.storage.owner_before(slot.remembered);
  });
}
