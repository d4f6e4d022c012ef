#include "Tile/Streams.h"

#include "Analysis/Evaluate.h"
#include "Schedule/Policy.h"
#include "Tile/Fusion/Factors.h"
#include "Tile/Fusion/Maximum.h"
#include "Tile/Fusion/Online.h"
#include "Vectors/Reduction.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using arith::CmpFPredicate;
using vector::CombiningKind;

namespace lanewise {
namespace {

/// A loop with the steps of several passes, which takes their place or goes.
class Merged {
public:
  explicit Merged(ArrayRef<const ReductionLoop *> passes)
      : loop(mergeReductions(passes)), builder(loop.getLoc(), loop),
        step(innermostLoop(loop).getBody()), unplaced(loop) {
    for (Value next : step->getTerminator()->getOperands())
      folds.push_back(*Fold::of(next.getDefiningOp()));
  }

  Value before(size_t number) const { return step->getArgument(number + 1); }
  Value after(size_t number) const { return folds[number].op->getResult(0); }

  void refold(size_t number, Value partial, Value term) {
    folds[number].op->setOperands({partial, term});
    Fold::mark(after(number), term);
  }

  /// False if the loop needs what only the first pass gives.
  bool moveBefore(const ReductionLoop &first) {
    return hoistReduction(loop, first.op()) && unplaced.release();
  }

