// A tensor that a loop carries or a branch gives has a slot, a buffer that is
// fixed before the op. Only one whose size may change is passed as a memref.

#include "Analysis/CleanUp.h"
#include "Analysis/Levels.h"
#include "Analysis/TensorViews.h"
#include "Analysis/View.h"
#include "Tile/Buffers/Bufferizer.h"
#include "Tile/Buffers/Buffers.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;

namespace lanewise {
namespace {

SmallVector<Phi> tensorPhis(Operation *op) {
  return llvm::filter_to_vector(
      phisOf(op), [](const Phi &phi) { return isa<TensorType>(phi.type()); });
}

MemRefType bufferType(const Phi &phi) {
  auto type = cast<ShapedType>(phi.type());
  return MemRefType::get(type.getShape(), type.getElementType());
}

/// Only the launch plan can make a buffer anew, in another size.
bool isOnHost(Operation *op) {
  return levelOf(op) == Level::Host && !op->getParentOfType<linalg::LinalgOp>();
}

/// A buffer before `op` with the sizes of whichever of the two it gives. Null
/// if only its arms can compute those.
Value allocateEither(scf::IfOp op, Value first, Value second) {
  OpBuilder builder(op);
  FactCache facts;
  auto sizesAt = [&](Operation *yield, Value memref) {
    builder.setInsertionPoint(yield);
    IndexBuilder index(builder, op.getLoc(), facts);
    return index.emitAll(sizesOf(index, memref));
  };
  SmallVector<Value> a = sizesAt(op.thenYield(), first),
                     b = sizesAt(op.elseYield(), second);
  if (!llvm::all_of(llvm::concat<Value>(a, b), [&](Value size) {
        return hoistBefore(size, op, [](Operation *each) {
          return isPure(each) &&
                 llvm::none_of(each->getResultTypes(),
                               llvm::IsaPred<TensorType>) &&
                 !isPhiMarker(each);
        });
      }))
    return {};
  builder.setInsertionPoint(op);
  IndexBuilder index(builder, op.getLoc(), facts);
  Indices sizes;
  for (auto [one, other] : llvm::zip_equal(index.of(a), index.of(b))) {
    sizes.push_back(index.select(Predicate(op.getCondition()), one, other));
    // An allocation in a kernel needs a bound that the host can compute.
    if (!isOnHost(op))
      sizes.back() = index.min(sizes.back(), index.max(one, other));
  }
  auto given = cast<MemRefType>(first.getType());
  auto type = MemRefType::get(given.getShape(), given.getElementType());
  return memref::AllocOp::create(builder, op.getLoc(), type,
                                 dynamicSizes(index, type, sizes));
}

Operation *ownerOf(Value value) {
  return value.getDefiningOp() ? value.getDefiningOp()
                               : value.getParentBlock()->getParentOp();
}

} // namespace

void assertSameSizes(OpBuilder &builder, Value a, Value b) {
  FactCache facts;
  IndexBuilder index(builder, a.getLoc(), facts);
  Predicate same;
  Indices first = sizesOf(index, a);
  for (auto [size, other] : llvm::zip_equal(first, sizesOf(index, b)))
    same = index.both(same, index.equal(size, other));
  if (!same.isTrue())
    cf::AssertOp::create(builder, a.getLoc(), index.emit(same),
                         "an array that a loop carries must keep its size");
}

Value Bufferizer::sizeSource(Value tensor) {
  SmallVector<Value> chain;
  while (!sizeSources.contains(tensor)) {
    chain.push_back(tensor);
    Operation *op = ownerOf(tensor);
    Value earlier;
    auto result = dyn_cast<OpResult>(tensor);
    if (auto writer = dyn_cast<DestinationStyleOpInterface>(op);
        writer && result)
      earlier = writer.getTiedOpOperand(result)->get();
    for (const Phi &phi : tensorPhis(op)) {
      // What a loop starts an iteration with is a source of its own.
      bool starts = !result && phi.sources.front()->getOwner() == op;
      if (llvm::is_contained(phi.targets, tensor) && !starts && keepsSize(phi))
        earlier = phi.sources.front()->get();
    }
    if (!earlier) {
      sizeSources[tensor] = tensor;
      break;
    }
    tensor = earlier;
  }
  Value source = sizeSources[tensor];
  for (Value each : chain)
    sizeSources[each] = source;
  return source;
}

/// Whether all that is sent along the phi has the sizes of its first source.
bool Bufferizer::keepsSize(const Phi &phi) {
  Value first = phi.sources.front()->get(), last = phi.sources.back()->get();
  if (cast<ShapedType>(phi.type()).hasStaticShape() || first == last)
    return true;
  Value source = sizeSource(last);
  return source == sizeSource(first) ||
         (isa<BlockArgument>(source) && source == phi.targets.front());
}

void Bufferizer::receiveBuffer(const Phi &phi) {
  for (Value target : phi.targets) {
    Value memref = receive(target, bufferType(phi)).front();
    builder.setInsertionPointAfterValue(memref);
    bind(target, own(memref));
  }
}

void Bufferizer::sendBuffer(OpOperand &source) {
  Operation *op = source.getOwner();
  builder.setInsertionPoint(op);
  Value memref = places.at(source.get()).memref;
  send(source,
       isOnHost(op) ? passedByValue(builder, memref) : copyOf(builder, memref));
}

void Bufferizer::dropPhi(const Phi &phi) {
  // While the phi can still be followed.
  sizeSource(phi.targets.back());
  for (OpOperand *source : phi.sources)
    send(*source, {});
  for (Value target : phi.targets)
    receive(target, {});
}

void Bufferizer::copyAtOnce(ArrayRef<std::pair<Value, Value>> copies) {
  DenseSet<Value> changed;
  for (auto [from, to] : copies)
    changed.insert(rootOf(to));
  auto sources = llvm::map_to_vector(copies, [&](auto each) {
    return changed.contains(rootOf(each.first)) ? copyOf(builder, each.first)
                                                : each.first;
  });
  for (auto [from, each] : llvm::zip_equal(sources, copies))
    copy(from, each.second);
}

void Bufferizer::visit(scf::IfOp op) {
  visit(*op.thenBlock());
  visit(*op.elseBlock());
  carriers.push_back(op);
  for (const Phi &phi : tensorPhis(op)) {
    Value result = phi.targets.front();
    Place first = places.at(phi.sources.front()->get());
    Place second = places.at(phi.sources.back()->get());
    if (first.memref == second.memref && first.storage == second.storage) {
      bind(result, {first.memref, first.storage});
    } else if (Value room = allocateEither(op, first.memref, second.memref)) {
      builder.setInsertionPoint(op);
      Place slot = own(room);
      for (OpOperand *source : phi.sources) {
        builder.setInsertionPoint(source->getOwner());
        if (Place given = places.at(source->get()); !given.isUndefined)
          copy(given.memref, slot.memref);
      }
      bind(result, slot);
    } else {
      for (OpOperand *source : phi.sources)
        sendBuffer(*source);
      receiveBuffer(phi);
      continue;
    }
    dropPhi(phi);
  }
}

SmallVector<Bufferizer::Place> Bufferizer::enterLoop(Operation *loop,
                                                     ArrayRef<Phi> phis) {
  SmallVector<Place> slots;
  for (const Phi &phi : phis) {
    if (llvm::none_of(phi.targets, [](Value target) {
          return llvm::any_of(target.getUses(), Lifetimes::isRead);
        }))
      unread.insert(phi.targets.front());
    builder.setInsertionPoint(loop);
    slots.push_back(keepsSize(phi) || !isOnHost(loop)
                        ? forWriting(*phi.sources.front())
                        : Place());
  }
  for (auto [phi, slot] : llvm::zip_equal(phis, slots)) {
    if (!slot.memref) {
      receiveBuffer(phi);
      continue;
    }
    Storage &inside = storages.emplace_back(Storage{loop, true, true});
    bind(phi.targets.front(), {slot.memref, &inside});
  }
  return slots;
}

void Bufferizer::repeatLoop(ArrayRef<Phi> phis, ArrayRef<Place> slots) {
  SmallVector<std::pair<Value, Value>> copies;
  for (auto [phi, slot] : llvm::zip_equal(phis, slots)) {
    if (!slot.memref) {
      for (OpOperand *source : phi.sources)
        sendBuffer(*source);
      continue;
    }
    builder.setInsertionPoint(phi.sources.back()->getOwner());
    Place next = places.at(phi.sources.back()->get());
    if (!keepsSize(phi))
      assertSameSizes(builder, next.memref, slot.memref);
    if (next.memref != slot.memref && !next.isUndefined &&
        !unread.contains(phi.targets.front()))
      copies.emplace_back(next.memref, slot.memref);
  }
  if (!copies.empty())
    builder.setInsertionPoint(phis.front().sources.back()->getOwner());
  copyAtOnce(copies);
}

void Bufferizer::visit(scf::ForOp op) {
  SmallVector<Phi> phis = tensorPhis(op);
  SmallVector<Place> slots = enterLoop(op, phis);
  visit(*op.getBody());
  repeatLoop(phis, slots);
  carriers.push_back(op);
  for (auto [phi, slot] : llvm::zip_equal(phis, slots))
    if (slot.memref) {
      bind(phi.targets.back(), slot);
      dropPhi(phi);
    }
}

void Bufferizer::visit(scf::WhileOp op) {
  SmallVector<Phi> phis, onward;
  for (const Phi &phi : tensorPhis(op))
    (phi.sources.size() == 2 ? phis : onward).push_back(phi);
  SmallVector<Place> slots = enterLoop(op, phis);
  visit(*op.getBeforeBody());

  // What the condition passes on stays in its slot if it is there, once.
  SmallVector<Place> unclaimed = slots, results;
  for (const Phi &phi : onward) {
    Place given = places.at(phi.sources.front()->get()), slot;
    auto *same = llvm::find_if(unclaimed, [&](const Place &each) {
      return each.memref == given.memref;
    });
    if (same != unclaimed.end()) {
      slot = std::exchange(*same, {});
    } else if (bufferType(phi).hasStaticShape()) {
      builder.setInsertionPoint(op);
      slot = own(memref::AllocOp::create(builder, bufferType(phi)));
      builder.setInsertionPoint(op.getConditionOp());
      copy(given.memref, slot.memref);
    }
    results.push_back(slot);
    if (!slot.memref) {
      receiveBuffer(phi);
      continue;
    }
    Storage &inside = storages.emplace_back(Storage{op, true, true});
    bind(phi.targets.front(), {slot.memref, &inside});
  }
  visit(*op.getAfterBody());
  repeatLoop(phis, slots);

  for (auto [phi, slot] : llvm::zip_equal(onward, results)) {
    if (!slot.memref) {
      sendBuffer(*phi.sources.front());
      continue;
    }
    bind(phi.targets.back(), slot);
    dropPhi(phi);
  }
  for (auto [phi, slot] : llvm::zip_equal(phis, slots))
    if (slot.memref)
      dropPhi(phi);
  if (!phis.empty() || !onward.empty())
    carriers.push_back(op);
}

void Bufferizer::visit(scf::ForallOp op) {
  auto inserts = llvm::to_vector(
      op.getTerminator().getRegion().getOps<tensor::ParallelInsertSliceOp>());
  SmallVector<Place> outputs;
  for (auto [start, shared] :
       llvm::zip_equal(op.getOutputsMutable(), op.getRegionIterArgs())) {
    // An iteration that reads only what it replaces cannot see another's work.
    bool keepsToItself = llvm::all_of(shared.getUses(), [&](OpOperand &use) {
      return !Lifetimes::isRead(use) ||
             (isa<tensor::ExtractSliceOp>(use.getOwner()) &&
              llvm::any_of(inserts, [&](tensor::ParallelInsertSliceOp insert) {
                return insert.getDest() == use.get() &&
                       isSameSlice(insert, use.getOwner());
              }));
    });
    Place before = places.at(start.get());
    if (!keepsToItself) {
      outputs.push_back(own(copyOf(builder, before.memref)));
      bind(shared, before);
      before.storage->reads.emplace(lifetimes.end(op), nullptr);
      continue;
    }
    outputs.push_back(forWriting(start));
    Storage &inside = storages.emplace_back(Storage{op, true, true});
    // The whole as a destination would be written by all iterations.
    inside.isHome =
        llvm::none_of(shared.getUsers(), llvm::IsaPred<linalg::LinalgOp>);
    bind(shared, {outputs.back().memref, &inside, before.isUndefined});
  }
  visit(*op.getBody());

  builder.setInsertionPoint(op.getTerminator());
  SmallVector<std::pair<Value, Value>> copies;
  for (tensor::ParallelInsertSliceOp insert : inserts) {
    replaced.push_back(insert);
    Place source = places.at(insert.getSource());
    Value whole = outputs[cast<BlockArgument>(insert.getDest()).getArgNumber() -
                          op.getRank()]
                      .memref;
    if (!source.isUndefined && !isSliceOf(source.memref, whole, insert))
      copies.emplace_back(source.memref,
                          sliceOfBuffer(builder, insert,
                                        insert.getSourceType().getShape(),
                                        whole));
  }
  copyAtOnce(copies);
  for (auto [result, place] : llvm::zip_equal(op.getResults(), outputs))
    bind(result, place);
  for (OpOperand &start : op.getOutputsMutable()) {
    sizeSource(op.getTiedOpResult(&start));
    start.drop();
  }
  carriers.push_back(op);
}

/// Takes the tensors out of an op's operands, arguments and results.
void Bufferizer::finish(Operation *op) {
  auto grid = dyn_cast<scf::ForallOp>(op);
  if (!grid) {
    flattenPhis(op);
    return;
  }
  builder.setInsertionPoint(op);
  auto plain =
      scf::ForallOp::create(builder, op->getLoc(), grid.getMixedLowerBound(),
                            grid.getMixedUpperBound(), grid.getMixedStep(),
                            ValueRange(), std::nullopt);
  grid.getBody()->eraseArguments(grid.getRank(), grid.getNumResults());
  plain.getRegion().takeBody(grid.getRegion());
  op->erase();
}

} // namespace lanewise
