#include "Vectors/Generators.h"

#include "Vectors/Rearrangement.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

Value scalarConstant(OpBuilder &builder, Location loc, Attribute value) {
  return arith::ConstantOp::create(builder, loc, cast<TypedAttr>(value));
}

Value globalTable(OpBuilder &builder, Location loc, gpu::GPUModuleOp module,
                  MemRefType type, DenseElementsAttr table) {
  Attribute contents = table.reshape(
      RankedTensorType::get(type.getShape(), type.getElementType()));
  auto globals = module.getOps<memref::GlobalOp>();
  auto found = llvm::find_if(globals, [&](memref::GlobalOp global) {
    return global.getConstant() && global.getInitialValueAttr() == contents;
  });
  memref::GlobalOp global = found == globals.end() ? nullptr : *found;
  if (!global) {
    OpBuilder detached(module.getContext());
    global = memref::GlobalOp::create(detached, loc, "table",
                                      detached.getStringAttr("private"), type,
                                      contents, /*constant=*/true, nullptr);
    SymbolTable(module).insert(global, module.getBody()->begin());
  }
  return memref::GetGlobalOp::create(builder, loc, type, global.getSymName());
}

/// A pass on one function may not add to the module around it.
Value privateTable(OpBuilder &here, Location loc, MemRefType type,
                   DenseElementsAttr table) {
  Value memory = allocatePrivate(here, loc, type);
  OpBuilder builder(memory.getContext());
  builder.setInsertionPointAfterValue(memory);
  for (auto [i, element] : llvm::enumerate(table.getValues<Attribute>())) {
    Value at =
        arith::ConstantIndexOp::create(builder, loc, static_cast<int64_t>(i));
    memref::StoreOp::create(builder, loc, scalarConstant(builder, loc, element),
                            memory, at);
  }
  return memory;
}

Value lookUp(IndexBuilder &index, DenseElementsAttr table,
             const Index &position) {
  Index at = index.min(position, table.getNumElements() - 1);
  if (at.isConstant())
    return scalarConstant(index.builder, index.loc,
                          table.getValues<Attribute>()[at.constant()]);
  Value memory = constantTable(index.builder, index.loc, table);
  return memref::LoadOp::create(index.builder, index.loc, memory,
                                index.emit(at));
}

Value maskElement(IndexBuilder &index, Indices coords, ArrayRef<Index> bounds) {
  // A 0-d mask has one bound.
  coords.resize(bounds.size());
  Predicate inside;
  for (auto [coord, bound] : llvm::zip_equal(coords, bounds))
    inside = index.both(inside, index.less(coord, bound));
  return index.emit(inside);
}

} // namespace

bool isGenerator(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<DenseElementsAttr>(constant.getValue());
  return isa<ub::PoisonOp, vector::StepOp, vector::CreateMaskOp,
             vector::ConstantMaskOp>(op);
}

bool isSplat(Value vector) {
  if (auto broadcast = vector.getDefiningOp<vector::BroadcastOp>())
    return !isa<VectorType>(broadcast.getSourceType());
  SplatElementsAttr splat;
  return isa<VectorType>(vector.getType()) &&
         (vector.getDefiningOp<ub::PoisonOp>() ||
          matchPattern(vector, m_Constant(&splat)));
}

Value emitSplat(OpBuilder &builder, Value vector) {
  if (!isSplat(vector))
    return {};
  if (auto broadcast = vector.getDefiningOp<vector::BroadcastOp>())
    return broadcast.getSource();
  SplatElementsAttr splat;
  return scalarConstant(
      builder, vector.getLoc(),
      matchPattern(vector, m_Constant(&splat))
          ? splat.getSplatValue<Attribute>()
          : builder.getZeroAttr(getElementTypeOrSelf(vector)));
}

Value generate(IndexBuilder &index, Operation *op, ArrayRef<Index> coords) {
  Value vector = op->getResult(0);
  if (Value splat = emitSplat(index.builder, vector))
    return splat;
  if (isa<vector::StepOp>(op))
    return index.emit(coords.front());
  if (isa<vector::CreateMaskOp>(op))
    return maskElement(index, Indices(coords), index.of(op->getOperands()));
  if (auto mask = dyn_cast<vector::ConstantMaskOp>(op))
    return maskElement(index, Indices(coords),
                       asIndices(mask.getMaskDimSizes()));
  return lookUp(index,
                cast<DenseElementsAttr>(cast<arith::ConstantOp>(op).getValue()),
                index.linearize(coords, asIndices(shapeOf(vector))));
}

Value constantTable(OpBuilder &builder, Location loc, DenseElementsAttr table) {
  auto type = MemRefType::get(table.getNumElements(), table.getElementType());
  auto kernels = builder.getInsertionBlock()
                     ->getParent()
                     ->getParentOfType<gpu::GPUModuleOp>();
  return kernels ? globalTable(builder, loc, kernels, type, table)
                 : privateTable(builder, loc, type, table);
}

Index lookUpIndex(IndexBuilder &index, DenseElementsAttr table,
                  const Index &position) {
  Value entry = lookUp(index, table, position);
  assumeFacts(entry.getDefiningOp(),
              {0, *llvm::max_element(table.getValues<int32_t>())});
  return index.of(OpFoldResult(entry));
}

Value allocatePrivate(OpBuilder &builder, Location loc, MemRefType type) {
  Region *scope = builder.getInsertionBlock()->getParent();
  while (isa<scf::ForOp, scf::IfOp, scf::WhileOp>(scope->getParentOp()))
    scope = scope->getParentRegion();
  auto atEntry = OpBuilder::atBlockBegin(&scope->front());
  return memref::AllocaOp::create(atEntry, loc, type);
}

} // namespace lanewise
