// A search for the place of a maximum or minimum depends on the order of its
// steps. As plain folds, which lanes can share, it is
//
//     best = max v[j]        place = min (j where v[j] == best)
//
// A running `maximumf` stays NaN once it is, and nothing beats it. So then a
// fold before these finds the first NaN, and they end there.

#include "Tile/Nest.h"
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

/// How an ordered comparison that is true for a winning element combines.
std::optional<CombiningKind> kindOf(StringRef predicate, bool elementFirst) {
  if (predicate.size() != 3 || !StringRef("gl").contains(predicate[1]))
    return std::nullopt;
  bool isMaximum = (predicate[1] == 'g') == elementFirst;
  if (predicate[0] == 'o')
    return isMaximum ? CombiningKind::MAXNUMF : CombiningKind::MINNUMF;
  if (predicate[0] == 's')
    return isMaximum ? CombiningKind::MAXSI : CombiningKind::MINSI;
  return isMaximum ? CombiningKind::MAXUI : CombiningKind::MINUI;
}

std::optional<Search> match(scf::ForOp loop, unsigned side) {
  Value extreme = loop.getRegionIterArg(side);
  Value label = loop.getRegionIterArg(1 - side);
  auto choice =
      loop.getYieldedValues()[1 - side].getDefiningOp<arith::SelectOp>();
  Operation *next = loop.getYieldedValues()[side].getDefiningOp();
  Operation *beats = choice ? choice.getCondition().getDefiningOp() : nullptr;
  StringRef predicate;
  if (auto floats = dyn_cast_or_null<arith::CmpFOp>(beats))
    predicate = stringifyEnum(floats.getPredicate());
  else if (auto integers = dyn_cast_or_null<arith::CmpIOp>(beats))
    predicate = stringifyEnum(integers.getPredicate());
  if (!next || predicate.empty() || choice.getFalseValue() != label ||
      !label.hasOneUse() || !choice->hasOneUse() || !next->hasOneUse() ||
      !extreme.hasNUses(2) ||
      !llvm::is_contained(beats->getOperands(), extreme) ||
      (isa<arith::CmpFOp>(beats) && predicate[0] != 'o'))
    return std::nullopt;
  bool elementFirst = beats->getOperand(1) == extreme;
  std::optional<CombiningKind> kind = kindOf(predicate, elementFirst);
  if (!kind)
    return std::nullopt;
  Search search{side,
                beats,
                beats->getOperand(!elementFirst),
                choice.getTrueValue(),
                *kind,
                predicate[2] == 't'};
  if (isa<arith::SelectOp>(next))
    return beats->getResult(0).hasNUses(2) &&
                   llvm::equal(next->getOperands(),
                               ValueRange{choice.getCondition(), search.element,
                                          extreme})
               ? std::optional(search)
               : std::nullopt;
  CombiningKind keepingNan =
      *kind == CombiningKind::MAXNUMF   ? CombiningKind::MAXIMUMF
      : *kind == CombiningKind::MINNUMF ? CombiningKind::MINIMUMF
                                        : *kind;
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
    bool isFloat = isa<FloatType>(first.getType());
    Value none = number(search.keepsFirst ? INT32_MAX : -1),
          end = number(INT32_MAX);
    if (isFloat && search.combiner)
      end = fold(CombiningKind::MINSI, end, [&](Value at, Value element) {
        return arith::SelectOp::create(builder, equal(element, element), end,
                                       at);
      });
    auto where = [&](Value at, Value term, Value otherwise) -> Value {
      if (!isFloat || !search.combiner)
        return term;
      return arith::SelectOp::create(
          builder, arith::CmpIOp::create(builder, CmpIPredicate::slt, at, end),
          term, otherwise);
    };
    Value best = fold(search.kind, first, [&](Value at, Value element) {
      return where(at, element, first);
    });
    Value place =
        fold(search.keepsFirst ? CombiningKind::MINSI : CombiningKind::MAXSI,
             none, [&](Value at, Value element) {
               return where(at,
                            arith::SelectOp::create(
                                builder, equal(element, best), at, none),
                            none);
             });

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
        .replaceAllUsesWith(
            search.combiner
                ? fold(*linalg::getCombinerOpKind(search.combiner), first,
                       [](Value, Value element) { return element; })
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

  Value fold(CombiningKind kind, Value start,
             function_ref<Value(Value, Value)> termOf) {
    auto sum = scf::ForOp::create(builder, loop.getLowerBound(),
                                  loop.getUpperBound(), loop.getStep(), start);
    sum->setAttr(sumAttr, builder.getUnitAttr());
    OpBuilder::InsertionGuard restore(builder);
    builder.setInsertionPointToStart(sum.getBody());
    Value at = arith::IndexCastOp::create(builder, builder.getI32Type(),
                                          sum.getInductionVar());
    Value term = termOf(at, recompute(search.element, sum.getInductionVar()));
    Value next =
        combine(builder, builder.getLoc(), kind, sum.getRegionIterArg(0), term);
    Fold::mark(next.getDefiningOp(), term);
    scf::YieldOp::create(builder, next);
    return sum.getResult(0);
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
};

} // namespace

void splitSearch(const Nest &nest) {
  if (nest.sums.size() != 1)
    return;
  const Sum &sum = nest.sums.front();
  if (sum.loops.size() != 1 || sum.op().getNumResults() != 2 ||
      !sum.folds.empty() || nest.mostIterations(sum.own) < shortestSearch)
    return;
  for (unsigned side : {0, 1})
    if (std::optional<Search> search = match(sum.op(), side)) {
      Rewriter(sum.op(), *search).run();
      return tidy(nest.op);
    }
}

} // namespace lanewise
