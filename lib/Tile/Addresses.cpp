#include "Tile/Addresses.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

bool isInside(const Nest &nest, Value value) {
  return nest.op->isAncestor(value.getParentBlock()->getParentOp());
}

/// `sum += term * factor`.
void addScaled(IndexBuilder &index, Address &sum, const Address &term,
               const Index &factor) {
  sum.offset += index.mul(term.offset, factor);
  for (auto [stride, more] : llvm::zip_equal(sum.strides, term.strides))
    stride += index.mul(more, factor);
  sum.isLinear &= term.isLinear;
}

} // namespace

Addresses::Addresses(IndexBuilder &index, const Nest &nest, bool assumeAligned)
    : index(index), nest(nest), assumeAligned(assumeAligned),
      sizes(nest.sizes) {
  for (memref::LoadOp load : nest.loads)
    add(load, load.getMemRef(), load.getIndices());
  for (memref::StoreOp store : nest.stores)
    add(store, store.getMemRef(), store.getIndices());
  findOtherUses();
}

Index Addresses::align(const Index &size, int64_t multiple) {
  if (size.isConstant() || index.facts(size).multiple >= multiple)
    return size;
  if (assumeAligned)
    return index.floorDiv(size, multiple) * multiple;
  aligned = index.both(aligned, index.equal(index.mod(size, multiple), 0));
  return size;
}

void Addresses::add(Operation *access, Value memref, ValueRange at) {
  Address address{.strides = Indices(nest.counters.size()),
                  .isLinear = !isa<scf::IfOp>(access->getParentOp()),
                  .view = resolveView(index, memref)};
  View &view = address.view;
  SmallVector<Address, 0> forms;
  for (Value each : at)
    forms.push_back(linearForm(each, /*depth=*/12));

  // Only an access that runs along its rows gains from their alignment.
  const auto *along = forms.empty() || !view.strides.back().is(1)
                          ? nullptr
                          : llvm::find(forms.back().strides, Index(1));
  if (along && along != forms.back().strides.end()) {
    int64_t multiple =
        std::max<int64_t>(16 / storageBytes(getElementTypeOrSelf(memref)), 2);
    Value &size = sizes[along - forms.back().strides.begin()];
    if (!llvm::all_of(
            view.strides,
            [&](const Index &stride) { return stride.isConstant(); }) &&
        !isInside(nest, size))
      size = index.emit(align(index.of(OpFoldResult(size)), multiple));
    for (Index &stride : view.strides)
      stride = align(stride, multiple);
    view.offset = align(view.offset, multiple);
  }

  address.offset = view.offset;
  for (auto [form, stride] : llvm::zip_equal(forms, view.strides))
    addScaled(index, address, form, stride);
  if (!address.isLinear)
    irregular |= nest.countersOf(at);
  all.insert({access, address});
}

Address Addresses::linearForm(Value value, unsigned depth) {
  Address form{.strides = Indices(nest.counters.size())};
  Operation *op = value.getDefiningOp();
  if (!isInside(nest, value)) {
    form.offset = index.of(OpFoldResult(value));
  } else if (const auto *counter = llvm::find(nest.counters, value);
             counter != nest.counters.end()) {
    form.strides[counter - nest.counters.begin()] = 1;
  } else if (depth > 0 && isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op)) {
    form = linearForm(op->getOperand(0), depth - 1);
    addScaled(index, form, linearForm(op->getOperand(1), depth - 1),
              isa<arith::AddIOp>(op) ? 1 : -1);
  } else if (depth > 0 && isa_and_nonnull<arith::MulIOp>(op) &&
             isInside(nest, op->getOperand(0)) !=
                 isInside(nest, op->getOperand(1))) {
    bool second = isInside(nest, op->getOperand(1));
    addScaled(index, form, linearForm(op->getOperand(second), depth - 1),
              index.of(OpFoldResult(op->getOperand(!second))));
  } else {
    form.isLinear = false;
  }
  return form;
}

void Addresses::findOtherUses() {
  nest.op->getRegion(0).walk([&](Operation *op) {
    if (isa<memref::LoadOp, arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
      return;
    for (Value operand : isa<memref::StoreOp>(op)
                             ? op->getOperands().take_front()
                             : op->getOperands())
      if (operand.getType().isIndex())
        irregular |= nest.countersOf(operand);
  });
}

bool Addresses::continues(const Address &address, unsigned outer,
                          unsigned inner) const {
  return !isInside(nest, sizes[inner]) &&
         address.strides[outer] ==
             index.mul(address.strides[inner],
                       index.of(OpFoldResult(sizes[inner])));
}

bool Addresses::canMerge(unsigned outer, unsigned inner) const {
  return !(irregular & (counterBit(outer) | counterBit(inner))) &&
         llvm::all_of(llvm::make_second_range(all), [&](const Address &each) {
           return continues(each, outer, inner);
         });
}

int64_t Addresses::distance(Operation *access, unsigned loop) const {
  const Address &address = of(access);
  const Index &stride = address.strides[loop];
  if (stride.isConstant() && !stride.is(0))
    return std::abs(stride.constant());
  if (!stride.is(0))
    return INT32_MAX;
  // A loop that is divided or looked up moves by the stride of its dimension.
  for (auto [at, step] : llvm::reverse(llvm::zip_equal(
           access->getOperands().take_back(address.view.strides.size()),
           address.view.strides)))
    if (nest.countersOf(at) & counterBit(loop))
      return step.isConstant() ? std::abs(step.constant()) : INT32_MAX;
  return INT64_MAX;
}

} // namespace lanewise
