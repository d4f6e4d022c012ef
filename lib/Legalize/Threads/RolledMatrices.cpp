// A GPU's product unrolls dozens of matrix ops, and each takes hundreds of
// instructions to emulate: more than a driver compiles in minutes. So every
// matrix gets a slot in private memory, and a run of like ops becomes a loop
// around one of them.

#include "Analysis/Fold.h"
#include "Analysis/Phis.h"
#include "Legalize/Threads/Matrices.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {
namespace {

bool isMatrix(Value value) { return isa<MatrixType>(value.getType()); }

/// Whether nothing needs `value` after `op`.
bool diesAt(Value value, Operation *op) {
  Block *block = op->getBlock();
  return value.getParentBlock() == block &&
         llvm::all_of(value.getUsers(), [&](Operation *user) {
           return !op->isBeforeInBlock(block->findAncestorOpInBlock(*user));
         });
}

bool areAlike(Operation *a, Operation *b) {
  std::optional<MatrixAccess> access = MatrixAccess::of(a);
  return a->getName() == b->getName() && a->getNumRegions() == 0 &&
         a->getAttrDictionary() == b->getAttrDictionary() &&
         a->getOperandTypes() == b->getOperandTypes() &&
         a->getResultTypes() == b->getResultTypes() &&
         (!access || access->memref == MatrixAccess::of(b)->memref);
}

class Roller {
public:
  Roller(gpu::GPUFuncOp kernel, ArrayRef<Operation *> ops,
         const Geometry &geometry, const MatrixForm &form)
      : geometry(geometry), form(form), entry(&kernel.front().front()),
        ops(ops.begin(), ops.end()) {
    roll(kernel.front());
    for (Operation *op : ops)
      op->dropAllReferences();
    for (Operation *op : ops)
      op->erase();
    for (Operation *op : carriers)
      flattenPhis(op);
  }

private:
  /// A row of the array that holds all shares of one type.
  struct Slot {
    VectorType share;
    int64_t row = 0;

    bool operator==(const Slot &) const = default;
  };
  struct Copy {
    Slot from, to;
  };

  /// Makes the array of the matrix's type one row longer.
  Slot newSlot(Type matrix) {
    auto share = cast<VectorType>(form.partsOf(cast<MatrixType>(matrix))[0]);
    Value &array = arrays[share];
    int64_t rows = array ? cast<MemRefType>(array.getType()).getDimSize(0) : 0;
    auto type = MemRefType::get({rows + 1, share.getNumElements()},
                                share.getElementType());
    if (!array) {
      auto builder = OpBuilder::atBlockBegin(entry->getBlock());
      array = memref::AllocaOp::create(builder, entry->getLoc(), type);
    }
    array.setType(type);
    return {share, rows};
  }

  Slot slotOfResult(Operation *op) {
    Value result = op->getResult(0);
    auto dying = llvm::find_if(op->getOperands(), [&](Value operand) {
      return operand.getType() == result.getType() && diesAt(operand, op);
    });
    Slot slot = dying == op->operand_end() ? newSlot(result.getType())
                                           : slots.at(*dying);
    return slots[result] = slot;
  }

  /// Runs `body` with 0 to `count` - 1 in `turn`.
  void repeat(LaneBuilder &builder, int64_t count, function_ref<void()> body) {
    builder.loop(builder.index(count), 1, {}, [&](Value counter, Value) {
      turn = counter;
      body();
      return Value();
    });
  }

  /// What `of` gives for the item whose turn it is.
  template <typename Items, typename Of>
  Value pick(LaneBuilder &builder, const Items &items, Of of) {
    Value picked = of(items.back());
    for (int64_t i = std::ssize(items) - 2; i >= 0; --i)
      picked = createFolded<arith::SelectOp>(
          builder, builder.isBelow(turn, builder.index(i + 1)), of(items[i]),
          picked);
    return picked;
  }

  template <typename Items, typename SlotOf>
  SmallVector<Value, 2> pickRow(LaneBuilder &builder, const Items &items,
                                SlotOf slotOf) {
    return {pick(builder, items,
                 [&](auto item) { return builder.index(slotOf(item).row); }),
            builder.index(0)};
  }

  void copy(Operation *before, SmallVector<Copy> copies) {
    llvm::erase_if(copies, [](Copy each) { return each.from == each.to; });
    LaneBuilder builder(before, geometry);
    for (ArrayRef rest = copies; !rest.empty();) {
      VectorType share = rest.front().to.share;
      ArrayRef alike =
          rest.take_while([&](Copy each) { return each.to.share == share; });
      rest = rest.drop_front(alike.size());
      repeat(builder, std::ssize(alike), [&] {
        Value moved = vector::LoadOp::create(
            builder, share, arrays[share],
            pickRow(builder, alike, [](Copy each) { return each.from; }));
        vector::StoreOp::create(
            builder, moved, arrays[share],
            pickRow(builder, alike, [](Copy each) { return each.to; }));
      });
    }
  }

