// Prepares the `linalg`, `tensor` and `memref` ops that stock MLIR cannot lower
// or gets wrong.

#include "Reference/Prepare.h"
#include "Reference/Speller.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

using Coords = Speller::Coords;

/// Calls `visit` with each position in the packed array, the position in the
/// plain one that it stands for, and whether that exists.
template <typename Op>
Value forEachPacked(Speller &b, Op op, Value packed, Value plain,
                    function_ref<Value(Coords, Coords, Value, Value)> visit) {
  SmallVector<Value> sizes = b.sizesOf(packed);
  SmallVector<Value> plainSizes = b.sizesOf(plain);
  size_t rank = plainSizes.size();
  return b.fold(sizes, op.getDest(), [&](Coords at, Value carried) {
    SmallVector<Value> source(at.take_front(rank));
    for (auto [outer, dim] : llvm::enumerate(op.getOuterDimsPerm()))
      source[dim] = at[outer];
    Value exists = b.truth(true);
    for (auto [tile, dim] : llvm::enumerate(op.getInnerDimsPos())) {
      source[dim] =
          b.add(b.mul(source[dim], sizes[rank + tile]), at[rank + tile]);
      exists = b.both(exists, b.less(source[dim], plainSizes[dim]));
    }
    return visit(at, source, exists, carried);
  });
}

void spell(Speller &b, linalg::PackOp op) {
  Value padding = op.getPaddingValue();
  if (!padding)
    padding = ub::PoisonOp::create(b, op.getSourceType().getElementType());
  auto visit = [&](Coords packed, Coords plain, Value exists, Value result) {
    Value element =
        b.when(exists, padding, [&] { return b.load(op.getSource(), plain); });
    return b.store(element, result, packed);
  };
  b.replace(op, forEachPacked(b, op, op.getDest(), op.getSource(), visit));
}

void spell(Speller &b, linalg::UnPackOp op) {
  auto visit = [&](Coords packed, Coords plain, Value exists, Value result) {
    return b.when(exists, result, [&] {
      return b.store(b.load(op.getSource(), packed), result, plain);
    });
  };
  b.replace(op, forEachPacked(b, op, op.getSource(), op.getDest(), visit));
}

/// Stock MLIR may drop another dimension than the result type says. Keep them
/// all, and then pick the sizes and strides of those that stay.
void spell(Speller &b, memref::SubViewOp op) {
  MemRefType type = op.getType();
  if (type.getRank() == op.getSourceType().getRank())
    return;
  auto whole = memref::ExtractStridedMetadataOp::create(
      b, memref::SubViewOp::create(b, op.getSource(), op.getMixedOffsets(),
                                   op.getMixedSizes(), op.getMixedStrides()));
  auto [declaredStrides, declaredOffset] = type.getStridesAndOffset();
  auto pick = [&](int64_t declared, Value actual) -> OpFoldResult {
    if (ShapedType::isDynamic(declared))
      return actual;
    return b.getIndexAttr(declared);
  };
  SmallVector<OpFoldResult> sizes, strides;
  for (auto [dim, size] : llvm::enumerate(op.getStaticSizes())) {
    size_t next = sizes.size();
    if (next == type.getShape().size() || size != type.getDimSize(next))
      continue;
    sizes.push_back(pick(size, whole.getSizes()[dim]));
    strides.push_back(pick(declaredStrides[next], whole.getStrides()[dim]));
  }
  b.replace(op, {memref::ReinterpretCastOp::create(
                    b, type, whole.getBaseBuffer(),
                    pick(declaredOffset, whole.getOffset()), sizes, strides)});
}

/// Calls `visit` with each position in a slice of the type `part`, and the one
/// in the whole array that it stands for.
Value forEachSliced(Speller &b, OffsetSizeAndStrideOpInterface op,
                    ShapedType part, Value carried,
                    function_ref<Value(Coords, Coords, Value)> visit) {
  auto values = [&](ArrayRef<OpFoldResult> mixed) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), mixed);
  };
  return b.fold(
      values(op.getMixedSizes()), carried, [&](Coords at, Value into) {
        SmallVector<Value> inPart, inWhole;
        for (auto [i, size, offset, stride] : llvm::zip_equal(
                 at, op.getStaticSizes(), values(op.getMixedOffsets()),
                 values(op.getMixedStrides()))) {
          inWhole.push_back(b.add(offset, b.mul(i, stride)));
          if (std::ssize(inPart) < part.getRank() &&
              size == part.getDimSize(inPart.size()))
            inPart.push_back(i);
        }
        return visit(inPart, inWhole, into);
      });
}

