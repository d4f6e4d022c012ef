#include "Analysis/Phis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

using Marker = UnrealizedConversionCastOp;
constexpr StringLiteral sentAttr = "lanewise.sent";
constexpr StringLiteral receivedAttr = "lanewise.received";

Marker asMarker(Operation *op, StringRef role) {
  return op && op->hasAttr(role) ? cast<Marker>(op) : nullptr;
}

Marker mark(OpBuilder &builder, Location loc, StringRef role, TypeRange types,
            ValueRange values) {
  auto marker = Marker::create(builder, loc, types, values);
  marker->setAttr(role, builder.getUnitAttr());
  return marker;
}

Marker receiverOf(Value target) {
  return target.use_empty() ? nullptr
                            : asMarker(*target.user_begin(), receivedAttr);
}

void flattenOperands(Operation *op) {
  SmallVector<Value> operands;
  SmallVector<Operation *> markers;
  for (Value operand : op->getOperands()) {
    if (Marker marker = asMarker(operand.getDefiningOp(), sentAttr)) {
      llvm::append_range(operands, marker.getInputs());
      markers.push_back(marker);
    } else {
      operands.push_back(operand);
    }
  }
  op->setOperands(operands);
  for (Operation *marker : markers)
    marker->erase();
}

SmallVector<Type> flatTypes(ValueRange targets) {
  SmallVector<Type> types;
  for (Value target : targets) {
    if (Marker marker = receiverOf(target))
      llvm::append_range(types, marker.getResultTypes());
    else
      types.push_back(target.getType());
  }
  return types;
}

void replaceTargets(ValueRange targets, ValueRange flat) {
  for (Value target : targets) {
    Marker marker = receiverOf(target);
    size_t count = marker ? marker.getNumResults() : 1;
    if (marker) {
      marker->replaceAllUsesWith(flat.take_front(count));
      marker.erase();
    } else {
      target.replaceAllUsesWith(flat.front());
    }
    flat = flat.drop_front(count);
  }
}

SmallVector<Value> origin(OpBuilder &builder, Value slot) {
  int64_t rank = cast<MemRefType>(slot.getType()).getRank();
  return SmallVector<Value>(
      rank, arith::ConstantIndexOp::create(builder, slot.getLoc(), 0));
}

} // namespace

SmallVector<Phi> phisOf(Operation *op) {
  SmallVector<Phi> phis;
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    Operation *yield = loop.getBody()->getTerminator();
    for (auto [i, init] : llvm::enumerate(loop.getInitArgsMutable()))
      phis.push_back({{&init, &yield->getOpOperand(i)},
                      {loop.getRegionIterArg(i), loop.getResult(i)}});
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    for (auto [i, result] : llvm::enumerate(branch.getResults()))
      phis.push_back({{&branch.thenYield()->getOpOperand(i),
                       &branch.elseYield()->getOpOperand(i)},
                      {result}});
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    for (auto [i, arg] : llvm::enumerate(loop.getBeforeArguments()))
      phis.push_back(
          {{&op->getOpOperand(i), &loop.getYieldOp()->getOpOperand(i)}, {arg}});
    for (auto [i, arg] : llvm::enumerate(loop.getAfterArguments()))
      phis.push_back({{&loop.getConditionOp()->getOpOperand(i + 1)},
                      {arg, loop.getResult(i)}});
  }
  return phis;
}

void send(OpOperand &source, ValueRange parts) {
  OpBuilder builder(source.getOwner());
  Marker marker = mark(builder, source.get().getLoc(), sentAttr,
                       source.get().getType(), parts);
  source.set(marker.getResult(0));
}

ValueRange receive(Value target, TypeRange types) {
  OpBuilder builder(target.getContext());
  builder.setInsertionPointAfterValue(target);
  return mark(builder, target.getLoc(), receivedAttr, types, target)
      .getResults();
}

bool isPhiMarker(Operation *op) {
  return asMarker(op, sentAttr) || asMarker(op, receivedAttr);
}

Operation *flattenPhis(Operation *op) {
  flattenOperands(op);
  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      flattenOperands(block.getTerminator());
      SmallVector<Value> old(block.getArguments());
      for (Type type : flatTypes(old))
        block.addArgument(type, op->getLoc());
      replaceTargets(old, block.getArguments().drop_front(old.size()));
      block.eraseArguments(0, old.size());
    }
  }
  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       flatTypes(op->getResults()), op->getAttrs());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *flat = OpBuilder(op).create(state);
  replaceTargets(op->getResults(), flat->getResults());
  op->erase();
  return flat;
}

Operation *demotePhis(Operation *op, function_ref<bool(Type)> wanted,
                      function_ref<Value(MemRefType)> allocate) {
  bool changed = false;
  OpBuilder builder(op);
  for (const Phi &phi : phisOf(op)) {
    if (!wanted(phi.type()))
      continue;
    changed = true;
    Value slot = allocate(slotType(phi.type()));
    for (OpOperand *source : phi.sources) {
      builder.setInsertionPoint(source->getOwner());
      storeWhole(builder, source->get(), slot);
      send(*source, {});
    }
    for (Value target : phi.targets) {
      builder.setInsertionPointAfterValue(target);
      target.replaceAllUsesWith(loadWhole(builder, phi.type(), slot));
      receive(target, {});
    }
  }
  return changed ? flattenPhis(op) : op;
}

MemRefType slotType(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return MemRefType::get(vector ? vector.getShape() : ArrayRef<int64_t>(),
                         getElementTypeOrSelf(type));
}

void storeWhole(OpBuilder &builder, Value value, Value slot) {
  if (auto type = dyn_cast<VectorType>(value.getType()))
    vector::TransferWriteOp::create(builder, value.getLoc(), value, slot,
                                    origin(builder, slot),
                                    SmallVector<bool>(type.getRank(), true));
  else
    memref::StoreOp::create(builder, value.getLoc(), value, slot, ValueRange());
}

Value loadWhole(OpBuilder &builder, Type type, Value slot) {
  auto vector = dyn_cast<VectorType>(type);
  if (!vector)
    return memref::LoadOp::create(builder, slot.getLoc(), slot, ValueRange());
  return vector::TransferReadOp::create(
      builder, slot.getLoc(), vector, slot, origin(builder, slot), std::nullopt,
      SmallVector<bool>(vector.getRank(), true));
}

} // namespace lanewise
