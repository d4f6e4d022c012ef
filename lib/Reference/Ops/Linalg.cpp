// Structured ops, named or not, through their maps and bodies; and softmax.

#include "Reference/Formula.h"
#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

bool isArray(Value value) {
  return isa<TensorType, BaseMemRefType>(value.getType());
}

bool isLinear(AffineMap map) {
  bool divides = false;
  for (AffineExpr index : map.getResults())
    index.walk([&](AffineExpr part) {
      divides |= part.getKind() == AffineExprKind::Mod ||
                 part.getKind() == AffineExprKind::FloorDiv ||
                 part.getKind() == AffineExprKind::CeilDiv;
    });
  return !divides;
}

/// The op that adds a term to an output, if the body does nothing else with it.
Operation *sumInto(BlockArgument total, Value yielded) {
  Operation *add = yielded.getDefiningOp();
  if (!add || !yielded.hasOneUse() || !total.hasOneUse() ||
      *total.user_begin() != add)
    return nullptr;
  bool adds = isa<arith::AddFOp>(add) ||
              (isa<math::FmaOp>(add) && add->getOperand(2) == total);
  return adds ? add : nullptr;
}

class StructuredOp {
public:
  StructuredOp(Translator &t, linalg::LinalgOp op);
  void operator()(Frame &frame) const;

private:
  struct Operand {
    Value value;
    AffineMap map;
    bool isLinear = true;
    /// Its argument of the body, if that is used.
    std::optional<Slot> argument;
    /// For an output, what the body yields.
    std::optional<Slot> result;
    bool isWideSum = false;
  };

  Sizes loopSizes(Frame &frame, ArrayRef<View> views) const;
  static void follow(Frame &frame, Walk &walk, Coords sizes,
                     const Operand &operand, const View &view);
  void iterate(Frame &frame, Coords sizes, ArrayRef<View> views) const;

  /// Only the arrays.
  SmallVector<Operand> operands;
  /// Empty unless the body asks for one.
  Slots counters;
  size_t loops;
  Code body;
};

StructuredOp::StructuredOp(Translator &t, linalg::LinalgOp op)
    : loops(op.getNumLoops()) {
  Block &block = op->getRegion(0).front();
  Operation *yield = block.getTerminator();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Slots scalars, scalarArguments;
  for (auto [i, value] : llvm::enumerate(op->getOperands())) {
    BlockArgument argument;
    if (i < block.getNumArguments() && !block.getArgument(i).use_empty())
      argument = block.getArgument(i);
    if (!isArray(value)) {
      if (argument) {
        scalars.push_back(t.slotOf(value));
        scalarArguments.push_back(t.slotOf(argument));
      }
      continue;
    }
    Operand operand{value, maps[i], isLinear(maps[i])};
    if (argument)
      operand.argument = t.slotOf(argument);
    if (int64_t output = i - op.getNumDpsInputs(); output >= 0) {
      operand.result = t.slotOf(yield->getOperand(output));
      Operation *sum =
          argument ? sumInto(argument, yield->getOperand(output)) : nullptr;
      operand.isWideSum = sum && op.getNumReductionLoops() > 0;
      if (operand.isWideSum)
        t.wideSums.insert(sum);
    }
    operands.push_back(operand);
  }
  block.walk([&](linalg::IndexOp) {
    while (counters.size() < loops)
      counters.push_back(t.newSlot());
  });
  t.counters[op] = counters;
  body = t.translateApart([&] {
    t.emitMoves(scalars, scalarArguments);
    t.inlineBlock(block);
  });
}

/// Each loop is as long as every dimension that it alone indexes.
Sizes StructuredOp::loopSizes(Frame &frame, ArrayRef<View> views) const {
  Sizes sizes(loops, ShapedType::kDynamic);
  for (auto [operand, view] : llvm::zip_equal(operands, views)) {
    frame.checkInsideStorage(view);
    for (auto [index, size] : llvm::zip(operand.map.getResults(), view.sizes))
      if (auto loop = dyn_cast<AffineDimExpr>(index)) {
        frame.checkSizes(sizes[loop.getPosition()], size);
        sizes[loop.getPosition()] = size;
      }
  }
  if (llvm::is_contained(sizes, ShapedType::kDynamic))
    frame.giveUp("has a loop whose length no operand gives");
  return sizes;
}

