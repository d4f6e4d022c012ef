// The `tensor` dialect. Tensors share storage until one of them is written.

#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

View allocate(Frame &frame, ShapedType type, ValueRange dynamicSizes) {
  return frame.allocate(type, frame.integers(type.getShape(), dynamicSizes));
}

/// Gives an element of `array` what `body` yields for its coordinates.
void generate(Frame &frame, const Body &body, const View &array, Coords at) {
  for (auto [slot, index] : llvm::zip_equal(body.arguments, at))
    frame.scalar(slot) = Scalar::ofInteger(index);
  frame.run(body.code);
  if (!frame.halted)
    frame.store(body.results.front(), array, array.address(at));
}

void run(Frame &frame, tensor::GenerateOp op, const Body &body) {
  View array = allocate(frame, op.getType(), op.getDynamicExtents());
  frame.forEach(array.sizes,
                [&](Coords at) { generate(frame, body, array, at); });
  frame.set(op, std::move(array));
}

/// A negative amount crops.
void run(Frame &frame, tensor::PadOp op, const Body &body) {
  View source = frame.view(op.getSource());
  Sizes low = frame.integers(op.getStaticLow(), op.getLow()),
        sizes = frame.integers(op.getStaticHigh(), op.getHigh());
  for (auto [size, before, inner] : llvm::zip_equal(sizes, low, source.sizes))
    size += before + inner;
  View padded = frame.allocate(op.getType(), sizes);
  Sizes from(sizes.size());
  frame.forEach(padded.sizes, [&](Coords at) {
    for (size_t dim = 0; dim < at.size(); ++dim) {
      from[dim] = at[dim] - low[dim];
      if (from[dim] < 0 || from[dim] >= source.sizes[dim])
        return generate(frame, body, padded, at);
    }
    copyElement(source, source.address(from), padded, padded.address(at));
  });
  frame.set(op, std::move(padded));
}

void run(Frame &frame, tensor::EmptyOp op) {
  frame.set(op, allocate(frame, op.getType(), op.getDynamicSizes()));
}

void run(Frame &frame, tensor::SplatOp op) {
  View array = allocate(frame, op.getType(), op.getDynamicSizes());
  frame.fill(array, op.getInput());
  frame.set(op, std::move(array));
}

void run(Frame &frame, tensor::InsertOp op) {
  View array = frame.take(op.getDest());
  frame.store(frame.slotOf(op.getScalar()), array,
              frame.locate(array, frame.integers(op.getIndices())));
  frame.set(op, std::move(array));
}

/// A copy, so that the whole can still be written in place.
void run(Frame &frame, tensor::ExtractSliceOp op) {
  View whole = frame.view(op.getSource());
  View part = sliceOf(frame, whole, op, op.getType());
  if (!part.namesBuffer)
    part = part.copy();
  if (whole.home)
    part.home =
        std::make_shared<View>(sliceOf(frame, *whole.home, op, op.getType()));
  frame.set(op, std::move(part));
}

void run(Frame &frame, tensor::InsertSliceOp op) {
  View whole = frame.take(op.getDest());
  copyChecked(frame, frame.view(op.getSource()),
              sliceOf(frame, whole, op, op.getSourceType()));
  frame.set(op, std::move(whole));
}

void reshape(Frame &frame, Operation *op, Coords sizes) {
  View view = frame.view(op->getOperand(0));
  if (!frame.checkSize(view.count(), llvm::product_of(sizes)))
    return;
  if (view.home)
    view.home = view.home->isRowMajor()
                    ? std::make_shared<View>(view.home->reshaped(sizes))
                    : nullptr;
  frame.set(op->getResult(0),
            (view.isRowMajor() ? view : view.copy()).reshaped(sizes));
}

Sizes collapsed(Coords sizes, ArrayRef<ReassociationIndices> groups) {
  Sizes joined;
  for (const ReassociationIndices &group : groups)
    joined.push_back(
        llvm::product_of(sizes.slice(group.front(), group.size())));
  return joined;
}

void run(Frame &frame, tensor::CollapseShapeOp op) {
  reshape(
      frame, op,
      collapsed(frame.view(op.getSrc()).sizes, op.getReassociationIndices()));
}