  /// Emits and forgets a run of like ops.
  void flush(SmallVector<Operation *> &run, Operation *before) {
    if (run.empty())
      return;
    Operation *model = run.front();
    LaneBuilder builder(before, geometry);
    builder.setLoc(model->getLoc());
    repeat(builder, std::ssize(run), [&] {
      SmallVector<Value> operands;
      for (OpOperand &operand : model->getOpOperands()) {
        auto of = [&](Operation *op) {
          return op->getOperand(operand.getOperandNumber());
        };
        if (!isMatrix(operand.get())) {
          operand.set(operands.emplace_back(pick(builder, run, of)));
          continue;
        }
        VectorType share = slots.at(operand.get()).share;
        operands.push_back(
            vector::LoadOp::create(builder, share, arrays[share],
                                   pickRow(builder, run, [&](Operation *op) {
                                     return slots.at(of(op));
                                   })));
      }
      auto parts = llvm::map_to_vector(
          operands, [](Value &part) { return ValueRange(part); });
      for (Value result : form.rewrite(builder, model, parts))
        vector::StoreOp::create(builder, result, arrays[result.getType()],
                                pickRow(builder, run, [&](Operation *op) {
                                  return slots.at(op->getResult(0));
                                }));
    });
    run.clear();
  }

  /// The ops on one element of a share, and the one that counts them.
  void rollElementOp(Operation *op) {
    LaneBuilder builder(op, geometry);
    auto place = [&](Slot slot, Value position) {
      return SmallVector<Value, 2>{builder.index(slot.row), position};
    };
    if (auto insert = dyn_cast<InsertElementOp>(op)) {
      Slot slot = slotOfResult(op);
      copy(op, {{slots.at(insert.getMatrix()), slot}});
      memref::StoreOp::create(builder, insert.getValue(), arrays[slot.share],
                              place(slot, insert.getPosition()));
    } else if (auto get = dyn_cast<ExtractElementOp>(op)) {
      Slot slot = slots.at(get.getMatrix());
      Value element = memref::LoadOp::create(builder, arrays[slot.share],
                                             place(slot, get.getPosition()));
      get.replaceAllUsesWith(element);
    } else {
      op->replaceAllUsesWith(form.rewrite(builder, op, {}));
    }
  }

  /// Copies the matrices that `op` passes on to the slots of their phis.
  void sendMatrices(Operation *op) {
    SmallVector<Copy> saves, copies;
    for (OpOperand &source : op->getOpOperands()) {
      if (!isMatrix(source.get()))
        continue;
      Copy each{slots.at(source.get()), destinations.at(&source)};
      if (llvm::any_of(copies, [&](Copy done) { return done.to == each.from; }))
        each.from =
            saves.emplace_back(each.from, newSlot(source.get().getType())).to;
      copies.push_back(each);
    }
    copy(op, saves);
    copy(op, copies);
  }

  void rollOther(Operation *op) {
    SmallVector<Phi> phis = phisOf(op);
    llvm::erase_if(phis,
                   [](const Phi &phi) { return !isMatrix(phi.targets[0]); });
    for (const Phi &phi : phis) {
      Slot slot = newSlot(phi.type());
      for (Value target : phi.targets)
        slots[target] = slot;
      for (OpOperand *source : phi.sources)
        destinations[source] = slot;
    }
    sendMatrices(op);
    for (Region &region : op->getRegions())
      for (Block &block : region)
        roll(block);
    for (const Phi &phi : phis) {
      for (OpOperand *source : phi.sources)
        send(*source, {});
      for (Value target : phi.targets)
        receive(target, {});
    }
    if (!phis.empty())
      carriers.push_back(op);
  }

  void roll(Block &block) {
    SmallVector<Operation *> run;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      bool isOurs = ops.contains(op);
      if (!isOurs && op->getNumRegions() == 0 && op != &block.back() &&
          isMemoryEffectFree(op))
        continue;
      if (!run.empty() && !areAlike(run.front(), op))
        flush(run, op);
      if (!isOurs) {
        rollOther(op);
      } else if (isa<InsertElementOp>(op) ||
                 !llvm::all_of(op->getResults(), isMatrix)) {
        rollElementOp(op);
      } else {
        if (op->getNumResults() == 1)
          slotOfResult(op);
        if (!isa<ub::PoisonOp>(op))
          run.push_back(op);
      }
    }
  }

  const Geometry &geometry;
  const MatrixForm &form;
  Operation *entry;
  DenseSet<Operation *> ops;
  DenseMap<Type, Value> arrays;
  DenseMap<Value, Slot> slots;
  DenseMap<OpOperand *, Slot> destinations;
  SmallVector<Operation *> carriers;
  Value turn;
};

} // namespace

void rollMatrices(gpu::GPUFuncOp kernel, ArrayRef<Operation *> ops,
                  const Geometry &geometry) {
  Roller(kernel, ops, geometry, *emulatedMatrices(geometry));
}

} // namespace lanewise
