// A search for the place of a maximum or minimum depends on the order of its
// steps. As folds, which lanes and workgroups can share, it is
//
//     best' = max(best, v[j])
//     place' = min(place if best == best', j if v[j] == best')
//
// A running `maximumf` stays NaN once it is, and nothing beats it. So then a
// fold before these finds the first NaN, and they end there.

#include "Tile/Streams.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using vector::CombiningKind;

namespace lanewise {
namespace {

/// Under this length, one thread for each result does as well.
constexpr int64_t shortestSearch = 64;

struct Search {
  /// Which of the two carried values is the extreme.
  unsigned side;
  /// The comparison of an element with the extreme so far.
  Operation *beats;
  Value element, label;
  CombiningKind kind;
  bool keepsFirst;
  /// Null if the comparison itself selects the next extreme.
  Operation *combiner = nullptr;
};

/// An ordered comparison, as the fold that finds its winner.
struct Order {
  CombiningKind kind;
  bool isStrict;
};

/// Of `element > extreme` if `elementFirst`, else of `extreme > element`.
std::optional<Order> orderOf(Operation *comparison, bool elementFirst) {
  using enum CombiningKind;
  auto order = [&](bool isGreater, bool isStrict, CombiningKind maximum,
                   CombiningKind minimum) {
    return Order{isGreater == elementFirst ? maximum : minimum, isStrict};
  };
  if (auto floats = dyn_cast<arith::CmpFOp>(comparison)) {
    using enum arith::CmpFPredicate;
    arith::CmpFPredicate is = floats.getPredicate();
    if (!llvm::is_contained({OGT, OGE, OLT, OLE}, is))
      return std::nullopt;
    return order(is == OGT || is == OGE, is == OGT || is == OLT, MAXNUMF,
                 MINNUMF);
  }
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate is = cast<arith::CmpIOp>(comparison).getPredicate();
  if (is == eq || is == ne)
    return std::nullopt;
  bool isSigned = llvm::is_contained({sgt, sge, slt, sle}, is);
  return order(llvm::is_contained({sgt, sge, ugt, uge}, is),
               llvm::is_contained({sgt, slt, ugt, ult}, is),
               isSigned ? MAXSI : MAXUI, isSigned ? MINSI : MINUI);
}

std::optional<Search> match(scf::ForOp loop, unsigned side) {
  Value extreme = loop.getRegionIterArg(side);
  Value label = loop.getRegionIterArg(1 - side);
  auto choice =
      loop.getYieldedValues()[1 - side].getDefiningOp<arith::SelectOp>();
  Operation *next = loop.getYieldedValues()[side].getDefiningOp();
  Operation *beats = choice ? choice.getCondition().getDefiningOp() : nullptr;
  if (!next || !isa_and_nonnull<arith::CmpFOp, arith::CmpIOp>(beats) ||
      choice.getFalseValue() != label || !label.hasOneUse() ||
      !choice->hasOneUse() || !next->hasOneUse() || !extreme.hasNUses(2) ||
      !llvm::is_contained(beats->getOperands(), extreme))
    return std::nullopt;
  bool elementFirst = beats->getOperand(1) == extreme;
  std::optional<Order> order = orderOf(beats, elementFirst);
  if (!order)
    return std::nullopt;
  CombiningKind kind = order->kind;
  Search search{side,
                beats,
                beats->getOperand(!elementFirst),
                choice.getTrueValue(),
                kind,
                order->isStrict};
  if (isa<arith::SelectOp>(next))
    return beats->getResult(0).hasNUses(2) &&
                   llvm::equal(next->getOperands(),
                               ValueRange{choice.getCondition(), search.element,
                                          extreme})
               ? std::optional(search)
               : std::nullopt;
  CombiningKind keepingNan =
      kind == CombiningKind::MAXNUMF   ? CombiningKind::MAXIMUMF
      : kind == CombiningKind::MINNUMF ? CombiningKind::MINIMUMF
                                       : kind;
  search.combiner = next;
  return beats->hasOneUse() && linalg::getCombinerOpKind(next) == keepingNan &&
                 llvm::is_contained(next->getOperands(), extreme) &&
                 llvm::is_contained(next->getOperands(), search.element)
             ? std::optional(search)
             : std::nullopt;
}

class Rewriter {
public:
  Rewriter(scf::ForOp loop, const Search &search)
      : loop(loop), search(search), builder(loop.getLoc(), loop),
        first(loop.getInitArgs()[search.side]) {}

