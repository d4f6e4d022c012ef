#include "Reference/Bounds.h"

#include "Reference/Harness.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise::reference {

void Bounds::check(Speller &b, Operation *access, int64_t dim, Value enabled,
                   Value index, Value size) {
  Value outside = b.select(b.less(index, size), b.truth(false), enabled);
  b.when(outside, {}, [&] {
    func::CallOp::create(b, outOfRangeName, TypeRange(),
                         ValueRange{b.number(std::ssize(sites)), index, size});
    return Value();
  });
  sites.push_back({access->getLoc(), access->getName(), dim});
}

void Bounds::report(size_t site, int64_t index, int64_t size) const {
  const auto &[loc, name, dim] = sites[site];
  InFlightDiagnostic error = emitError(loc)
                             << "'" << name << "' is out of range: it reaches ";
  if (dim == allDims)
    error << "element " << index << " of an array of " << size;
  else
    error << "index " << index << " of dimension " << dim << ", whose size is "
          << size;
}

void Bounds::guardElement(Operation *access, Value shaped, ValueRange indices) {
  Speller b(access);
  for (auto [dim, index, size] : llvm::enumerate(indices, b.sizesOf(shaped)))
    check(b, access, dim, b.truth(true), index, size);
}

/// A slice with elements must have its first and its last in range.
void Bounds::guardSlice(Operation *op, Value whole) {
  Speller b(isa<tensor::ParallelInsertSliceOp>(op) ? op->getParentOp() : op);
  auto slice = cast<OffsetSizeAndStrideOpInterface>(op);
  auto values = [&](ArrayRef<OpFoldResult> mixed) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), mixed);
  };
  SmallVector<Value> counts = values(slice.getMixedSizes());
  Value hasElements = b.truth(true);
  for (Value count : counts)
    hasElements = b.both(hasElements, b.less(b.number(0), count));
  for (auto [dim, first, count, stride, size] :
       llvm::enumerate(values(slice.getMixedOffsets()), counts,
                       values(slice.getMixedStrides()), b.sizesOf(whole))) {
    Value last = b.add(first, b.mul(b.add(count, b.number(-1)), stride));
    for (Value index : {first, last})
      check(b, op, dim, hasElements, index, size);
  }
}

void Bounds::guard(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : ops)
    llvm::TypeSwitch<Operation *>(op)
        .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp,
              memref::GenericAtomicRMWOp>([&](auto access) {
          guardElement(op, access.getMemref(), access.getIndices());
        })
        .Case([&](tensor::ExtractOp access) {
          guardElement(op, access.getTensor(), access.getIndices());
        })
        .Case([&](tensor::InsertOp access) {
          guardElement(op, access.getDest(), access.getIndices());
        })
        .Case<affine::AffineLoadOp, affine::AffineStoreOp,
              affine::AffineVectorLoadOp, affine::AffineVectorStoreOp>(
            [&](auto access) {
              Speller b(op);
              AffineMap map = access.getAffineMap();
              SmallVector<Value> indices;
              for (unsigned i = 0; i < map.getNumResults(); ++i)
                indices.push_back(affine::AffineApplyOp::create(
                    b, map.getSubMap(i), ValueRange(access.getMapOperands())));
              guardElement(op, access.getMemref(), indices);
            })
        .Case<memref::SubViewOp, tensor::ExtractSliceOp>(
            [&](auto slice) { guardSlice(op, slice.getSource()); })
        .Case<tensor::InsertSliceOp, tensor::ParallelInsertSliceOp>(
            [&](auto slice) { guardSlice(op, slice.getDest()); })
        .Default([&](Operation *) { guardVectorAccess(op, *this); });
}

} // namespace lanewise::reference
