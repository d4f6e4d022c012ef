// Reductions, contractions, outer products and scans.

#include "Reference/Formula.h"
#include "Reference/Ops/Ops.h"

using namespace mlir;
using namespace mlir::vector;

namespace lanewise::reference {
namespace {

/// How `view` moves with each of the loops that `map` takes.
Sizes stridesAlong(AffineMap map, const View &view) {
  Sizes strides(map.getNumDims(), 0);
  for (auto [index, stride] : llvm::zip_equal(map.getResults(), view.strides))
    strides[cast<AffineDimExpr>(index).getPosition()] += stride;
  return strides;
}

/// Combines terms into totals, for the loop indices that a mask around the op
/// enables. The walk's first two addresses are the total's and the mask's.
class Accumulation {
public:
  Accumulation(Frame &frame, Coords loops, View totals, Coords strides)
      : at(loops), frame(frame), totals(std::move(totals)) {
    at.follow(0, strides);
    at.follow(0, stridesOf(loops));
    if (auto around = dyn_cast<MaskOp>(frame.op->getParentOp()))
      mask = frame.view(around.getMask());
  }

  /// The format of the sums, or of whatever else `kind` makes.
  Format formatFor(CombiningKind kind) const {
    Format format = frame.formatOf(frame.op->getResult(0).getType());
    return kind == CombiningKind::ADD ? format.forSums() : format;
  }

  /// Without `hasStart`, the first term takes the total's place.
  template <typename Term>
  void run(CombiningKind kind, bool hasStart, Term term) {
    Formula combine = Formula::combining(kind, formatFor(kind));
    std::vector<bool> started(totals.count(), hasStart);
    for (; at && frame.goesOn(); ++at) {
      Scalar enabled =
          mask.storage ? mask.get(at.address(1)) : Scalar::ofTruth(true);
      if (enabled.defined && !enabled.bits)
        continue;
      int64_t total = at.address(0);
      Scalar next = enabled.defined ? term() : undefined;
      totals.set(total,
                 started[total] ? combine(totals.get(total), next) : next);
      started[total] = true;
    }
    Value result = frame.op->getResult(0);
    roundAll(totals, frame.formatOf(result.getType()));
    frame.set(result, std::move(totals));
  }

  Walk at;

private:
  Frame &frame;
  View totals, mask;
};

void reduce(Frame &frame, CombiningKind kind, Value source, Value start,
            ArrayRef<bool> isReduced) {
  View terms = frame.view(source);
  View totals = start ? frame.view(start).copy() : View::allocate({});
  if (!start)
    totals.set(0, Formula::combining(kind, Format(source.getType())).identity);
  Sizes strides;
  const int64_t *kept = totals.strides.begin();
  for (bool reduced : isReduced)
    strides.push_back(reduced ? 0 : *kept++);
  Accumulation sum(frame, terms.sizes, totals, strides);
  sum.at.follow(terms);
  sum.run(kind, start != nullptr, [&] { return terms.get(sum.at.address(2)); });
}

void run(Frame &frame, ReductionOp op) {
  reduce(frame, op.getKind(), op.getVector(), op.getAcc(),
         SmallVector<bool>(op.getSourceVectorType().getRank(), true));
}

void run(Frame &frame, MultiDimReductionOp op) {
  reduce(frame, op.getKind(), op.getSource(), op.getAcc(),
         op.getReductionMask());
}

/// The operands are two factors and, if there is one, a start.
void contract(Frame &frame, CombiningKind kind, ArrayRef<AffineMap> maps) {
  Operation *op = frame.op;
  bool hasStart = op->getNumOperands() > 2;
  std::array factors = {frame.view(op->getOperand(0)),
                        frame.view(op->getOperand(1))};
  View totals = hasStart ? frame.view(op->getOperand(2)).copy()
                         : frame.allocate(op->getResult(0).getType());
  Sizes loops(maps[0].getNumDims());
  for (auto [map, factor] : llvm::zip(maps, factors))
    for (auto [index, size] : llvm::zip_equal(map.getResults(), factor.sizes))
      loops[cast<AffineDimExpr>(index).getPosition()] = size;

  Accumulation sum(frame, loops, totals, stridesAlong(maps[2], totals));
  for (auto [map, factor] : llvm::zip(maps, factors))
    sum.at.follow(0, stridesAlong(map, factor));
  // Narrower factors are widened first, which changes no `Scalar`.
  Formula multiply =
      Formula::combining(CombiningKind::MUL, sum.formatFor(kind));
  sum.run(kind, hasStart, [&] {
    return multiply(factors[0].get(sum.at.address(2)),
                    factors[1].get(sum.at.address(3)));
  });
}

void run(Frame &frame, ContractionOp op) {
  bool isFloat = Format(op.getType()).isFloat();
  if (Format(op.getLhsType()).isFloat() != isFloat ||
      Format(op.getRhsType()).isFloat() != isFloat)
    return frame.giveUp("mixes integers and floats");
  contract(frame, op.getKind(), op.getIndexingMapsArray());
}

/// A scalar on the right scales a vector.
void run(Frame &frame, OuterProductOp op) {
  unsigned rank = op.getResultVectorType().getRank();
  AffineMap all = AffineMap::getMultiDimIdentityMap(rank, op.getContext());
  contract(frame, op.getKind(),
           {all.getSliceMap(0, 1), all.getSliceMap(1, rank - 1), all});
}

/// Only an exclusive scan uses the initial value. The second result is the last
/// slice of the first.
void run(Frame &frame, ScanOp op) {
  View source = frame.view(op.getSource()),
       running = frame.view(op.getInitialValue()).copy(),
       result = frame.allocate(op.getDestType());
  Formula combine =
      Formula::combining(op.getKind(), frame.formatOf(op.getDestType()));
  uint64_t dim = op.getReductionDim();
  Sizes strides = running.strides;
  strides.insert(strides.begin() + dim, 0);
  int64_t lag = op.getInclusive() ? 0 : source.strides[dim];
  Walk at(source.sizes);
  at.follow(source);
  for (at.follow(0, strides); at; ++at) {
    Scalar total = running.get(at.address(1));
    if (at.coords()[dim] > 0)
      total = combine(total, source.get(at.address(0) - lag));
    else if (op.getInclusive())
      total = source.get(at.address(0));
    running.set(at.address(1), total);
    result.set(at.address(0), total);
  }
  frame.set(op.getDest(), std::move(result));
  frame.set(op.getAccumulatedValue(), std::move(running));
}

} // namespace

void addVectorArithmeticOps(OpTable &table) {
  table.addSteps<ReductionOp, MultiDimReductionOp, ContractionOp,
                 OuterProductOp, ScanOp>(
      [](Frame &frame, auto op) { run(frame, op); });
}

} // namespace lanewise::reference
