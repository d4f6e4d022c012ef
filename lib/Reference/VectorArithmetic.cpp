// Prepares the ops on vector values that stock MLIR cannot lower or gets wrong.

#include "Reference/Prepare.h"
#include "Reference/Speller.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

using Coords = Speller::Coords;
using Kind = vector::CombiningKind;

/// At each point of `space` that a mask leaves on, the product of the factors
/// is combined into the result.
struct Accumulation {
  SmallVector<int64_t> space;
  SmallVector<Value> factors;
  /// One for each factor, and then the result's.
  SmallVector<AffineMap> maps;
  /// Without it, each result starts as the first product that reaches it.
  Value initial;
  Kind kind;
};

Accumulation describe(vector::ContractionOp op) {
  Accumulation sum{.factors = {op.getLhs(), op.getRhs()},
                   .maps = op.getIndexingMapsArray(),
                   .initial = op.getAcc(),
                   .kind = op.getKind()};
  sum.space.resize(op.getIteratorTypes().size());
  for (auto [factor, map] : llvm::zip(sum.factors, sum.maps))
    for (auto [dim, size] : llvm::enumerate(shapeOf(factor.getType())))
      sum.space[map.getDimPosition(dim)] = size;
  return sum;
}

Accumulation describeReduction(Value source, ArrayRef<int64_t> dims,
                               Value initial, Kind kind) {
  ArrayRef<int64_t> shape = shapeOf(source.getType());
  auto all =
      AffineMap::getMultiDimIdentityMap(shape.size(), source.getContext());
  return {llvm::to_vector(shape),
          {source},
          {all, all.dropResults(dims.take_front(shape.size()))},
          initial,
          kind};
}

Accumulation describe(vector::MultiDimReductionOp op) {
  SmallVector<int64_t> dims(op.getReductionDims());
  llvm::sort(dims);
  return describeReduction(op.getSource(), dims, op.getAcc(), op.getKind());
}

Accumulation describe(vector::ReductionOp op) {
  return describeReduction(op.getVector(), {0}, op.getAcc(), op.getKind());
}

Accumulation describe(vector::OuterProductOp op) {
  ArrayRef<int64_t> shape = op.getResultVectorType().getShape();
  auto all = AffineMap::getMultiDimIdentityMap(shape.size(), op.getContext());
  return {llvm::to_vector(shape),
          {op.getLhs(), op.getRhs()},
          {all.getMajorSubMap(1), all.dropResult(0), all},
          op.getAcc(),
          op.getKind()};
}

void spellAccumulation(Operation *op, const Accumulation &sum) {
  auto wrapper = dyn_cast<vector::MaskOp>(op->getParentOp());
  Operation *outer = wrapper ? wrapper : op;
  Speller b(outer);
  Type type = op->getResult(0).getType();
  Type scalar = getElementTypeOrSelf(type);
  auto factors = llvm::map_to_vector(sum.factors, [&](Value factor) {
    return b.spill(b.convert(factor, scalar));
  });
  Elements mask = wrapper ? b.spill(wrapper.getMask()) : Elements();
  Elements result =
      b.spill(sum.initial ? sum.initial
                          : arith::ConstantOp::create(b, b.getZeroAttr(type)));
  Elements started;
  if (!sum.initial)
    started = b.spill(arith::ConstantOp::create(
        b, b.getZeroAttr(VectorType::get(shapeOf(type), b.getI8Type()))));

  b.forEach(b.numbers(sum.space), [&](Coords point) {
    b.when(wrapper ? b.get(mask, point) : b.truth(true), {}, [&] {
      Value term = b.get(factors.front(), project(sum.maps.front(), point));
      if (factors.size() == 2)
        term = vector::makeArithReduction(
            b, b.getLoc(), Kind::MUL, term,
            b.get(factors.back(), project(sum.maps[1], point)));
      SmallVector<Value> at = project(sum.maps.back(), point);
      Value next = vector::makeArithReduction(b, b.getLoc(), sum.kind, term,
                                              b.get(result, at));
      if (!sum.initial) {
        next =
            b.select(b.convert(b.get(started, at), b.getI1Type()), next, term);
        b.set(started, at, b.truth(true));
      }
      b.set(result, at, next);
      return Value();
    });
  });
  b.replace(outer, b.reload(result));
}

