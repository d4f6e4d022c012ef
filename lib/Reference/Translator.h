// Turns ops into steps. Control flow becomes jumps and calls are inlined, so a
// thread's whole state is a frame and a position in one list of steps.

#ifndef LANEWISE_REFERENCE_TRANSLATOR_H
#define LANEWISE_REFERENCE_TRANSLATOR_H

#include "Reference/Frame.h"

#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/StringMap.h"

namespace lanewise::reference {

using Slots = llvm::SmallVector<Slot>;

class Translator {
public:
  Translator(Translation &translation, const ReferenceOptions &options)
      : options(options), translation(translation) {}

  void translateEntry(mlir::FunctionOpInterface function);

  Slot slotOf(mlir::Value value);
  Slots slotsOf(mlir::ValueRange values);
  Slot newSlot(bool isView = false);
  Slot constant(int64_t number);
  /// Runs `make` now, in a frame without values, and keeps what it gives as the
  /// result of `op` for all calls.
  void defineConstant(mlir::Operation *op,
                      llvm::function_ref<View(Frame &)> make);
  Format formatOf(mlir::Type type) const {
    return Format(type, translation.precision);
  }

  void emit(Step step) { code->push_back(std::move(step)); }
  /// A step that may fail, and so must say which op it belongs to.
  template <typename Run>
  void emit(mlir::Operation *op, Run run) {
    emit([op, run = std::move(run)](Frame &frame) mutable {
      frame.op = op;
      run(frame);
    });
  }
  /// The threads of a launch wait here for each other.
  void emitMeeting(mlir::Operation *op, Meeting meeting);
  void emitGivingUp(mlir::Operation *op, const llvm::Twine &why);
  /// Assigns all at once. `op` is the user of `from`.
  void emitMoves(mlir::Operation *op, mlir::ValueRange from,
                 llvm::ArrayRef<Slot> to);
  void emitMoves(llvm::ArrayRef<Slot> from, llvm::ArrayRef<Slot> to);
  /// Leaves `from` empty, so that `to` may be updated in place.
  void emitHandOver(llvm::ArrayRef<Slot> from, llvm::ArrayRef<Slot> to);

  Label newLabel();
  void place(Label label) { *label = code->size(); }
  void emitJump(Label to);
  void emitJumpUnless(mlir::Operation *op, Slot condition, Label to);
  /// Passes `values` to a block of the region that is being inlined.
  void emitBranch(mlir::Operation *op, mlir::Block *to,
                  mlir::ValueRange values);

  /// All ops but the terminator.
  void inlineBlock(mlir::Block &block);
  /// The region's arguments must be set already. What it yields goes to `to`.
  void inlineRegion(mlir::Region &region, llvm::ArrayRef<Slot> to);
  void inlineCall(mlir::Operation *call, mlir::FunctionOpInterface callee,
                  mlir::ValueRange arguments, llvm::ArrayRef<Slot> results);
  Body translateBody(mlir::Region &region);
  /// The code that `emitSteps` emits, for one step to run.
  Code translateApart(llvm::function_ref<void()> emitSteps);
  /// The code that `emitSteps` emits, for each thread of a launch to run.
  Code translateThread(llvm::function_ref<void()> emitSteps);
  bool isInThread() const { return scope.isInLaunch; }

  const ReferenceOptions &options;
  mlir::SymbolTableCollection symbols;
  /// Each structured op's loop counters, for `linalg.index`.
  llvm::DenseMap<mlir::Operation *, Slots> counters;
  /// Additions that round as `Format::forSums` does.
  llvm::DenseSet<mlir::Operation *> wideSums;
  /// For the comparisons that are translated meanwhile; see `Formula`.
  bool nanIsGreatest = false;

private:
  struct Scope {
    bool isInLaunch = false;
    /// False in a body, which runs within one step.
    bool canMeet = false;
    /// The position after the last meeting.
    size_t lastMeeting = 0;
  };

  void translate(mlir::Operation *op);
  Code translateIn(Scope inner, llvm::function_ref<void()> emitSteps);
  void emitMovesAndReleases(llvm::ArrayRef<Slot> from, llvm::ArrayRef<Slot> to,
                            Slots released);

  Translation &translation;
  Code *code = nullptr;
  Scope scope;
  llvm::DenseMap<mlir::Block *, Label> blockLabels;
  llvm::DenseSet<mlir::Operation *> activeCalls;
  int64_t translatedOps = 0;
};

/// How each op is translated, by its name. Each file of `Ops/` adds its own.
class OpTable {
public:
  using Handler = std::function<void(Translator &, mlir::Operation *)>;

  /// Stands for the names of all ops with indexing maps and a body.
  static constexpr llvm::StringRef anyStructuredOp = "linalg.generic";

  static const OpTable &get();

  void add(llvm::StringRef name, Handler handler) {
    handlers[name] = std::move(handler);
  }
  /// `translate(translator, op)` emits the steps.
  template <typename... Ops, typename Translate>
  void addTranslated(Translate translate) {
    (add(Ops::getOperationName(),
         [=](Translator &t, mlir::Operation *op) {
           translate(t, llvm::cast<Ops>(op));
         }),
     ...);
  }
  /// For ops that are one step, `run(frame, op)`.
  template <typename... Ops, typename Run>
  void addSteps(Run run) {
    addTranslated<Ops...>([=](Translator &t, auto op) {
      t.emit(op, [=](Frame &frame) { run(frame, op); });
    });
  }
  /// For ops that change no value.
  template <typename... Ops>
  void addIgnored() {
    (add(Ops::getOperationName(), [](Translator &, mlir::Operation *) {}), ...);
  }
  /// For ops whose results are their operands.
  template <typename... Ops>
  void addForwarding() {
    (add(Ops::getOperationName(), forward), ...);
  }

  llvm::StringMap<Handler> handlers;

private:
  static void forward(Translator &t, mlir::Operation *op);
};

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_TRANSLATOR_H
