#include "Import/Globals.h"

#include "Dialect/Dialect.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Null unless `value` is a resource that the file names but does not hold.
StringAttr missingResource(Attribute value) {
  auto resource = dyn_cast_or_null<DenseResourceElementsAttr>(value);
  if (!resource || resource.getRawHandle().getBlob() || resource.empty())
    return {};
  return StringAttr::get(value.getContext(), resource.getRawHandle().getKey());
}

MemRefType bufferType(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return MemRefType::get(tensor.getShape(), tensor.getElementType());
  return MemRefType::get({}, type);
}

Value castTo(ImplicitLocOpBuilder &builder, Type type, Value tensor) {
  return tensor.getType() == type
             ? tensor
             : tensor::CastOp::create(builder, type, tensor);
}

Value load(ImplicitLocOpBuilder &builder, memref::GlobalOp global, Value buffer,
           Type type) {
  if (!isa<TensorType>(type))
    return memref::LoadOp::create(builder, buffer);
  // Without `restrict` it is a snapshot, which later stores do not change.
  return castTo(builder, type,
                bufferization::ToTensorOp::create(
                    builder,
                    memref::getTensorTypeFromMemRefType(global.getType()),
                    buffer, /*restrict=*/global.getConstant()));
}

void store(ImplicitLocOpBuilder &builder, memref::GlobalOp global, Value buffer,
           Value value) {
  if (!isa<TensorType>(value.getType())) {
    memref::StoreOp::create(builder, value, buffer);
    return;
  }
  MemRefType room = global.getType();
  for (auto [dim, size] : llvm::enumerate(room.getShape())) {
    if (!cast<TensorType>(value.getType()).isDynamicDim(dim))
      continue;
    Value given =
        tensor::DimOp::create(builder, value, static_cast<int64_t>(dim));
    Value kept = arith::ConstantIndexOp::create(builder, size);
    cf::AssertOp::create(
        builder,
        arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, given, kept),
        "a global keeps the shape of its initial value, and this stores "
        "another; give it its largest shape, and use slices");
  }
  bufferization::MaterializeInDestinationOp::create(
      builder, Type(),
      castTo(builder, memref::getTensorTypeFromMemRefType(room), value), buffer,
      /*restrict=*/false, /*writable=*/true);
}

memref::GlobalOp makeGlobal(Location loc, StringRef name, MemRefType type,
                            Attribute value, bool isConstant) {
  OpBuilder detached(loc.getContext());
  return memref::GlobalOp::create(detached, loc, name,
                                  detached.getStringAttr("private"), type,
                                  value, isConstant, /*alignment=*/nullptr);
}

/// What `memref.global` has for the value of `op`, whose type is `type`.
Attribute initialValueOf(ml_program::GlobalOp op, MemRefType type) {
  Attribute value = op.getValueAttr();
  if (!value)
    return UnitAttr::get(op.getContext());
  if (isa<ml_program::ExternAttr>(value))
    return {};
  if (isa<IntegerAttr, FloatAttr>(value))
    return DenseElementsAttr::get(
        RankedTensorType::get({}, type.getElementType()), value);
  return value;
}

LogicalResult convertGlobal(ml_program::GlobalOp op, SymbolTable &table) {
  auto value = dyn_cast_or_null<TypedAttr>(op.getValueAttr());
  Type type = value ? value.getType() : op.getType();
  auto tensor = dyn_cast<RankedTensorType>(type);
  bool fits =
      tensor ? tensor.hasStaticShape() &&
                   MemRefType::isValidElementType(tensor.getElementType()) &&
                   tensor::CastOp::areCastCompatible(type, op.getType())
             : type.isIntOrIndexOrFloat() && type == op.getType();
  if (!fits)
    return emitError(op.getLoc())
           << "cannot keep a global of " << op.getType()
           << ": it must be a scalar or a tensor, whose shape is static or is "
              "given by an initial value of its type";
  MemRefType buffer = bufferType(type);
  memref::GlobalOp global =
      makeGlobal(op.getLoc(), op.getSymName(), buffer,
                 initialValueOf(op, buffer), !op.getIsMutable());
  table.erase(op);
  table.insert(global, table.getOp()->getRegion(0).front().begin());
  return success();
}

void convertUse(Operation *use, memref::GlobalOp global) {
  ImplicitLocOpBuilder builder(use->getLoc(), use);
  Value buffer =
      memref::GetGlobalOp::create(builder, global.getType(), global.getName());
  if (use->getNumResults() == 0)
    store(builder, global, buffer, use->getOperand(0));
  else
    use->getResult(0).replaceAllUsesWith(
        load(builder, global, buffer, use->getResult(0).getType()));
  use->erase();
}

} // namespace

SymbolRefAttr globalUsedBy(Operation *op) {
  return TypeSwitch<Operation *, SymbolRefAttr>(op)
      .Case([](memref::GetGlobalOp use) { return use.getNameAttr(); })
      .Case<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp,
            ml_program::GlobalStoreOp>([](auto use) { return use.getGlobal(); })
      .Default([](Operation *) { return nullptr; });
}

void gatherGlobals(ModuleOp module, StringRef entry) {
  SymbolTableCollection symbols;
  llvm::MapVector<Operation *, SmallVector<Operation *>> users;
  module.walk([&](Operation *use) {
    SymbolRefAttr name = globalUsedBy(use);
    // `ml_program` also looks in the modules around the nearest.
    Operation *global = nullptr;
    for (Operation *scope = use; name && scope && !global;
         scope = scope->getParentOp())
      global = symbols.lookupNearestSymbolFrom(scope, name);
    if (global)
      users[global].push_back(use);
  });
  SymbolTable table(module);
  for (auto &[global, uses] : users) {
    if (global->getParentOp() == module)
      table.remove(global);
    global->remove();
    if (SymbolTable::getSymbolName(global) == entry)
      SymbolTable::setSymbolName(global, (entry + "_global").str());
    auto name =
        FlatSymbolRefAttr::get(table.insert(global, module.getBody()->begin()));
    for (Operation *use : uses)
      use->setAttr(isa<memref::GetGlobalOp>(use) ? "name" : "global", name);
  }
}

LogicalResult lowerGlobals(ModuleOp module) {
  SymbolTable table(module);
  for (auto op : llvm::to_vector(module.getOps<ml_program::GlobalOp>()))
    if (failed(convertGlobal(op, table)))
      return failure();
  DenseMap<Attribute, memref::GlobalOp> resources;
  module.walk([&](Operation *op) {
    if (SymbolRefAttr name = globalUsedBy(op);
        name && !isa<memref::GetGlobalOp>(op))
      return convertUse(
          op, table.lookup<memref::GlobalOp>(name.getLeafReference()));
    auto constant = dyn_cast<arith::ConstantOp>(op);
    if (!constant || !isa<TensorType>(constant.getType()) ||
        !missingResource(constant.getValue()))
      return;
    memref::GlobalOp &global = resources[constant.getValue()];
    if (!global) {
      global =
          makeGlobal(op->getLoc(), "weight", bufferType(constant.getType()),
                     constant.getValue(), /*isConstant=*/true);
      table.insert(global, module.getBody()->begin());
    }
    convertUse(op, global);
  });
  for (auto global : module.getOps<memref::GlobalOp>())
    if (StringAttr name = missingResource(global.getInitialValueAttr())) {
      global.removeInitialValueAttr();
      global->setAttr(weightAttr, name);
    }
  return success();
}

} // namespace lanewise
