#include "Reference/Translator.h"

#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

constexpr size_t unplaced = std::numeric_limits<size_t>::max();
/// Both are well past what the compiler accepts. They bound memory and stack.
constexpr int64_t maxOps = 4'000'000;
constexpr size_t maxCallDepth = 200;

bool needsView(Type type) {
  return isa<ShapedType, ComplexType, gpu::MMAMatrixType>(type);
}

/// Whether the block leaves its region, with the operands of its terminator.
bool yields(Block &block) {
  return !OpTable::get().handlers.contains(
      block.getTerminator()->getName().getStringRef());
}

} // namespace

const OpTable &OpTable::get() {
  static const OpTable table = [] {
    OpTable all;
    for (auto add : opFiles)
      add(all);
    return all;
  }();
  return table;
}

void OpTable::forward(Translator &t, Operation *op) {
  t.emit(op, [op](Frame &frame) {
    for (auto [result, operand] :
         llvm::zip(op->getResults(), op->getOperands()))
      frame.set(result, frame.view(operand));
  });
}

Slot Translator::newSlot(bool isView) {
  if (isView)
    translation.views.emplace_back();
  else
    translation.scalars.emplace_back();
  size_t count = isView ? translation.views.size() : translation.scalars.size();
  return {static_cast<uint32_t>(count - 1), isView};
}

Slot Translator::slotOf(Value value) {
  auto [found, isNew] = translation.slots.try_emplace(value);
  if (!isNew)
    return found->second;
  Slot slot = found->second = newSlot(needsView(value.getType()));
  if (!slot.isView)
    return slot;
  translation.views.back().sizes = shapeOf(value.getType(), options.vscale);
  translation.views.back().width = widthOf(value.getType(), options.vscale);
  Operation *maker = value.getDefiningOp();
  if (!maker || !maker->hasTrait<OpTrait::ConstantLike>())
    translation.lifetimes.add(value);
  return slot;
}

Slots Translator::slotsOf(ValueRange values) {
  Slots slots;
  for (Value value : values)
    slots.push_back(slotOf(value));
  return slots;
}

Slot Translator::constant(int64_t number) {
  Slot slot = newSlot();
  translation.scalars.back() = Scalar::ofInteger(number);
  return slot;
}

void Translator::defineConstant(Operation *op,
                                function_ref<View(Frame &)> make) {
  Slot slot = slotOf(op->getResult(0));
  if (slot.isView && translation.views[slot.index].storage)
    return;
  Translation nothing;
  Globals none;
  Invocation call{options, none};
  Frame frame(nothing, call);
  frame.op = op;
  View contents = make(frame);
  if (call.failure)
    emit([failure = call.failure](Frame &running) {
      running.call->failure = failure;
      running.halted = true;
    });
  else if (slot.isView)
    translation.views[slot.index] = std::move(contents);
  else
    translation.scalars[slot.index] = contents.get(0);
}

void Translator::emitMeeting(Operation *op, Meeting meeting) {
  if (!scope.canMeet)
    return emitGivingUp(op, scope.isInLaunch
                                ? "makes threads meet inside an op that is no "
                                  "loop, condition or call"
                                : "is not in a launch");
  emit(op, [meeting = std::move(meeting)](Frame &frame) {
    frame.meeting = &meeting;
    frame.halted = true;
  });
  scope.lastMeeting = code->size();
}

void Translator::emitGivingUp(Operation *op, const Twine &why) {
  emit(op, [why = why.str()](Frame &frame) { frame.giveUp(why); });
}

void Translator::emitMoves(Operation *op, ValueRange from, ArrayRef<Slot> to) {
  Slots sources = slotsOf(from), released;
  bool isTerminator = op->hasTrait<OpTrait::IsTerminator>();
  for (Value value : translation.lifetimes.deadAfter(op))
    if (isTerminator || (llvm::is_contained(from, value) &&
                         translation.lifetimes.endsAt(value, op)))
      released.push_back(slotOf(value));
  emitMovesAndReleases(sources, to, std::move(released));
}

void Translator::emitMoves(ArrayRef<Slot> from, ArrayRef<Slot> to) {
  emitMovesAndReleases(from, to, {});
}

void Translator::emitHandOver(ArrayRef<Slot> from, ArrayRef<Slot> to) {
  emitMovesAndReleases(from, to, llvm::filter_to_vector(from, [](Slot slot) {
                         return slot.isView;
                       }));
}

void Translator::emitMovesAndReleases(ArrayRef<Slot> from, ArrayRef<Slot> to,
                                      Slots released) {
  std::array<Slots, 2> sources, targets;
  for (auto [source, target] : llvm::zip(from, to)) {
    sources[source.isView].push_back(source);
    targets[source.isView].push_back(target);
  }
  if (!sources[0].empty())
    emit([from = sources[0], to = targets[0]](Frame &frame) {
      SmallVector<Scalar, 8> moved;
      for (Slot slot : from)
        moved.push_back(frame.scalar(slot));
      for (auto [slot, value] : llvm::zip(to, moved))
        frame.scalar(slot) = value;
    });
  if (!sources[1].empty() || !released.empty())
    emit([from = sources[1], to = targets[1],
          released = std::move(released)](Frame &frame) {
      SmallVector<View, 4> moved;
      for (Slot slot : from)
        moved.push_back(frame.view(slot));
      for (Slot slot : released)
        frame.view(slot).storage.reset();
      for (auto [slot, value] : llvm::zip(to, moved))
        frame.view(slot) = std::move(value);
    });
}

