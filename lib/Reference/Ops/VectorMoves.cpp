// The vector ops that only move elements, and those that make masks.

#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::vector;

namespace lanewise::reference {
namespace {

Sizes numbersIn(ArrayAttr list) {
  Sizes numbers;
  for (auto number : list.getAsRange<IntegerAttr>())
    numbers.push_back(number.getInt());
  return numbers;
}

void run(Frame &frame, BroadcastOp op) {
  frame.set(
      op,
      frame.view(op.getSource()).broadcast(frame.shapeOf(op.getType())).copy());
}

void run(Frame &frame, ShapeCastOp op) {
  frame.set(op,
            frame.view(op.getSource()).reshaped(frame.shapeOf(op.getType())));
}

void run(Frame &frame, TransposeOp op) {
  frame.set(op,
            frame.view(op.getVector()).permuted(op.getPermutation()).copy());
}

/// Nothing for a position that is poison or out of range, which gives poison.
template <typename Op>
std::optional<View> partOf(Frame &frame, Op op, const View &whole) {
  for (Value index : op.getDynamicPosition())
    if (!frame.scalar(index).defined)
      return std::nullopt;
  Sizes at = frame.integers(op.getStaticPosition(), op.getDynamicPosition());
  for (auto [index, size] : llvm::zip(at, whole.sizes))
    if (index < 0 || index >= size)
      return std::nullopt;
  return whole.at(at);
}

void run(Frame &frame, ExtractOp op) {
  View result = frame.allocate(op.getType());
  if (auto part = partOf(frame, op, frame.view(op.getSource())))
    copyElements(part->reshaped(result.sizes), result);
  frame.set(op, std::move(result));
}

void run(Frame &frame, InsertOp op) {
  View whole = frame.take(op.getDest());
  std::optional<View> part = partOf(frame, op, whole);
  if (part)
    copyElements(frame.view(op.getValueToStore()).reshaped(part->sizes), *part);
  frame.set(op, part ? std::move(whole) : frame.allocate(op.getType()));
}

void run(Frame &frame, ExtractStridedSliceOp op) {
  frame.set(op,
            frame.view(op.getSource())
                .slice(numbersIn(op.getOffsets()), frame.shapeOf(op.getType()))
                .copy());
}

void run(Frame &frame, InsertStridedSliceOp op) {
  View whole = frame.take(op.getDest()),
       part = frame.view(op.getValueToStore());
  Sizes sizes(whole.rank() - part.rank(), 1);
  sizes.append(part.sizes);
  copyElements(part.reshaped(sizes),
               whole.slice(numbersIn(op.getOffsets()), sizes));
  frame.set(op, std::move(whole));
}

/// The position of a scalable part scales too.
View scalablePart(Frame &frame, const View &whole, VectorType part,
                  int64_t position) {
  position *= part.isScalable() ? frame.call->options.vscale : 1;
  return whole.slice(position, frame.shapeOf(part));
}

void run(Frame &frame, ScalableExtractOp op) {
  frame.set(op, scalablePart(frame, frame.view(op.getSource()), op.getType(),
                             op.getPos())
                    .copy());
}

void run(Frame &frame, ScalableInsertOp op) {
  View whole = frame.take(op.getDest());
  copyElements(
      frame.view(op.getValueToStore()),
      scalablePart(frame, whole, op.getSourceVectorType(), op.getPos()));
  frame.set(op, std::move(whole));
}

void run(Frame &frame, ShuffleOp op) {
  auto rowsOf = [&](Value vector) {
    View view = frame.view(vector);
    return view.rank() == 0 ? view.reshaped(1) : view;
  };
  View first = rowsOf(op.getV1()), second = rowsOf(op.getV2()),
       result = frame.allocate(op.getType());
  for (auto [i, row] : llvm::enumerate(op.getMask()))
    if (row >= 0)
      copyElements(row < first.sizes[0] ? first.at(row)
                                        : second.at(row - first.sizes[0]),
                   result.at(static_cast<int64_t>(i)));
  frame.set(op, std::move(result));
}

/// Every other element, from the first or the second on.
View alternate(const View &whole, int64_t first) {
  return whole.reshaped(whole.count()).slice(first, whole.count() / 2, 2);
}

void run(Frame &frame, InterleaveOp op) {
  View result = frame.allocate(op.getType());
  for (int64_t i : {0, 1})
    copyElements(frame.view(op->getOperand(i)).reshaped(result.count() / 2),
                 alternate(result, i));
  frame.set(op, std::move(result));
}

void run(Frame &frame, DeinterleaveOp op) {
  for (OpResult result : op->getResults())
    frame.set(result,
              alternate(frame.view(op.getSource()), result.getResultNumber())
                  .copy()
                  .reshaped(frame.shapeOf(result.getType())));
}

/// The first element has the lowest bits.
void run(Frame &frame, BitCastOp op) {
  View from = frame.view(op.getSource()), to = frame.allocate(op.getType());
  Format source(op.getSourceVectorType()), target(op.getType());
  for (int64_t i = 0, count = to.count(); i < count; ++i) {
    uint64_t bits = 0;
    bool isDefined = true;
    for (unsigned done = 0; done < target.bits();) {
      int64_t position = (i * target.bits()) + done;
      Scalar part = from.get(position / source.bits());
      bits |= source.encode(part) >> (position % source.bits()) << done;
      isDefined &= part.defined;
      done += source.bits() - (position % source.bits());
    }
    if (isDefined)
      to.set(i, target.decode(target.asUnsigned(bits)));
  }
  frame.set(op, std::move(to));
}

void run(Frame &frame, ToElementsOp op) {
  View source = frame.view(op.getSource());
  for (OpResult result : op->getResults())
    frame.scalar(result) = source.get(result.getResultNumber());
}

void fromElements(Frame &frame, Operation *op) {
  View result = frame.allocate(op->getResult(0).getType());
  for (auto [i, element] : llvm::enumerate(op->getOperands()))
    frame.store(frame.slotOf(element), result, i);
  frame.set(op->getResult(0), std::move(result));
}

void run(Frame &frame, StepOp op) {
  View result = frame.allocate(op.getType());
  for (int64_t i = 0, count = result.count(); i < count; ++i)
    result.set(i, Scalar::ofInteger(i));
  frame.set(op, std::move(result));
}

void run(Frame &frame, VectorScaleOp op) {
  frame.scalar(op) = Scalar::ofInteger(frame.call->options.vscale);
}

/// A mask of rank 0 has one end, as if it had one element.
void makeMask(Frame &frame, Value result, Coords ends) {
  View mask = frame.allocate(result.getType());
  View flat = mask.rank() == 0 ? mask.reshaped(1) : mask;
  frame.forEach(flat.sizes, [&](Coords at) {
    flat.set(flat.address(at),
             Scalar::ofTruth(llvm::all_of_zip(at, ends, std::less())));
  });
  frame.set(result, std::move(mask));
}

void run(Frame &frame, CreateMaskOp op) {
  for (Value end : op.getOperands())
    if (!frame.scalar(end).defined)
      return frame.set(op, frame.allocate(op.getType()));
  makeMask(frame, op, frame.integers(op.getOperands()));
}

void run(Frame &frame, ConstantMaskOp op) {
  Sizes ends(op.getMaskDimSizes());
  for (auto [end, scales] :
       llvm::zip(ends, op.getVectorType().getScalableDims()))
    end *= scales ? frame.call->options.vscale : 1;
  makeMask(frame, op, ends);
}

} // namespace

void addVectorMoveOps(OpTable &table) {
  table.addSteps<BroadcastOp, ShapeCastOp, TransposeOp, ExtractOp, InsertOp,
                 ExtractStridedSliceOp, InsertStridedSliceOp, ScalableExtractOp,
                 ScalableInsertOp, ShuffleOp, InterleaveOp, DeinterleaveOp,
                 BitCastOp, ToElementsOp, StepOp, VectorScaleOp, CreateMaskOp,
                 ConstantMaskOp>([](Frame &frame, auto op) { run(frame, op); });
  table.addSteps<FromElementsOp, tensor::FromElementsOp>(fromElements);
  table.addIgnored<PrintOp>();
}

} // namespace lanewise::reference