/// A slice that drops dimensions would become such a subview.
void spell(Speller &b, tensor::ExtractSliceOp op) {
  if (op.getType().getRank() == op.getSourceType().getRank())
    return;
  Value room = tensor::EmptyOp::create(b, op.getType(), op.getSizes());
  b.replace(op, forEachSliced(b, op, op.getType(), room,
                              [&](Coords part, Coords whole, Value into) {
                                return b.store(b.load(op.getSource(), whole),
                                               into, part);
                              }));
}

void spell(Speller &b, tensor::InsertSliceOp op) {
  if (op.getType().getRank() == op.getSourceType().getRank())
    return;
  b.replace(op, forEachSliced(b, op, op.getSourceType(), op.getDest(),
                              [&](Coords part, Coords whole, Value into) {
                                return b.store(b.load(op.getSource(), part),
                                               into, whole);
                              }));
}

/// One thread needs no atomics, of which LLVM has only some.
void spell(Speller &b, memref::AtomicRMWOp op) {
  Value old = b.load(op.getMemref(), op.getIndices());
  Value next = op.getValue();
  if (op.getKind() != arith::AtomicRMWKind::assign)
    next = arith::getReductionOp(op.getKind(), b, op.getLoc(), old, next);
  b.store(next, op.getMemref(), op.getIndices());
  b.replace(op, old);
}

/// Moves the ops of `op`'s block in front of it, and gives what that yields.
SmallVector<Value> hoistBody(Operation *op) {
  Block &body = op->getRegion(0).front();
  while (&body.front() != body.getTerminator())
    body.front().moveBefore(op);
  return body.getTerminator()->getOperands();
}

void spell(Speller &b, memref::GenericAtomicRMWOp op) {
  Value old = b.load(op.getMemref(), op.getIndices());
  op.getCurrentValue().replaceAllUsesWith(old);
  b.store(hoistBody(op).front(), op.getMemref(), op.getIndices());
  b.replace(op, old);
}

/// Stock MLIR cannot lower a loop inside one.
void spell(Speller &b, memref::AllocaScopeOp op) {
  b.replace(op, hoistBody(op));
}

/// In a loop, it would overflow the stack.
void spell(Speller &, memref::AllocaOp op) {
  auto function = op->getParentOfType<func::FuncOp>();
  if (function && op->getNumOperands() == 0)
    op->moveBefore(&function.front(), function.front().begin());
}

void spell(Speller &b, linalg::SoftmaxOp op) {
  SmallVector<Value> rows = b.sizesOf(op.getInput());
  Value length = rows[op.getDimension()];
  rows[op.getDimension()] = arith::MinUIOp::create(b, length, b.number(1));
  Type type = op.getInputOperandType().getElementType();
  Value result = op->getNumResults() == 1 ? op.getOutput() : Value();
  result = b.fold(rows, result, [&](Coords start, Value tensor) {
    auto place = [&](Coords along) {
      SmallVector<Value> at(start);
      at[op.getDimension()] = along.front();
      return at;
    };
    Value first = b.load(op.getInput(), start);
    Value top = b.fold(length, first, [&](Coords i, Value most) -> Value {
      return arith::MaxNumFOp::create(b, most, b.load(op.getInput(), place(i)));
    });
    auto weight = [&](Coords i) -> Value {
      return math::ExpOp::create(
          b, arith::SubFOp::create(b, b.load(op.getInput(), place(i)), top));
    };
    Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
    Value total = b.fold(length, zero, [&](Coords i, Value sum) -> Value {
      return arith::AddFOp::create(b, sum, weight(i));
    });
    return b.fold(length, tensor, [&](Coords i, Value into) {
      return b.store(arith::DivFOp::create(b, weight(i), total),
                     into ? into : op.getOutput(), place(i));
    });
  });
  b.replace(op, result);
}

void spell(Speller &b, tensor::ConcatOp op) {
  if (auto results = op.decomposeOperation(b); succeeded(results))
    b.replace(op, std::move(results).value_or(SmallVector<Value>()));
}

} // namespace

void spellArrayOps(ModuleOp module) {
  module.walk([](Operation *op) {
    Speller b(op);
    llvm::TypeSwitch<Operation *>(op)
        .Case<linalg::PackOp, linalg::UnPackOp, linalg::SoftmaxOp,
              tensor::ConcatOp, tensor::ExtractSliceOp, tensor::InsertSliceOp,
              memref::SubViewOp, memref::AtomicRMWOp,
              memref::GenericAtomicRMWOp, memref::AllocaScopeOp,
              memref::AllocaOp>([&](auto typed) { spell(b, typed); });
  });
}

} // namespace lanewise::reference
