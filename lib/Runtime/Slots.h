// The storage behind each of a plan's buffers. It lasts between calls, unless
// it is lent by the caller or has been handed out as a result.

#ifndef LANEWISE_RUNTIME_SLOTS_H
#define LANEWISE_RUNTIME_SLOTS_H

#include "Runtime/LoadedProgram.h"

namespace lanewise {

class Slots {
public:
  explicit Slots(const LoadedProgram &loaded);

  /// A slot after the program's, for a result that must be copied.
  int64_t ofResult(int64_t result) const {
    return std::ssize(loaded.constants) + result;
  }

  /// Starts a call, which must not overwrite results that are still held.
  void reclaim();
  void lend(int64_t slot, const ArrayView &array);
  void returnLoans();
  void allocate(int64_t slot, int64_t bytes);
  /// Throws unless `slot` is allocated and holds that range.
  const SharedBuffer &checked(int64_t slot, int64_t offset,
                              int64_t bytes) const;

  /// Due once no recorded command will run again.
  void dropOutgrown() { outgrown.clear(); }
  void remember();
  /// Whether each slot has the storage that it had at `remember`.
  bool areAsRemembered() const;
  /// Since `reclaim`.
  int64_t allocations() const { return allocationCount; }

private:
  enum class Owner : uint8_t { Slot, Caller, Program };
  struct Slot {
    SharedBuffer storage;
    /// What the plan asked for, rounded up. The storage may hold more.
    int64_t bytes = 0;
    Owner owner = Owner::Slot;
    /// The result before last, so that `x = f(x)` allocates nothing.
    SharedBuffer spare;
    std::weak_ptr<DeviceBuffer> remembered;
  };

  const LoadedProgram &loaded;
  std::vector<Slot> slots;
  std::vector<SharedBuffer> outgrown;
  int64_t allocationCount = 0;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_SLOTS_H