  scf::ForOp loop;
  ImplicitLocOpBuilder builder;
  SmallVector<Fold, 3> folds;

private:
  Block *step;
  OwningOpRef<scf::ForOp> unplaced;
};

void replace(const ReductionLoop &pass, Value result) {
  pass.op().getResult(0).replaceAllUsesWith(result);
  pass.op().erase();
}

/// Whether `value` is `total` times a scale, and so not finite unless that is.
bool scales(const Nest &nest, Value value, Value total) {
  Operation *op = value.getDefiningOp();
  return value == total || (isa_and_nonnull<arith::DivFOp, arith::MulFOp>(op) &&
                            !nest.countersOf(op->getOperand(1)) &&
                            scales(nest, op->getOperand(0), total));
}

/// `sum x` and `sum (x - centre)^2`, by the update of Chan, Golub and LeVeque.
/// The squares are kept relative to the mean so far.
bool streamVariance(const Nest &nest, const ReductionLoop &sum,
                    const ReductionLoop &squares) {
  auto startsAtZero = [](const ReductionLoop &pass) {
    return pass.folds[0].kind == CombiningKind::ADD &&
           matchPattern(pass.op().getInitArgs()[0], m_AnyZeroFloat());
  };
  if (!startsAtZero(sum) || !startsAtZero(squares))
    return false;
  enum : uint8_t { Count, Total, Squares };
  Merged all({&sum, &sum, &squares});
  Value x = all.folds[Total].term;
  auto square = all.folds[Squares].term.getDefiningOp<arith::MulFOp>();
  auto deviation = square && square.getLhs() == square.getRhs()
                       ? square.getLhs().getDefiningOp<arith::SubFOp>()
                       : nullptr;
  if (!deviation || deviation.getLhs() != x ||
      !scales(nest, deviation.getRhs(), sum.op().getResult(0)))
    return false;

  ImplicitLocOpBuilder &builder = all.builder;
  Value centre = deviation.getRhs(),
        one = floatConstant(builder, x.getType(), 1);
  auto meanOf = [&](Value total, Value count) -> Value {
    return arith::DivFOp::create(builder, total,
                                 arith::MaxNumFOp::create(builder, count, one));
  };
  // The count comes first, so that none leaves no trace of a large mean.
  auto moved = [&](Value kept, Value count, Value from, Value to) -> Value {
    Value shift = arith::SubFOp::create(builder, from, to);
    return arith::AddFOp::create(
        builder, kept,
        arith::MulFOp::create(
            builder, arith::MulFOp::create(builder, count, shift), shift));
  };
  all.refold(Count, all.before(Count), one);
  builder.setInsertionPoint(deviation);
  Value mean = meanOf(all.after(Total), all.after(Count));
  deviation.getRhsMutable().assign(mean);
  Value oldMean = meanOf(all.before(Total), all.before(Count));
  all.refold(Squares,
             moved(all.before(Squares), all.before(Count), oldMean, mean),
             square);
  if (!all.moveBefore(sum))
    return false;

  builder.setInsertionPoint(squares.op());
  ValueRange state = all.loop.getResults();
  Value aroundCentre = moved(state[Squares], state[Count],
                             meanOf(state[Total], state[Count]), centre);
  replace(squares, addToStart(builder, squares, squares.op().getInitArgs()[0],
                              aroundCentre));
  replace(sum, state[Total]);
  return true;
}

/// Whether `condition` asks if `x` is the extreme, and with `keepsNan` perhaps
/// if it is NaN.
bool asksForExtreme(Value condition, Value x, Value extreme, bool keepsNan) {
  Operation *op = condition.getDefiningOp();
  auto floats = dyn_cast_or_null<arith::CmpFOp>(op);
  auto integers = dyn_cast_or_null<arith::CmpIOp>(op);
  if ((floats && floats.getPredicate() == CmpFPredicate::OEQ) ||
      (integers && integers.getPredicate() == arith::CmpIPredicate::eq))
    return llvm::is_contained(op->getOperands(), x) &&
           llvm::is_contained(op->getOperands(), extreme);
  auto asksForNan = [&](Value other) {
    auto test = other.getDefiningOp<arith::CmpFOp>();
    return test && test.getLhs() == x && test.getRhs() == x &&
           llvm::is_contained({CmpFPredicate::UNO, CmpFPredicate::UNE},
                              test.getPredicate());
  };
  return keepsNan && isa_and_nonnull<arith::OrIOp>(op) &&
         asksForExtreme(op->getOperand(0), x, extreme, false) &&
         asksForNan(op->getOperand(1));
}

/// An extreme, and a fold over the places that have it. What was folded so far
/// stays as long as the old extreme would itself be such a place.
bool streamPlace(const ReductionLoop &extreme, const ReductionLoop &place) {
  using enum CombiningKind;
  CombiningKind kind = extreme.folds[0].kind;
  bool keepsNan = kind == MAXIMUMF || kind == MINIMUMF;
  if (!keepsNan && !llvm::is_contained({MAXSI, MAXUI, MINSI, MINUI}, kind))
    return false;
  Merged all({&extreme, &place});
  Value x = all.folds[0].term, best = extreme.op().getResult(0);
  auto choice = all.folds[1].term.getDefiningOp<arith::SelectOp>();
  ImplicitLocOpBuilder &builder = all.builder;
  Value none = emitIdentity(builder, builder.getLoc(), all.folds[1].kind,
                            all.after(1).getType());
  if (!choice || !asksForExtreme(choice.getCondition(), x, best, keepsNan) ||
      constantBits(choice.getFalseValue()) != constantBits(none) ||
      constantBits(all.loop.getInitArgs()[1]) != constantBits(none))
    return false;

  builder.setInsertionPoint(choice);
  auto askOf = [&](Value element) {
    IRMapping values;
    values.map(ValueRange{x, best}, ValueRange{element, all.after(0)});
    Operation *top = choice.getCondition().getDefiningOp();
    if (isa<arith::OrIOp>(top))
      for (Value part : top->getOperands())
        builder.clone(*part.getDefiningOp(), values);
    return builder.clone(*top, values)->getResult(0);
  };
  Value kept = arith::SelectOp::create(builder, askOf(all.before(0)),
                                       all.before(1), none);
  choice.getConditionMutable().assign(askOf(x));
  all.refold(1, kept, choice);
  if (!all.moveBefore(extreme))
    return false;
  replace(place, all.loop.getResult(1));
  replace(extreme, all.loop.getResult(0));
  return true;
}

/// Threads exchange the pivots in every step, which only a step that takes many
/// elements of each row earns back.
bool followsMemory(const Nest &nest, const ReductionLoop &pass) {
  return llvm::all_of(nest.loads, [&](memref::LoadOp load) {
    return nest.reductionAround(load) != &pass ||
           nest.countersOf(load.getResult()) != (pass.own | pass.outer) ||
           (nest.countersOf(load.getIndices().back()) & pass.own);
  });
}

} // namespace

scf::ParallelOp streamLongRows(const Nest &nest, const Target &target) {
  const Policy &policy = policyOf(target);
  if (!policy.streamsLongRows || nest.reductions.size() < 2)
    return nest.op;
  const ReductionLoop &first = nest.reductions[0], &second = nest.reductions[1];
  if (Extent length = nest.extentOf(first.own);
      first.isOnline() || length.likely() <= policy.longestRow(target))
    return nest.op;
  if (Draft draft(nest.op); makeOnline(draft.copy).empty()) {
    nest.op->erase();
    return draft.take();
  }
  if (first.folds.size() == 1 && second.folds.size() == 1 &&
      nest.checks.empty() &&
      nest.mainReductions().size() == nest.reductions.size() &&
      haveSameLoops(first, second) && followsMemory(nest, first) &&
      (streamVariance(nest, first, second) || streamPlace(first, second)))
    tidy(nest.op);
  return nest.op;
}

} // namespace lanewise
