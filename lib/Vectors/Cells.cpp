#include "Vectors/Cells.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// A vector of odd-sized elements is packed, unlike the memory that it is in.
bool allowsVectors(Value memory) {
  auto type = dyn_cast<MemRefType>(memory.getType());
  if (!type || type.getRank() == 0 || !type.isLastDimUnitStride())
    return false;
  return type.getElementType().isIndex() ||
         llvm::is_contained({8U, 16U, 32U, 64U}, type.getElementTypeBitWidth());
}

bool follows(const Cell &first, const Cell &cell, int64_t distance) {
  return !cell.active.isFalse() &&
         cell.indices.back() == first.indices.back() + distance &&
         ArrayRef(cell.indices).drop_back() ==
             ArrayRef(first.indices).drop_back();
}

/// Calls `visit` with the start and length of each run of neighbours.
void forEachRun(Value memory, ArrayRef<Cell> cells,
                function_ref<void(size_t, size_t)> visit) {
  size_t widest = allowsVectors(memory) ? nativeWidth : 1;
  for (size_t start = 0, length = 1; start < cells.size(); start += length) {
    length = 1;
    while (length < widest && start + length < cells.size() &&
           !cells[start].active.isFalse() &&
           follows(cells[start], cells[start + length],
                   static_cast<int64_t>(length)))
      ++length;
    visit(start, length);
  }
}

/// Null if every cell is active.
Value maskOf(Site &site, ArrayRef<Cell> run) {
  if (llvm::all_of(run, [](const Cell &cell) { return cell.active.isTrue(); }))
    return {};
  Registers bits;
  for (const Cell &cell : run)
    bits.push_back({site.index.emit(cell.active)});
  return site.packer.pack(bits);
}

} // namespace

Registers loadCells(Site &site, Value memory, ArrayRef<Cell> cells,
                    ArrayRef<Element> fill) {
  Registers result;
  forEachRun(memory, cells, [&](size_t start, size_t length) {
    const Cell &first = cells[start];
    if (first.active.isFalse()) {
      result.push_back(fill[start]);
      return;
    }
    Value mask = maskOf(site, cells.slice(start, length));
    Value otherwise =
        mask ? site.packer.pack(fill.slice(start, length)) : Value();
    if (length == 1) {
      result.push_back({loadCell(site.index, memory, first, otherwise)});
      return;
    }
    auto type = VectorType::get(static_cast<int64_t>(length),
                                getElementTypeOrSelf(memory));
    SmallVector<Value> at = site.index.emitAll(first.indices);
    unpack(
        mask ? Value(vector::MaskedLoadOp::create(site.builder, site.loc, type,
                                                  memory, at, mask, otherwise))
             : vector::LoadOp::create(site.builder, site.loc, type, memory, at),
        result);
  });
  return result;
}

Value storeCells(Site &site, Value memory, ArrayRef<Cell> cells,
                 ArrayRef<Element> values) {
  forEachRun(memory, cells, [&](size_t start, size_t length) {
    const Cell &first = cells[start];
    if (first.active.isFalse())
      return;
    Value value = site.packer.pack(values.slice(start, length));
    if (length == 1) {
      memory = storeCell(site.index, memory, first, value);
      return;
    }
    SmallVector<Value> at = site.index.emitAll(first.indices);
    if (Value mask = maskOf(site, cells.slice(start, length)))
      vector::MaskedStoreOp::create(site.builder, site.loc, memory, at, mask,
                                    value);
    else
      vector::StoreOp::create(site.builder, site.loc, value, memory, at);
  });
  return memory;
}

} // namespace lanewise