void spell(Speller &b, vector::ScanOp op) {
  Elements source = b.spill(op.getSource());
  Elements running = b.spill(op.getInitialValue());
  Elements result = b.scratch(op.getDestType());
  size_t dim = op.getReductionDim();
  Value last = b.number(op.getDestType().getDimSize(dim) - 1);
  b.forEach(b.numbers(op.getDestType().getShape()), [&](Coords at) {
    SmallVector<Value> row(at);
    row.erase(row.begin() + dim);
    Value before = b.get(running, row);
    Value element = b.get(source, at);
    Value after = vector::makeArithReduction(b, b.getLoc(), op.getKind(),
                                             element, before);
    // Only an exclusive scan uses the initial value. The second result is the
    // first one's last slice.
    if (op.getInclusive())
      after = b.select(b.equal(at[dim], b.number(0)), element, after);
    else
      after = b.select(b.equal(at[dim], last), before, after);
    b.set(result, at, op.getInclusive() ? after : before);
    b.set(running, row, after);
  });
  b.replace(op, {b.reload(result), b.reload(running)});
}

/// A position out of range gives poison, so any element will do.
template <typename Op>
SmallVector<Value> positionIn(Speller &b, Op op, Type whole, Coords inner) {
  SmallVector<Value> at;
  for (auto [index, size] : llvm::zip(op.getMixedPosition(), shapeOf(whole)))
    at.push_back(b.rem(getValueOrCreateConstantIndexOp(b, b.getLoc(), index),
                       b.number(size)));
  llvm::append_range(at, inner);
  return at;
}

void spell(Speller &b, vector::ExtractOp op) {
  if (!op.hasDynamicPosition() || op.getSourceVectorType().getRank() == 1)
    return;
  Elements source = b.spill(op.getSource());
  b.replace(op, b.define(op.getType(), [&](Coords at) {
    return b.get(source, positionIn(b, op, source.type, at));
  }));
}

/// Stock MLIR merges an insert into the `transfer_read` that feeds it, even if
/// that is its destination. A region in between stops it.
void hideOperands(Speller &b, vector::InsertOp op) {
  for (OpOperand &operand : op->getOpOperands().take_front(2)) {
    auto region = scf::ExecuteRegionOp::create(b, operand.get().getType());
    OpBuilder::InsertionGuard restore(b);
    b.createBlock(&region.getRegion());
    scf::YieldOp::create(b, operand.get());
    operand.set(region.getResult(0));
  }
}

void spell(Speller &b, vector::InsertOp op) {
  if (op.getDestVectorType().getRank() <= 1)
    return;
  if (!op.hasDynamicPosition())
    return hideOperands(b, op);
  Elements part = b.spill(op.getValueToStore());
  Elements whole = b.spill(op.getDest());
  b.forEach(b.numbers(shapeOf(part.type)), [&](Coords at) {
    b.set(whole, positionIn(b, op, whole.type, at), b.get(part, at));
  });
  b.replace(op, b.reload(whole));
}

void spell(Speller &, vector::ShuffleOp op) {
  op.setMask(llvm::map_to_vector(
      op.getMask(), [](int64_t pick) { return std::max<int64_t>(pick, 0); }));
}

/// Stock MLIR crashes on a 0-d one.
void spell(Speller &b, vector::TransposeOp op) {
  if (op.getPermutation().empty())
    b.replace(op, {op.getVector()});
}

void spell(Speller &b, vector::PrintOp op) { b.replace(op, {}); }

} // namespace

void spellVectorArithmetic(ModuleOp module) {
  for (Operation *op :
       collect<vector::ContractionOp, vector::MultiDimReductionOp,
               vector::ReductionOp, vector::OuterProductOp>(module))
    // Stock MLIR drops the accumulator of a reduction over no dimension.
    if (isa<vector::ContractionOp>(op) ||
        op->getResultTypes()[0] == op->getOperandTypes()[0] ||
        isa<vector::MaskOp>(op->getParentOp()))
      llvm::TypeSwitch<Operation *>(op)
          .Case<vector::ContractionOp, vector::MultiDimReductionOp,
                vector::ReductionOp, vector::OuterProductOp>(
              [&](auto typed) { spellAccumulation(op, describe(typed)); });
  module.walk([](Operation *op) {
    Speller b(op);
    llvm::TypeSwitch<Operation *>(op)
        .Case<vector::ScanOp, vector::ExtractOp, vector::InsertOp,
              vector::ShuffleOp, vector::TransposeOp, vector::PrintOp>(
            [&](auto typed) { spell(b, typed); });
  });
}

} // namespace lanewise::reference
