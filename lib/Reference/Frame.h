// The state of a running program. Each value has a fixed slot, since no
// function recurses, and each op has become a few steps that work on slots.

#ifndef LANEWISE_REFERENCE_FRAME_H
#define LANEWISE_REFERENCE_FRAME_H

#include "Reference/Lifetimes.h"
#include "Reference/View.h"
#include "lanewise/Reference.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"

#include <deque>
#include <functional>

namespace lanewise::reference {

class Frame;

struct Slot {
  uint32_t index = 0;
  /// Scalars and views are numbered apart.
  bool isView = false;
};

using Step = std::function<void(Frame &)>;
using Code = std::vector<Step>;
/// Where a jump goes, once that is known.
using Label = size_t *;
/// A step that threads take together. It gets those that have reached it.
using Meeting = std::function<void(llvm::ArrayRef<Frame *>)>;

/// A region that its op runs as a function.
struct Body {
  Code code;
  llvm::SmallVector<Slot> arguments, results;
};

/// A function, with all that it calls, made ready to run.
struct Translation {
  Precision precision = Precision::AsWritten;
  Body entry;
  llvm::DenseMap<mlir::Value, Slot> slots;
  /// What the slots hold at the start: constants, and the sizes of each type.
  std::vector<Scalar> scalars;
  std::vector<View> views;
  std::deque<size_t> labels;
  Lifetimes lifetimes;
};

struct Failure {
  /// Whether a device should have failed too, or else there is no reference.
  bool isProgramsFault = false;
  std::string message;
};

/// `FILE:LINE:COLUMN: `, if the location has them.
std::string placeOf(mlir::Location loc);

/// The contents of each global that has been used.
using Globals = llvm::DenseMap<mlir::Operation *, View>;

/// What all threads of one call share.
struct Invocation {
  const ReferenceOptions &options;
  Globals &globals;
  std::optional<Failure> failure;
  /// Why a right answer may differ from this one. Mostly empty.
  std::string caveat;
};

struct Workgroup {
  using Triple = std::array<int64_t, 3>;

  Triple id, grid, size;
  int64_t dynamicBytes = 0;
  /// By the value that names it. Dynamic shared memory has a null one.
  llvm::DenseMap<mlir::Value, View> memory;
};

/// The host's values, or one thread's. After a failure every function still
/// returns something harmless, and no further step is taken.
class Frame {
public:
  Frame(const Translation &translation, Invocation &call);

  /// Takes steps from `next` on, until the end, a meeting or a failure.
  void resume(const Code &code) {
    for (size_t end = code.size(); next < end && !halted;)
      code[next++](*this);
  }
  /// Runs a body's code from within a step.
  void run(const Code &code) {
    size_t after = std::exchange(next, 0);
    mlir::Operation *outer = op;
    resume(code);
    next = after;
    op = outer;
  }
  /// For each trip of a loop: false after a failure or an interruption.
  bool goesOn() {
    if (++trips % tripsBetweenPolls == 0)
      poll();
    return !halted;
  }
  void forEach(Coords sizes, llvm::function_ref<void(Coords)> visit);

  /// Ends the call with a message that starts with the place and name of `op`.
  void fault(const llvm::Twine &what);
  void giveUp(const llvm::Twine &why);

  /// These fault unless they hold. An index must be below its size.
  bool checkIndex(size_t dim, int64_t index, int64_t size);
  bool checkPosition(int64_t position, int64_t count);
  bool checkInsideStorage(const View &view);
  bool checkSize(int64_t one, int64_t other);
  bool checkSizes(Coords one, Coords other);

  Slot slotOf(mlir::Value value) const { return translation->slots.at(value); }
  Scalar &scalar(Slot slot) { return scalars[slot.index]; }
  Scalar &scalar(mlir::Value value) { return scalar(slotOf(value)); }
  View &view(Slot slot) { return views[slot.index]; }
  /// A scalar comes as a view of rank 0.
  View asView(Slot slot);
  View view(mlir::Value value) { return asView(slotOf(value)); }

  /// For an index, a size or a condition, which must be defined.
  int64_t integer(Scalar value) {
    if (!value.defined)
      failOnUndefined();
    return value.bits;
  }
  int64_t integer(Slot slot) { return integer(scalar(slot)); }
  int64_t integer(mlir::Value value) { return integer(scalar(value)); }
  Sizes integers(mlir::ValueRange values);
  /// The elements of a view of rank 1.
  Sizes integers(const View &list);
  /// `fixed`, with each `?` taken from `open`.
  Sizes integers(Coords fixed, mlir::ValueRange open);

  /// Faults if the view lacks a size that the value's type states.
  void set(mlir::Value value, View view);
  /// The array, to be written: a memref or the last use of another value as it
  /// is, and else a copy.
  View take(mlir::Value value);

  /// The address of an element, which must be in range.
  int64_t locate(const View &array, Coords at);
  /// Between an element and a value of its type.
  void load(const View &array, int64_t address, Slot to) {
    if (to.isView)
      return loadWide(array, address, to);
    scalar(to) = array.get(address);
  }
  void store(Slot from, const View &array, int64_t address) {
    if (from.isView)
      return storeWide(from, array, address);
    array.set(address, scalar(from));
  }
  void fill(const View &array, mlir::Value element);

  Format formatOf(mlir::Type type) const {
    return Format(type, translation->precision);
  }
  Sizes shapeOf(mlir::Type type) const {
    return reference::shapeOf(type, call->options.vscale);
  }
  int64_t widthOf(mlir::Type type) const {
    return reference::widthOf(type, call->options.vscale);
  }
  /// An undefined value of `type`, with the layout that a memref's type asks.
  View allocate(mlir::Type type, Coords sizes);
  View allocate(mlir::Type type) { return allocate(type, shapeOf(type)); }

  const Translation *translation;
  Invocation *call;
  /// The op that is running.
  mlir::Operation *op = nullptr;
  size_t next = 0;
  /// After a failure, or while a thread waits at `meeting`.
  bool halted = false;
  const Meeting *meeting = nullptr;

  /// Null on the host. Threads are numbered with x changing fastest.
  Workgroup *workgroup = nullptr;
  int64_t thread = 0;

private:
  /// Some milliseconds.
  static constexpr uint32_t tripsBetweenPolls = 1 << 16;

  void poll();
  void fail(bool isProgramsFault, const llvm::Twine &text);
  void failOnUndefined();
  void loadWide(const View &array, int64_t address, Slot to);
  void storeWide(Slot from, const View &array, int64_t address);

  std::vector<Scalar> scalars;
  std::vector<View> views;
  uint32_t trips = 0;
};

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_FRAME_H