Label Translator::newLabel() {
  return &translation.labels.emplace_back(unplaced);
}

void Translator::emitJump(Label to) {
  // The threads that are furthest behind go first. For that to keep the trips
  // of a loop apart, none may start the next before all have ended this one.
  if (*to < scope.lastMeeting)
    emitMeeting(nullptr, [](ArrayRef<Frame *>) {});
  emit([to](Frame &frame) {
    frame.next = *to;
    frame.goesOn();
  });
}

void Translator::emitJumpUnless(Operation *op, Slot condition, Label to) {
  emit(op, [=](Frame &frame) {
    if (!frame.integer(condition))
      frame.next = *to;
  });
}

void Translator::emitBranch(Operation *op, Block *to, ValueRange values) {
  emitMoves(op, values, slotsOf(to->getArguments()));
  emitJump(blockLabels.at(to));
}

void Translator::translate(Operation *op) {
  ++translatedOps;
  slotsOf(op->getOperands());
  slotsOf(op->getResults());
  const auto &handlers = OpTable::get().handlers;
  auto handler =
      handlers.find(isa<linalg::LinalgOp>(op) ? OpTable::anyStructuredOp
                                              : op->getName().getStringRef());
  if (handler == handlers.end())
    return emitGivingUp(op, "is not an op that the reference knows");
  if (!llvm::all_of(op->getResultTypes(), Format::exists))
    return emitGivingUp(op, "makes numbers that do not have 1 to 64 bits");
  handler->second(*this, op);
}

void Translator::inlineBlock(Block &block) {
  slotsOf(block.getArguments());
  bool isEntry = activeCalls.size() == 1 && block.getParent()->hasOneBlock() &&
                 activeCalls.contains(block.getParentOp());
  auto total =
      static_cast<int64_t>(isEntry ? block.getOperations().size() - 1 : 0);
  for (auto [done, op] : llvm::enumerate(block.without_terminator())) {
    if (isEntry && options.progress)
      emit([done = done, total](Frame &frame) {
        frame.call->options.progress("interpret", done, total);
      });
    translate(&op);
    Slots dead = slotsOf(translation.lifetimes.deadAfter(&op));
    emitMovesAndReleases({}, {}, std::move(dead));
  }
}

void Translator::inlineRegion(Region &region, ArrayRef<Slot> to) {
  Label end = newLabel();
  for (Block &block : region)
    blockLabels[&block] = newLabel();
  for (Block &block : region) {
    place(blockLabels[&block]);
    inlineBlock(block);
    Operation *last = block.getTerminator();
    if (!yields(block)) {
      translate(last);
      continue;
    }
    emitMoves(last, last->getOperands(), to);
    if (&block != &region.back())
      emitJump(end);
  }
  place(end);
}

void Translator::inlineCall(Operation *call, FunctionOpInterface callee,
                            ValueRange arguments, ArrayRef<Slot> results) {
  if (!callee || callee.isExternal())
    return emitGivingUp(call, "names a function that has no body");
  if (translatedOps > maxOps || activeCalls.size() > maxCallDepth)
    return emitGivingUp(call, "is one of too many nested calls");
  if (!activeCalls.insert(callee).second)
    return emitGivingUp(call, "is recursive");
  emitMoves(call, arguments, slotsOf(callee.getArguments()));
  inlineRegion(callee.getFunctionBody(), results);
  activeCalls.erase(callee);
}

Code Translator::translateIn(Scope inner, function_ref<void()> emitSteps) {
  Code steps;
  llvm::SaveAndRestore outerCode(code, &steps);
  llvm::SaveAndRestore outerScope(scope, inner);
  emitSteps();
  return steps;
}

Code Translator::translateApart(function_ref<void()> emitSteps) {
  return translateIn({.isInLaunch = scope.isInLaunch}, emitSteps);
}

Body Translator::translateBody(Region &region) {
  Body body{.arguments = slotsOf(region.getArguments())};
  body.code = translateApart([&] {
    if (region.hasOneBlock() && yields(region.front())) {
      inlineBlock(region.front());
      body.results = slotsOf(region.front().getTerminator()->getOperands());
      return;
    }
    if (auto exit = llvm::find_if(region, yields); exit != region.end())
      for (Type type : exit->getTerminator()->getOperandTypes())
        body.results.push_back(newSlot(needsView(type)));
    inlineRegion(region, body.results);
  });
  return body;
}

Code Translator::translateThread(function_ref<void()> emitSteps) {
  return translateIn({.isInLaunch = true, .canMeet = true}, emitSteps);
}

void Translator::translateEntry(FunctionOpInterface function) {
  activeCalls.insert(function);
  translation.entry = translateBody(function.getFunctionBody());
}

} // namespace lanewise::reference
