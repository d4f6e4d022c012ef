// A kernel's buffers are fixed when it is compiled. So a memref that control
// flow chooses travels as numbers (which buffer, and a view of it), and each op
// that uses it branches over the buffers that it can be.

#include "Analysis/CleanUp.h"
#include "Analysis/Levels.h"
#include "Analysis/Phis.h"
#include "Analysis/View.h"
#include "Dialect/Attributes.h"
#include "Tile/Buffers/Buffers.h"
#include "Tile/Nest.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise {
namespace {

using Buffers = llvm::SmallSetVector<Value, 4>;

/// Beyond so many copies of a `linalg` op, its loads and stores branch instead.
constexpr size_t mostCopies = 8;

/// Leaves out those that the launch plan copies.
SmallVector<Phi> memrefPhis(Operation *op) {
  return llvm::filter_to_vector(phisOf(op), [](const Phi &phi) {
    Operation *source = phi.sources.front()->get().getDefiningOp();
    return isa<MemRefType>(phi.type()) &&
           !(source && source->hasAttr(byValueAttr));
  });
}

Buffers candidatesOf(Value memref) {
  Buffers seen, buffers;
  seen.insert(baseOf(memref));
  for (size_t next = 0; next < seen.size(); ++next) {
    Value value = seen[next];
    Operation *owner = value.getDefiningOp()
                           ? value.getDefiningOp()
                           : value.getParentBlock()->getParentOp();
    SmallVector<Phi> phis = memrefPhis(owner);
    const auto *phi = llvm::find_if(phis, [&](const Phi &each) {
      return llvm::is_contained(each.targets, value);
    });
    if (phi == phis.end())
      buffers.insert(value);
    else
      for (OpOperand *source : phi->sources)
        seen.insert(baseOf(source->get()));
  }
  return buffers;
}

bool isInside(Value value, Operation *op) {
  return op->isAncestor(value.getParentBlock()->getParentOp());
}

void selectToBranch(arith::SelectOp op) {
  if (!isa<MemRefType>(op.getType()))
    return;
  IRRewriter rewriter(op);
  auto yield = [](Value value) {
    return [=](OpBuilder &builder, Location loc) {
      scf::YieldOp::create(builder, loc, value);
    };
  };
  rewriter.replaceOpWithNewOp<scf::IfOp>(op, op.getCondition(),
                                         yield(op.getTrueValue()),
                                         yield(op.getFalseValue()));
}

bool canPassByValue(Operation *op) {
  return levelOf(op) == Level::Host &&
         !op->getParentOfType<linalg::LinalgOp>() &&
         llvm::all_of(memrefPhis(op), [](const Phi &phi) {
           auto type = cast<MemRefType>(phi.type());
           return memref::CastOp::areCastCompatible(
               Type(MemRefType::get(type.getShape(), type.getElementType())),
               Type(type));
         });
}

/// Leaves the op passing whole, contiguous buffers, which the launch plan
/// copies. So each target is a buffer of its own, whose size may change.
void passByValue(Operation *op) {
  SmallVector<Phi> phis = memrefPhis(op);
  auto plainType = [](const Phi &phi) {
    auto type = cast<MemRefType>(phi.type());
    return MemRefType::get(type.getShape(), type.getElementType());
  };
  for (const Phi &phi : phis)
    for (OpOperand *source : phi.sources) {
      OpBuilder builder(source->getOwner());
      send(*source, passedByValue(builder, source->get()));
    }
  for (const Phi &phi : phis)
    for (Value target : phi.targets) {
      auto uses = llvm::to_vector(llvm::make_pointer_range(target.getUses()));
      Value whole = receive(target, plainType(phi)).front();
      OpBuilder builder(op);
      builder.setInsertionPointAfterValue(whole);
      Value view =
          memref::CastOp::create(builder, op->getLoc(), phi.type(), whole);
      for (OpOperand *use : uses)
        use->set(view);
    }
  flattenPhis(op);
}

/// A buffer that the body makes would be a new one in each iteration, so a loop
/// that passes one on keeps all its arrays in slots, and copies into them.
/// False if it passes none on.
bool carryByCopying(Operation *loop) {
  SmallVector<Phi> phis =
      llvm::filter_to_vector(memrefPhis(loop), [&](const Phi &phi) {
        return phi.sources.front()->getOwner() == loop;
      });
  auto isFresh = [&](const Phi &phi) {
    return llvm::any_of(candidatesOf(phi.sources.back()->get()),
                        [&](Value buffer) {
                          return isInside(buffer, loop) &&
                                 !buffer.getDefiningOp<memref::GetGlobalOp>();
                        });
  };
  if (llvm::none_of(phis, isFresh))
    return false;
  if (canPassByValue(loop) && llvm::any_of(phis, [](const Phi &phi) {
        return !cast<MemRefType>(phi.type()).hasStaticShape();
      })) {
    passByValue(loop);
    return true;
  }
  OpBuilder builder(loop);
  SmallVector<Value> slots, views, next;
  for (const Phi &phi : phis) {
    slots.push_back(copyOf(builder, phi.sources.front()->get()));
    views.push_back(memref::CastOp::create(builder, loop->getLoc(), phi.type(),
                                           slots.back()));
    for (Value target : phi.targets)
      target.replaceAllUsesWith(views.back());
  }
  builder.setInsertionPoint(phis.front().sources.back()->getOwner());
  for (auto [phi, view] : llvm::zip_equal(phis, views)) {
    Value value = phi.sources.back()->get();
    bool inSlot = llvm::any_of(candidatesOf(value), [&](Value buffer) {
      return llvm::is_contained(slots, buffer);
    });
    next.push_back(inSlot && value != view ? copyOf(builder, value) : value);
  }
  for (auto [phi, view, value] : llvm::zip_equal(phis, views, next)) {
    assertSameSizes(builder, value, view);
    memref::CopyOp::create(builder, loop->getLoc(), value, view);
  }
  for (const Phi &phi : phis) {
    for (OpOperand *source : phi.sources)
      send(*source, {});
    for (Value target : phi.targets)
      receive(target, {});
  }
  flattenPhis(loop);
  return true;
}

/// Moves an allocation in `op`, and what computes its sizes, before it.
bool hoist(Value value, Operation *op) {
  return !isInside(value, op) || hoistBefore(value, op, isPureOrAllocates);
}

/// An array whose size a region computes has no room before the op, so it is
/// passed by value. A copy of one from outside would lose the writes to it.
void releaseInnerBuffers(Operation *op) {
  bool stuck = false, allInside = true;
  for (const Phi &phi : memrefPhis(op))
    for (Value buffer : candidatesOf(phi.targets.front())) {
      allInside &= isInside(buffer, op);
      stuck |= !hoist(buffer, op);
    }
  if (stuck && allInside && canPassByValue(op))
    passByValue(op);
}

class Resolver {
public:
  LogicalResult findCandidates(Operation *op) {
    for (const Phi &phi : memrefPhis(op)) {
      Buffers buffers = candidatesOf(phi.targets.front());
      for (Value buffer : buffers)
        if (!hoist(buffer, op))
          return emitError(buffer.getLoc())
                 << "this buffer leaves a region that computes its size; "
                    "allocate it before the region, or use tensors outside "
                    "any parallel loop";
      numbers.insert_range(buffers);
      for (Value target : phi.targets)
        candidates[target] = buffers;
      if (carriers.empty() || carriers.back() != op)
        carriers.push_back(op);
    }
    return success();
  }