void run(Frame &frame, tensor::ExpandShapeOp op) {
  Sizes sizes = frame.integers(op.getStaticOutputShape(), op.getOutputShape());
  if (frame.checkSizes(frame.view(op.getSrc()).sizes,
                       collapsed(sizes, op.getReassociationIndices())))
    reshape(frame, op, sizes);
}

void run(Frame &frame, tensor::ReshapeOp op) {
  reshape(frame, op, frame.integers(frame.view(op.getShape())));
}

void run(Frame &frame, tensor::ConcatOp op) {
  uint64_t dim = op.getDim();
  Sizes sizes = frame.view(op.getInputs().front()).sizes,
        start(sizes.size(), 0);
  for (Value input : op.getInputs().drop_front())
    sizes[dim] += frame.view(input).sizes[dim];
  View whole = frame.allocate(op.getType(), sizes);
  for (Value input : op.getInputs()) {
    View part = frame.view(input);
    sizes[dim] = part.sizes[dim];
    copyChecked(frame, part, whole.slice(start, sizes));
    start[dim] += sizes[dim];
  }
  frame.set(op, std::move(whole));
}

/// A gather or a scatter, between an array and a batch of its slices.
struct Slices {
  View array, indices;
  Coords indexedDims;

  Coords batch() const { return Coords(indices.sizes).drop_back(); }
  Sizes sliceSizes() const {
    Sizes sizes = array.sizes;
    for (int64_t dim : indexedDims)
      sizes[dim] = 1;
    return sizes;
  }
  /// Those of the whole batch, whose type may drop the indexed dimensions.
  Sizes sizesFor(ShapedType type) const {
    Sizes sizes(batch());
    bool drops = type.getRank() != std::ssize(sizes) + std::ssize(array.sizes);
    for (auto [dim, size] : llvm::enumerate(sliceSizes()))
      if (!drops || !llvm::is_contained(indexedDims, dim))
        sizes.push_back(size);
    return sizes;
  }
  /// Visits each slice, in the array and in the batch, which must be dense.
  void forEach(Frame &frame, const View &all,
               function_ref<void(const View &, const View &)> visit) const {
    Sizes sizes = sliceSizes(), start(sizes.size(), 0);
    View spread = all.reshaped(
        llvm::to_vector(llvm::concat<const int64_t>(batch(), sizes)));
    frame.forEach(batch(), [&](Coords at) {
      for (auto [dim, index] :
           llvm::zip(indexedDims, frame.integers(indices.at(at))))
        frame.checkIndex(dim, start[dim] = index, array.sizes[dim]);
      if (!frame.halted)
        visit(array.slice(start, sizes), spread.at(at));
    });
  }
};

void run(Frame &frame, tensor::GatherOp op) {
  Slices slices{frame.view(op.getSource()), frame.view(op.getIndices()),
                op.getGatherDims()};
  View all = frame.allocate(op.getType(), slices.sizesFor(op.getType()));
  slices.forEach(frame, all, copyElements);
  frame.set(op, std::move(all));
}

void run(Frame &frame, tensor::ScatterOp op) {
  Slices slices{frame.take(op.getDest()), frame.view(op.getIndices()),
                op.getScatterDims()};
  View all = frame.view(op.getSource()).copy();
  frame.checkSizes(all.sizes, slices.sizesFor(op.getSourceType()));
  slices.forEach(frame, all, [](const View &to, const View &from) {
    copyElements(from, to);
  });
  frame.set(op, std::move(slices.array));
}

} // namespace

void addTensorOps(OpTable &table) {
  table.addTranslated<tensor::GenerateOp, tensor::PadOp>([](Translator &t,
                                                            auto op) {
    t.emit(op, [op, body = t.translateBody(op->getRegion(0))](Frame &frame) {
      run(frame, op, body);
    });
  });
  table.addSteps<tensor::EmptyOp, tensor::SplatOp, tensor::InsertOp,
                 tensor::ExtractSliceOp, tensor::InsertSliceOp,
                 tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                 tensor::ReshapeOp, tensor::ConcatOp, tensor::GatherOp,
                 tensor::ScatterOp>(
      [](Frame &frame, auto op) { run(frame, op); });
  table.addForwarding<tensor::CastOp>();
}

} // namespace lanewise::reference
