#include "Analysis/Effects.h"

#include "Analysis/View.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;

namespace lanewise {

BufferId bufferOf(Value memref) {
  Value root = rootOf(memref);
  if (auto global = root.getDefiningOp<memref::GetGlobalOp>())
    return global.getNameAttr().getAsOpaquePointer();
  return root.getAsOpaquePointer();
}

static void addOwn(Operation *op, Effects &effects) {
  auto known = dyn_cast<MemoryEffectOpInterface>(op);
  if (!known)
    return;
  SmallVector<MemoryEffects::EffectInstance> instances;
  known.getEffects(instances);
  for (const MemoryEffects::EffectInstance &instance : instances) {
    bool writes = isa<MemoryEffects::Write>(instance.getEffect());
    if (!writes && !isa<MemoryEffects::Read>(instance.getEffect()))
      continue;
    // Some ops do not say which operand they mean.
    Value named = instance.getValue();
    for (Value memref : named ? ValueRange(named) : op->getOperands())
      if (isa<BaseMemRefType>(memref.getType()))
        (writes ? effects.writes : effects.reads).insert(bufferOf(memref));
  }
}

Effects Effects::of(Operation *op) {
  Effects effects;
  op->walk([&](Operation *inner) { addOwn(inner, effects); });
  return effects;
}

Effects Effects::ownOf(Operation *op) {
  Effects effects;
  addOwn(op, effects);
  return effects;
}

bool Effects::conflictsWith(const Effects &other) const {
  auto written = [&](BufferId buffer) { return writes.contains(buffer); };
  auto read = [&](BufferId buffer) { return reads.contains(buffer); };
  return llvm::any_of(other.reads, written) ||
         llvm::any_of(other.writes, written) ||
         llvm::any_of(other.writes, read);
}

Effects &Effects::operator|=(const Effects &other) {
  reads.set_union(other.reads);
  writes.set_union(other.writes);
  return *this;
}

bool inWorkgroupMemory(Value memref) {
  Attribute space =
      cast<BaseMemRefType>(rootOf(memref).getType()).getMemorySpace();
  // Older programs spell the address space as CUDA numbers it.
  auto number = dyn_cast_if_present<IntegerAttr>(space);
  return number ? number.getValue() == 3
                : gpu::GPUDialect::isWorkgroupMemoryAddressSpace(space);
}

MemRefType inWorkgroupMemory(MemRefType type) {
  return MemRefType::Builder(type).setMemorySpace(gpu::AddressSpaceAttr::get(
      type.getContext(), gpu::AddressSpace::Workgroup));
}

} // namespace lanewise
