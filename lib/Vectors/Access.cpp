#include "Vectors/Access.h"

#include "Analysis/View.h"
#include "Dialect/Dialect.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

Access alongLastDims(Value memory, ValueRange origin, VectorType type) {
  Access access{memory, origin, type};
  int first =
      static_cast<int>(origin.size()) - static_cast<int>(type.getRank());
  for (int dim = 0; dim < type.getRank(); ++dim)
    access.dims.push_back(std::max(first + dim, noDim));
  access.checked.assign(type.getRank(), false);
  return access;
}

template <typename Op>
Access ofTransfer(Op op) {
  Access access{op.getBase(), op.getIndices(), op.getVectorType()};
  for (unsigned dim = 0; dim < access.type.getRank(); ++dim) {
    access.dims.push_back(
        static_cast<int>(op.getPermutationMap().getDimPosition(dim)));
    access.checked.push_back(!op.isDimInBounds(dim));
  }
  access.mask = op.getMask();
  return access;
}

template <typename Op>
Access ofIndexed(Op op) {
  Access access{op.getBase(), op.getOffsets(), op.getVectorType()};
  access.dims.assign(access.type.getRank(), noDim);
  access.checked.assign(access.type.getRank(), false);
  access.offsets = op.getIndices();
  access.mask = op.getMask();
  return access;
}

/// Emits `body` under `active`; `otherwise` stands in for its result, if any.
Value guarded(IndexBuilder &index, Predicate active, Value otherwise,
              function_ref<Value()> body) {
  if (!active.value())
    return active.isTrue() ? body() : otherwise;
  OpBuilder &builder = index.builder;
  auto branch = scf::IfOp::create(
      builder, index.loc,
      otherwise ? TypeRange(otherwise.getType()) : TypeRange(), active.value(),
      /*withElseRegion=*/static_cast<bool>(otherwise));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  Value result = body();
  if (!otherwise)
    return {};
  scf::YieldOp::create(builder, index.loc, result);
  builder.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(builder, index.loc, otherwise);
  return branch.getResult(0);
}

} // namespace

std::optional<Access> Access::of(Operation *op) {
  // The verifier lets a transfer change the element type, but gives it no
  // meaning.
  if (auto transfer = dyn_cast<VectorTransferOpInterface>(op);
      transfer && transfer.getVectorType().getElementType() !=
                      transfer.getShapedType().getElementType())
    return std::nullopt;
  auto with = [](Access access, Value Access::*field, Value value) {
    access.*field = value;
    return access;
  };
  auto contiguous = [](auto op) {
    return alongLastDims(op.getBase(), op.getIndices(), op.getVectorType());
  };
  auto masked = [&](auto op) {
    return with(contiguous(op), &Access::mask, op.getMask());
  };
  return TypeSwitch<Operation *, std::optional<Access>>(op)
      .Case([&](vector::TransferReadOp op) {
        return with(ofTransfer(op), &Access::fill, op.getPadding());
      })
      .Case([&](vector::TransferWriteOp op) {
        return with(ofTransfer(op), &Access::stored, op.getValueToStore());
      })
      .Case([&](StageOp op) {
        Access access =
            alongLastDims(op.getBuffer(), {}, op.getValue().getType());
        std::iota(access.dims.begin(), access.dims.end(), 0);
        return with(access, &Access::stored, op.getValue());
      })
      .Case([&](vector::LoadOp op) { return contiguous(op); })
      .Case([&](vector::StoreOp op) {
        return with(contiguous(op), &Access::stored, op.getValueToStore());
      })
      .Case([&](vector::MaskedLoadOp op) {
        return with(masked(op), &Access::fill, op.getPassThru());
      })
      .Case([&](vector::MaskedStoreOp op) {
        return with(masked(op), &Access::stored, op.getValueToStore());
      })
      .Case([&](vector::GatherOp op) {
        return with(ofIndexed(op), &Access::fill, op.getPassThru());
      })
      .Case([&](vector::ScatterOp op) {
        return with(ofIndexed(op), &Access::stored, op.getValueToStore());
      })
      .Default(std::nullopt);
}

AddressMap::AddressMap(IndexBuilder &index, const Access &access)
    : index(index), access(access), origin(index.of(access.origin)) {
  origin.resize(cast<ShapedType>(access.memory.getType()).getRank());
  for (auto [dim, checked] : llvm::zip_equal(access.dims, access.checked))
    limits.push_back(checked ? sizeOf(index, access.memory, dim) : 0);
}

Cell AddressMap::at(ArrayRef<Index> coords, const Index &offset) const {
  Cell cell{origin};
  for (auto [i, dim] : llvm::enumerate(access.dims)) {
    if (dim == noDim)
      continue;
    cell.indices[dim] += coords[i];
    if (access.checked[i])
      cell.active =
          index.both(cell.active, index.inRange(cell.indices[dim], limits[i]));
  }
  if (!cell.indices.empty())
    cell.indices.back() += offset;
  return cell;
}

Value loadCell(IndexBuilder &index, Value memory, const Cell &cell,
               Value fill) {
  if (cell.active.isFalse())
    return fill;
  SmallVector<Value> at = index.emitAll(cell.indices);
  return guarded(index, cell.active, fill, [&]() -> Value {
    if (isa<TensorType>(memory.getType()))
      return tensor::ExtractOp::create(index.builder, index.loc, memory, at);
    return memref::LoadOp::create(index.builder, index.loc, memory, at);
  });
}

Value storeCell(IndexBuilder &index, Value memory, const Cell &cell,
                Value value) {
  if (cell.active.isFalse())
    return memory;
  SmallVector<Value> at = index.emitAll(cell.indices);
  if (isa<TensorType>(memory.getType()))
    return guarded(index, cell.active, memory, [&]() -> Value {
      return tensor::InsertOp::create(index.builder, index.loc, value, memory,
                                      at);
    });
  guarded(index, cell.active, {}, [&] {
    memref::StoreOp::create(index.builder, index.loc, value, memory, at);
    return Value();
  });
  return memory;
}

} // namespace lanewise
