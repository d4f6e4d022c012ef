#include "Vectors/Team.h"

#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Vectors/Generators.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;

namespace lanewise {

Index Site::digit(const Digit &digit) {
  // Taking lane and subgroup apart shows drivers what is the same in all lanes.
  if (digit.threadStride >= team.lanes) {
    Index subgroup = index.floorDiv(team.thread, team.lanes);
    return index.mod(index.floorDiv(subgroup, digit.threadStride / team.lanes),
                     digit.size);
  }
  return index.mod(index.floorDiv(team.thread, digit.threadStride), digit.size);
}

SmallVector<Indices> Site::coordinates(const Layout &layout) {
  Indices first;
  for (const Layout::Dim &dim : layout.dims()) {
    Index coord;
    for (const Digit &each : dim.digits)
      coord = coord * each.size + (each.inRegister() ? 0 : digit(each));
    first.push_back(coord);
  }
  SmallVector<Indices> all(layout.numRegisters(), first);
  for (auto [reg, coords] : llvm::enumerate(all))
    for (auto [coord, offset] : llvm::zip_equal(
             coords, layout.registerOffset(static_cast<int64_t>(reg))))
      coord += offset;
  return all;
}

Predicate Site::isInside(const Layout &layout, ArrayRef<Index> coords) {
  Predicate inside;
  for (auto [coord, dim] : llvm::zip_equal(coords, layout.dims()))
    inside = index.both(inside, index.less(coord, dim.size));
  return inside;
}

Predicate Site::isFirstCopy(int64_t threadMask) {
  int64_t unused = (team.threads - 1) & ~threadMask;
  Index copy;
  for (int64_t stride = 1; stride <= unused; stride *= 2) {
    if (!(unused & stride))
      continue;
    int64_t size = int64_t{1} << llvm::countr_one<uint64_t>(unused / stride);
    copy += digit({size, stride});
    stride *= size;
  }
  return index.equal(copy, 0);
}

Value Site::exchangeArea(ArrayRef<int64_t> shape, Type element) {
  auto type = MemRefType::get(shape, element);
  if (team.threads == 1)
    return allocatePrivate(builder, loc, type);
  type = MemRefType::Builder(type).setMemorySpace(
      cast<MemRefType>(scratch.getType()).getMemorySpace());
  return memref::ViewOp::create(builder, loc, type, scratch,
                                index.emit(Index(0)), ValueRange());
}

int64_t Site::scratchBytes() const {
  return team.threads == 1 ? INT32_MAX
                           : cast<MemRefType>(scratch.getType()).getDimSize(0);
}

void Site::barrier() {
  if (team.threads == 1)
    return;
  Operation *op = gpu::BarrierOp::create(builder, loc);
  if (inWorkgroupMemory(scratch))
    op->setAttr(workgroupOnlyAttr, builder.getUnitAttr());
}

void Site::reclaimScratch() {
  if (std::exchange(scratchIsInUse, true))
    barrier();
}

Value Site::zero(Type type) {
  return arith::ConstantOp::create(builder, loc, builder.getZeroAttr(type));
}

} // namespace lanewise
