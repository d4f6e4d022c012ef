// The storage behind each of a plan's buffers during a call. What the caller
// has not lent comes from the device's heap, and goes back there afterwards.

#ifndef LANEWISE_RUNTIME_SLOTS_H
#define LANEWISE_RUNTIME_SLOTS_H

#include "Runtime/LoadedProgram.h"

namespace lanewise {

class Slots {
public:
  Slots(const LoadedProgram &loaded, const Function &function);

  /// A slot after the function's, for a result that must be copied.
  int64_t ofResult(int64_t result) const {
    return std::ssize(function.buffers) + result;
  }

  void lend(int64_t slot, const ArrayView &array);
  /// Ends a call.
  void release();
  int64_t allocatedBytes() const;
  void allocate(int64_t slot, int64_t bytes);
  /// Throws unless `slot` is allocated and holds that range.
  const SharedBuffer &checked(int64_t slot, int64_t offset = 0,
                              int64_t bytes = 0) const;

  void markWritten(int64_t slot) { slots[slot].isWritten = true; }
  /// Whether a command that has not been submitted writes to `slot`.
  bool willBeWritten(int64_t slot) const { return slots[slot].isWritten; }
  /// Tells all storage that the commands so far are the submission `serial`.
  void markSubmitted(Serial serial);
  /// Since `release`.
  int64_t allocations() const { return allocationCount; }

private:
  enum class Owner : uint8_t { Slot, Caller, Program };
  struct Slot {
    SharedBuffer storage;
    /// What the plan asked for, rounded up. The storage may hold more.
    int64_t bytes = 0;
    Owner owner = Owner::Slot;
    bool isWritten = false;
    /// What the call before took. Taking as much keeps the commands the same.
    int64_t usualBytes = 0;
    bool isResult = false;
  };

  /// Does `action`, whose error gets the name that users know `slot` by.
  template <typename Action>
  void about(int64_t slot, Action action) const;
  std::string nameOf(int64_t slot) const;

  const Memory &memory;
  const Function &function;
  std::vector<Slot> slots;
  /// Storage that commands which have not been submitted may still use.
  std::vector<SharedBuffer> outgrown;
  int64_t allocationCount = 0;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_SLOTS_H