/// A linear map moves the address by fixed strides, and is extreme at corners.
void StructuredOp::follow(Frame &frame, Walk &walk, Coords sizes,
                          const Operand &operand, const View &view) {
  Sizes strides(sizes.size(), 0), at(sizes.size(), 0);
  if (!operand.isLinear)
    return walk.follow(0, strides);
  Sizes first = evaluate(frame, operand.map, at), least = first, most = first;
  for (size_t loop = 0; loop < sizes.size(); ++loop) {
    at[loop] = 1;
    for (auto [dim, index] :
         llvm::enumerate(evaluate(frame, operand.map, at))) {
      int64_t step = index - first[dim];
      strides[loop] += step * view.strides[dim];
      (step < 0 ? least : most)[dim] += step * (sizes[loop] - 1);
    }
    at[loop] = 0;
  }
  frame.locate(view, least);
  frame.locate(view, most);
  walk.follow(view.address(first), strides);
}

void StructuredOp::iterate(Frame &frame, Coords sizes,
                           ArrayRef<View> views) const {
  Walk at(sizes);
  if (!at)
    return;
  for (auto [operand, view] : llvm::zip_equal(operands, views))
    follow(frame, at, sizes, operand, view);
  Sizes addresses(views.size());
  for (; at && frame.goesOn(); ++at) {
    for (size_t loop = 0; loop < counters.size(); ++loop)
      frame.scalar(counters[loop]) = Scalar::ofInteger(at.coords()[loop]);
    for (size_t i = 0; i < views.size(); ++i) {
      const Operand &operand = operands[i];
      addresses[i] = operand.isLinear
                         ? at.address(i)
                         : frame.locate(views[i], evaluate(frame, operand.map,
                                                           at.coords()));
      if (operand.argument)
        frame.load(views[i], addresses[i], *operand.argument);
    }
    frame.run(body);
    for (size_t i = 0; i < views.size() && !frame.halted; ++i)
      if (operands[i].result)
        frame.store(*operands[i].result, views[i], addresses[i]);
  }
}

void StructuredOp::operator()(Frame &frame) const {
  SmallVector<View, 4> views;
  for (const Operand &operand : operands)
    views.push_back(operand.result ? frame.take(operand.value)
                                   : frame.view(operand.value));
  Sizes sizes = loopSizes(frame, views);
  if (frame.halted)
    return;
  iterate(frame, sizes, views);
  auto result = frame.op->result_begin();
  for (auto [operand, view] : llvm::zip_equal(operands, views)) {
    if (operand.isWideSum)
      roundAll(view, frame.formatOf(operand.value.getType()));
    if (operand.result && isa<TensorType>(operand.value.getType()))
      frame.set(*result++, std::move(view));
  }
}

void translateIndex(Translator &t, linalg::IndexOp op) {
  t.emitMoves(t.counters[op->getParentOfType<linalg::LinalgOp>()][op.getDim()],
              t.slotOf(op));
}

void runSoftmax(Frame &frame, linalg::SoftmaxOp op) {
  View in = frame.view(op.getInput()), out = frame.take(op.getOutput());
  if (!frame.checkSizes(in.sizes, out.sizes))
    return;
  Format format = frame.formatOf(op.getInput().getType());
  auto formula = [&](StringRef name) {
    return Formula::named(name, format, format);
  };
  Formula larger = formula("arith.maximumf"), minus = formula("arith.subf"),
          exp = formula("math.exp"), over = formula("arith.divf"),
          plus = Formula::named("arith.addf", format, format.forSums());
  uint64_t dim = op.getDimension();
  Sizes rows = in.sizes;
  std::vector<Scalar> row(std::exchange(rows[dim], 1));
  frame.forEach(rows, [&](Coords at) {
    Scalar most = Scalar::ofReal(-INFINITY), sum = Scalar::ofReal(0);
    for (auto [i, x] : llvm::enumerate(row))
      most = larger(most, x = in.get(in.address(at) + (i * in.strides[dim])));
    for (Scalar &x : row)
      sum = plus(sum, x = exp(minus(x, most)));
    sum = format.round(sum);
    for (auto [i, x] : llvm::enumerate(row))
      out.set(out.address(at) + (i * out.strides[dim]), over(x, sum));
  });
  if (op->getNumResults() == 1)
    frame.set(op->getResult(0), std::move(out));
}

} // namespace

void addLinalgOps(OpTable &table) {
  table.add(OpTable::anyStructuredOp, [](Translator &t, Operation *op) {
    t.emit(op, StructuredOp(t, cast<linalg::LinalgOp>(op)));
  });
  table.addTranslated<linalg::IndexOp>(translateIndex);
  table.addSteps<linalg::SoftmaxOp>(runSoftmax);
}

} // namespace lanewise::reference