  void run() {
    using arith::CmpIPredicate;
    Value none = number(search.keepsFirst ? INT32_MAX : -1);
    ValueRange state = emitFolds(none).getResults();
    Value best = state[endsAtNan], place = state[endsAtNan + 1];

    IRMapping values;
    values.map(search.element, best);
    values.map(loop.getRegionIterArg(search.side), first);
    Value found = arith::AndIOp::create(
        builder, builder.clone(*search.beats, values)->getResult(0),
        arith::CmpIOp::create(builder, CmpIPredicate::ne, place, none));
    Value label = loop.getInitArgs()[1 - search.side];
    loop.getResult(1 - search.side)
        .replaceAllUsesWith(valueAt(place, search.label, found, label));
    loop.getResult(search.side)
        .replaceAllUsesWith(endsAtNan ? state.back()
                            : search.combiner
                                ? best
                                : valueAt(place, search.element, found, first));
  }

private:
  Value number(int64_t value) {
    return arith::ConstantIntOp::create(builder, value, 32);
  }

  Value equal(Value a, Value b) {
    if (isa<FloatType>(a.getType()))
      return arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, a, b);
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, a, b);
  }

  /// What `value` is in the step `counter`. It needs no carried value.
  Value recompute(Value value, Value counter) {
    IRMapping values;
    values.map(loop.getInductionVar(), counter);
    values.map(loop.getRegionIterArgs(), loop.getInitArgs());
    for (Operation &op : loop.getBody()->without_terminator())
      builder.clone(op, values);
    return values.lookupOrDefault(value);
  }

  /// Its state is the first NaN's place, the extreme before that, its place,
  /// and the running extreme. Unless `endsAtNan` it is only the middle two.
  scf::ForOp emitFolds(Value none) {
    using enum CombiningKind;
    Value noEnd = number(INT32_MAX);
    SmallVector<Value> starts = {first, none};
    if (endsAtNan)
      starts = {noEnd, first, none, first};
    scf::ForOp reduction = createReductionLoop(builder, builder.getLoc(),
                                               loop.getUpperBound(), starts);
    OpBuilder::InsertionGuard restore(builder);
    builder.setInsertionPointToStart(reduction.getBody());
    Value at = arith::IndexCastOp::create(builder, builder.getI32Type(),
                                          reduction.getInductionVar());
    Value element = recompute(search.element, reduction.getInductionVar());
    ValueRange old = reduction.getRegionIterArgs();
    Value oldBest = old[endsAtNan], oldPlace = old[endsAtNan + 1];

    SmallVector<Value> next;
    auto fold = [&](CombiningKind kind, Value partial, Value term) {
      return next.emplace_back(Fold::mark(
          combine(builder, builder.getLoc(), kind, partial, term), term));
    };
    auto select = [&](Value condition, Value a, Value b) -> Value {
      return arith::SelectOp::create(builder, condition, a, b);
    };
    Value end;
    if (endsAtNan)
      end = fold(MINSI, old[0], select(equal(element, element), noEnd, at));
    auto beforeEnd = [&](Value place, Value value, Value otherwise) {
      return end ? select(arith::CmpIOp::create(
                              builder, arith::CmpIPredicate::slt, place, end),
                          value, otherwise)
                 : value;
    };
    Value keptBest = beforeEnd(oldPlace, oldBest, first);
    Value best = fold(search.kind, keptBest, beforeEnd(at, element, first));
    auto placeIfBest = [&](Value value, Value place) {
      return beforeEnd(place, select(equal(value, best), place, none), none);
    };
    Value keptPlace = placeIfBest(oldBest, oldPlace);
    fold(search.keepsFirst ? MINSI : MAXSI, keptPlace,
         placeIfBest(element, at));
    if (endsAtNan)
      fold(*linalg::getCombinerOpKind(search.combiner), old.back(), element);
    scf::YieldOp::create(builder, next);
    return reduction;
  }

  Value valueAt(Value place, Value value, Value found, Value otherwise) {
    auto branch = scf::IfOp::create(builder, value.getType(), found, true);
    OpBuilder::InsertionGuard restore(builder);
    builder.setInsertionPointToStart(branch.thenBlock());
    Value counter =
        arith::IndexCastOp::create(builder, builder.getIndexType(), place);
    scf::YieldOp::create(builder, recompute(value, counter));
    builder.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(builder, otherwise);
    return branch.getResult(0);
  }

  scf::ForOp loop;
  Search search;
  ImplicitLocOpBuilder builder;
  Value first;
  bool endsAtNan = search.combiner && isa<FloatType>(first.getType());
};

} // namespace

void foldSearch(const Nest &nest) {
  if (nest.reductions.size() != 1 || !nest.checks.empty())
    return;
  const ReductionLoop &reduction = nest.reductions.front();
  int64_t length = nest.mostIterations(reduction.own);
  if (reduction.loops.size() != 1 || reduction.op().getNumResults() != 2 ||
      !reduction.folds.empty() || length < shortestSearch)
    return;
  std::optional<Search> search = match(reduction.op(), 0);
  if (!search)
    search = match(reduction.op(), 1);
  if (!search)
    return;
  Rewriter(reduction.op(), *search).run();
  tidy(nest.op);
}

} // namespace lanewise