  void run(func::FuncOp entry) {
    for (Operation *op : carriers)
      for (const Phi &phi : memrefPhis(op))
        llvm::for_each(phi.targets,
                       [&](Value target) { receiveNumbers(target); });
    for (Operation *op : carriers)
      for (const Phi &phi : memrefPhis(op))
        llvm::for_each(phi.sources,
                       [&](OpOperand *source) { sendNumbers(*source); });
    llvm::for_each(carriers, flattenPhis);
    entry.walk([&](linalg::LinalgOp op) {
      size_t copies = 1;
      for (Value operand : op->getOperands())
        if (auto found = standIns.find(baseOf(operand));
            found != standIns.end())
          copies = llvm::SaturatingMultiply(copies, found->second.size());
      if (copies > mostCopies)
        scalarize(op);
    });
    SmallVector<Operation *> users;
    entry.walk([&](Operation *op) { users.push_back(op); });
    for (Operation *op : users)
      branchOverBuffers(op);
  }

private:
  /// The stand-in for a chosen buffer has its number as the only operand.
  static Value numberOfStandIn(Value base) {
    return base.getDefiningOp()->getOperand(0);
  }

  int64_t numberOf(Value buffer) const {
    return llvm::find(numbers, buffer) - numbers.begin();
  }

  void receiveNumbers(Value target) {
    auto type = cast<MemRefType>(target.getType());
    auto uses = llvm::to_vector(llvm::make_pointer_range(target.getUses()));
    OpBuilder builder(target.getContext());
    ValueRange parts =
        receive(target, SmallVector<Type>(2 + 2 * type.getRank(),
                                          builder.getIndexType()));
    builder.setInsertionPointAfterValue(parts.front());
    IndexBuilder index(builder, target.getLoc(), facts);
    Value standIn =
        UnrealizedConversionCastOp::create(
            builder, target.getLoc(),
            MemRefType::get({}, type.getElementType()), parts.front())
            .getResult(0);
    standIns[standIn] = candidates[target];
    Value chosen =
        viewAs(index, type, standIn,
               {.offset = Index(parts[1]),
                .sizes = index.of(parts.slice(2, type.getRank())),
                .strides = index.of(parts.take_back(type.getRank()))});
    for (OpOperand *use : uses)
      use->set(chosen);
  }

  void sendNumbers(OpOperand &source) {
    OpBuilder builder(source.getOwner());
    IndexBuilder index(builder, source.get().getLoc(), facts);
    Value base = baseOf(source.get());
    View view = resolveView(index, source.get());
    Indices parts = {standIns.contains(base) ? Index(numberOfStandIn(base))
                                             : numberOf(base),
                     view.offset};
    parts.append(view.sizes);
    parts.append(view.strides);
    send(source, index.emitAll(parts));
  }

  void branchOverBuffers(Operation *op) {
    if (isMemoryEffectFree(op))
      return;
    auto *use = llvm::find_if(op->getOpOperands(), [&](OpOperand &operand) {
      return isa<MemRefType>(operand.get().getType()) &&
             standIns.contains(baseOf(operand.get()));
    });
    if (use == op->getOpOperands().end())
      return;
    Value base = baseOf(use->get());
    OpBuilder builder(op);
    FactCache known;
    IndexBuilder index(builder, op->getLoc(), known);
    View view = resolveView(index, use->get());
    SmallVector<Operation *> copies;
    op->replaceAllUsesWith(
        branch(index, *use, view, standIns[base].getArrayRef(), copies));
    op->erase();
    for (Operation *copy : copies)
      branchOverBuffers(copy);
  }

  ValueRange branch(IndexBuilder &index, OpOperand &use, const View &view,
                    ArrayRef<Value> buffers,
                    SmallVectorImpl<Operation *> &copies) {
    OpBuilder &builder = index.builder;
    if (buffers.size() == 1) {
      Value memref = viewAs(index, cast<MemRefType>(use.get().getType()),
                            buffers[0], view);
      copies.push_back(builder.clone(*use.getOwner()));
      copies.back()->replaceUsesOfWith(use.get(), memref);
      return copies.back()->getResults();
    }
    auto among = [&](ArrayRef<Value> some) {
      return [&, some](OpBuilder &, Location loc) {
        scf::YieldOp::create(builder, loc,
                             branch(index, use, view, some, copies));
      };
    };
    Value isFirst = index.emit(index.equal(
        Index(numberOfStandIn(baseOf(use.get()))), numberOf(buffers.front())));
    return scf::IfOp::create(builder, index.loc, isFirst,
                             among(buffers.take_front()),
                             among(buffers.drop_front()))
        .getResults();
  }

  FactCache facts;
  Buffers numbers;
  DenseMap<Value, Buffers> candidates, standIns;
  SmallVector<Operation *> carriers;
};

} // namespace

Value passedByValue(OpBuilder &builder, Value memref) {
  Value copy = copyOf(builder, memref);
  auto marker =
      memref::CastOp::create(builder, memref.getLoc(), copy.getType(), copy);
  marker->setAttr(byValueAttr, builder.getUnitAttr());
  return marker;
}

LogicalResult resolveBufferChoices(func::FuncOp entry) {
  entry.walk(selectToBranch);
  entry.walk([&](RegionBranchOpInterface op) {
    if (!isa<scf::ForOp, scf::WhileOp>(*op) || !carryByCopying(op))
      releaseInnerBuffers(op);
  });
  Resolver resolver;
  SmallVector<Operation *> ops;
  entry.walk([&](RegionBranchOpInterface op) { ops.push_back(op); });
  for (Operation *op : ops)
    if (failed(resolver.findCandidates(op)))
      return failure();
  resolver.run(entry);
  return success();
}

} // namespace lanewise
