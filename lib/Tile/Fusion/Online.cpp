#include "Tile/Fusion/Online.h"

#include "Analysis/CleanUp.h"
#include "Analysis/Evaluate.h"
#include "Tile/Fusion/Factors.h"
#include "Tile/Fusion/Maximum.h"
#include "Tile/Fusion/Scores.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

#include <numbers>

using namespace mlir;
using arith::CmpFPredicate;
using vector::CombiningKind;

namespace lanewise {
namespace {

constexpr StringLiteral notAPower =
    "its weights are not an exponential of the scores, times other factors";

llvm::SetVector<Value> inputsOf(Operation *op) {
  llvm::SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return inputs;
}

/// Adds the values of `block` that follow from those in `values`, or from a
/// sum.
void addFollowers(Block &block, DenseSet<Value> &values) {
  for (Operation &op : block)
    if (op.hasAttr(reductionAttr) ||
        llvm::any_of(inputsOf(&op),
                     [&](Value input) { return values.contains(input); }))
      values.insert_range(op.getResults());
}

bool onlyShifts(Value maximum) {
  return llvm::all_of(maximum.getUsers(), [](Operation *user) {
    return isa<arith::SubFOp, arith::CmpFOp>(user) ||
           (isa<arith::ExtFOp>(user) && onlyShifts(user->getResult(0)));
  });
}

/// `exp(rate * (value - maximum))`, where an infinite maximum counts as 0.
Value emitPower(ImplicitLocOpBuilder &builder, Value value, Value maximum,
                double rate) {
  Type type = value.getType();
  Value isInfinite = arith::CmpFOp::create(
      builder, CmpFPredicate::OEQ, math::AbsFOp::create(builder, maximum),
      floatConstant(builder, type, INFINITY));
  Value exponent = arith::SubFOp::create(
      builder, value,
      arith::SelectOp::create(builder, isInfinite,
                              floatConstant(builder, type, 0), maximum));
  if (rate != 1)
    exponent = arith::MulFOp::create(builder, exponent,
                                     floatConstant(builder, type, rate));
  return math::ExpOp::create(builder, exponent);
}

/// One of the values that the old sums carried.
struct Part {
  const ReductionLoop *reduction;
  Value start, result;
  /// In the loop that has all their bodies.
  Fold fold;
  /// What its term was multiplied by that needs another reduction's result.
  SmallVector<Scaling> steps;
  /// The exponential in its term, if it has to be rescaled.
  Operation *power = nullptr;
  /// Whether that is rounded to 16 bits on its way to the sum.
  bool isRounded = false;
  /// Whether it asks if all scores are minus infinity, or if any is not.
  bool findsEmptyRow = false;
};

class Rewriter {
public:
  /// The first of `sums` is the maximum.
  Rewriter(const Nest &nest, ArrayRef<const ReductionLoop *> reductions)
      : first(nest.reductions.front().op()), builder(first.getLoc(), first) {
    addFollowers(*first->getBlock(), late);
    all = mergeReductions(reductions);
    all->moveAfter(nest.reductions.back().op());
    for (const ReductionLoop *reduction : reductions)
      for (auto [start, result] : llvm::zip_equal(reduction->op().getInitArgs(),
                                                  reduction->op().getResults()))
        parts.push_back(
            {reduction, start, result,
             *Fold::of(all.getYieldedValues()[parts.size()].getDefiningOp())});
    for (Part &part : parts)
      if (part.fold.kind == CombiningKind::ADD) {
        Peeled rest = peelFactors(
            part.fold, [&](Value value) { return late.contains(value); },
            /*loosely=*/true);
        part.fold.term = rest.term;
        part.steps = rest.steps;
      }
    addFollowers(*all.getBody(), late);
    score = parts.front().fold.term;
    wide =
        bitWidth(score.getType()) < 32 ? builder.getF32Type() : score.getType();
  }

  StringRef run() {
    for (Part &part : llvm::drop_begin(parts))
      if ((late.contains(part.fold.term) || !part.steps.empty()) &&
          !findPower(part))
        return notAPower;
    if (rate <= 0)
      return notAPower;
    if (findTotal())
      for (Part &part : parts)
        part.findsEmptyRow = findsEmptyRow(part);
    // A product comes last.
    if (Part *product = llvm::find_if(
            parts, [](const Part &part) { return part.fold.isDotProduct(); });
        product != parts.end())
      std::rotate(product, product + 1, parts.end());
    if (!emitLoop())
      return "its scores or values depend on its own sums";
    emitResults();
    return "";
  }

private:
  bool isScore(Value value) const {
    return unwidened(value) == unwidened(score);
  }
  bool isInLoop(Value value) { return value.getParentBlock() == all.getBody(); }

  /// By how much `value` rises with the score, if it is linear in that alone.
  std::optional<double> slopeOf(Value value) {
    if (isScore(value))
      return 1;
    Operation *op = value.getDefiningOp();
    if (!isInLoop(value))
      return 0;
    if (!isa_and_nonnull<arith::AddFOp, arith::SubFOp, arith::MulFOp,
                         arith::DivFOp, arith::NegFOp, arith::ExtFOp,
                         arith::TruncFOp>(op))
      return std::nullopt;
    Value left = op->getOperands().front(), right = op->getOperands().back();
    std::optional<double> a = slopeOf(left);
    if (!a || op->getNumOperands() == 1)
      return a && isa<arith::NegFOp>(op) ? -*a : a;
    std::optional<double> b = slopeOf(right);
    if (b && isa<arith::AddFOp, arith::SubFOp>(op))
      return isa<arith::AddFOp>(op) ? *a + *b : *a - *b;
    if (std::optional<APFloat> factor = constantFloat(right))
      return isa<arith::MulFOp>(op) ? *a * factor->convertToDouble()
                                    : *a / factor->convertToDouble();
    if (std::optional<APFloat> factor = constantFloat(left);
        factor && b && isa<arith::MulFOp>(op))
      return *b * factor->convertToDouble();
    return std::nullopt;
  }

  /// Follows the one factor of the term that needs an earlier sum.
  bool findPower(Part &part) {
    if (part.fold.kind != CombiningKind::ADD)
      return false;
    Operation *op = part.fold.term.getDefiningOp();
    if (!op)
      return false;
    while (!isa<math::ExpOp, math::Exp2Op>(op)) {
      auto needs = llvm::filter_to_vector(
          llvm::make_pointer_range(op->getOpOperands()),
          [&](OpOperand *each) { return late.contains(each->get()); });
      if (needs.size() != 1 || !isInLoop(needs[0]->get()))
        return false;
      unsigned side = needs[0]->getOperandNumber();
      bool isFactor =
          isa<arith::MulFOp, arith::ExtFOp, arith::TruncFOp>(op) ||
          (isa<arith::DivFOp>(op) && side == 0) ||
          (isa<arith::SelectOp>(op) && side > 0 &&
           matchPattern(op->getOperand(3 - side), m_AnyZeroFloat()));
      if (!isFactor)
        return false;
      part.isRounded |=
          isa<arith::TruncFOp>(op) && bitWidth(op->getResultTypes()[0]) <= 16;
      op = needs[0]->get().getDefiningOp();
    }
    std::optional<double> slope = slopeOf(op->getOperand(0));
    if (!slope || !std::isfinite(*slope) || !isInLoop(op->getResult(0)))
      return false;
    double own = *slope * (isa<math::Exp2Op>(op) ? std::numbers::ln2 : 1);
    // A change of base that was spelled out and rounded is none.
    if (std::abs(own - 1) < 1e-7)
      own = 1;
    part.power = op;
    double others = std::exchange(rate, own);
    return own > 0 && (others == 0 || others == own);
  }

  /// The device's `exp` errs by a few units of an `f32` in the terms that
  /// count. Beside scores or weights of 16 bits, that is nothing.
  bool mayApproximate() const {
    auto isRounded = std::mem_fn(&Part::isRounded);
    return bitWidth(unwidened(score).getType()) <= 16 ||
           (llvm::any_of(parts, isRounded) &&
            llvm::all_of(parts, [&](const Part &part) {
              return !part.power || part.isRounded || &part == findTotal();
            }));
  }

  /// The plain sum of the powers. It is NaN if a score is.
  const Part *findTotal() const {
    const Part *total = llvm::find_if(parts, [](const Part &part) {
      return part.power &&
             unwidened(part.fold.term) == part.power->getResult(0);
    });
    return total == parts.end() ? nullptr : total;
  }

  bool findsEmptyRow(const Part &part) const {
    auto test = part.fold.term.getDefiningOp<arith::CmpFOp>();
    bool isAll = part.fold.kind == CombiningKind::AND;
    return test && (isAll || part.fold.kind == CombiningKind::OR) &&
           test.getPredicate() ==
               (isAll ? CmpFPredicate::OEQ : CmpFPredicate::UNE) &&
           isScore(test.getLhs()) &&
           matchPattern(test.getRhs(), m_NegInfFloat()) &&
           matchPattern(parts.front().start, m_NegInfFloat());
  }

  /// `maxnumf` is far cheaper, and the total then tells whether there was a
  /// NaN.
  CombiningKind maximumKind() const {
    return findTotal() && onlyShifts(parts.front().result)
               ? CombiningKind::MAXNUMF
               : parts.front().fold.kind;
  }

  /// `value` in the new loop, or null if it needs a reduction's result.
  Value copy(Value value) {
    if (Value known = copies.lookupOrNull(value))
      return known;
    if (!isInLoop(value))
      return !late.contains(value) &&
                     hoistBefore(value, loop, wouldOpBeTriviallyDead)
                 ? value
                 : Value();
    Operation *op = value.getDefiningOp();
    return op && copy(op) ? copies.lookup(value) : Value();
  }

  bool copy(Operation *op) {
    return llvm::all_of(inputsOf(op),
                        [&](Value input) { return copy(input); }) &&
           builder.clone(*op, copies);
  }

  bool emitLoop() {
    Location loc = builder.getLoc();
    loop = first;
    SmallVector<Value> starts;
    for (const Part &part : parts) {
      if (part.findsEmptyRow)
        continue;
      if (!part.power && !copy(part.start))
        return false;
      starts.push_back(part.power
                           ? emitIdentity(builder, loc, CombiningKind::ADD,
                                          part.start.getType())
                           : part.start);
    }
    starts.front() = convertFloat(builder, starts.front(), wide);
    loop = createReductionLoop(builder, loc, all.getUpperBound(), starts);
    builder.setInsertionPointToStart(loop.getBody());
    copies.map(all.getInductionVar(), loop.getInductionVar());

    Value own = copy(score), before = loop.getRegionIterArg(0);
    if (!own)
      return false;
    own = convertFloat(builder, own, wide);
    SmallVector<Value> next = {
        Fold::mark(combine(builder, loc, maximumKind(), before, own), own)};
    Value power = emitPower(builder, own, next.front(), rate);
    if (mayApproximate())
      power.getDefiningOp<math::ExpOp>().setFastmath(arith::FastMathFlags::afn);
    Value scale = emitPower(builder, before, next.front(), rate);
    for (const Part &part : parts)
      if (part.power)
        copies.map(
            part.power->getResult(0),
            convertFloat(builder, power, part.power->getResultTypes()[0]));
    for (const Part &part : llvm::drop_begin(parts)) {
      if (part.findsEmptyRow)
        continue;
      Value term = copy(part.fold.term),
            kept = loop.getRegionIterArg(next.size());
      if (!term)
        return false;
      if (part.power)
        kept = arith::MulFOp::create(
            builder, kept, convertFloat(builder, scale, kept.getType()));
      next.push_back(
          Fold::mark(combine(builder, loc, part.fold.kind, kept, term), term));
    }
    for (Operation &op : all.getBody()->without_terminator())
      if (!wouldOpBeTriviallyDead(&op) &&
          (op.getNumResults() == 0 || !copies.contains(op.getResult(0))) &&
          (llvm::any_of(inputsOf(&op),
                        [&](Value v) { return late.contains(v); }) ||
           !copy(&op)))
        return false;
    scf::YieldOp::create(builder, next);
    return true;
  }

  /// What `value` is where the score is `maximum`.
  Value atMaximum(Value value, Value maximum) {
    if (isScore(value))
      return convertFloat(builder, maximum, value.getType());
    if (!isInLoop(value))
      return value;
    Operation *op = value.getDefiningOp();
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value each) {
      return atMaximum(each, maximum);
    });
    Operation *clone = builder.clone(*op);
    clone->setOperands(operands);
    return clone->getResult(0);
  }

  /// A sum of the loop's powers, as the sum of the program's terms. All that
  /// differs is one factor for the row.
  Value scaled(const Part &part, Value reduction, Value maximum, Value total) {
    // The loop's power is 1 at the maximum. The program's own may differ, and
    // is NaN for a row that is all masked.
    Type type = reduction.getType();
    Value factor = convertFloat(
        builder, atMaximum(part.power->getResult(0), maximum), type);
    // A guard hides a score that is NaN or infinite, unless it only looks for
    // empty rows.
    if (total && llvm::any_of(part.steps, [&](const Scaling &step) {
          return step.value.getType().isInteger(1) &&
                 llvm::none_of(parts, [&](const Part &other) {
                   return other.findsEmptyRow && other.result == step.value;
                 });
        })) {
      Value isFinite = arith::CmpFOp::create(
          builder, CmpFPredicate::OLT, total,
          floatConstant(builder, total.getType(), INFINITY));
      reduction = arith::SelectOp::create(builder, isFinite, reduction,
                                          floatConstant(builder, type, 0));
      factor = arith::SelectOp::create(builder, isFinite, factor,
                                       floatConstant(builder, type, NAN));
    }
    return arith::MulFOp::create(builder, reduction,
                                 applySteps(builder, part.steps, factor));
  }

  void emitResults() {
    builder.setInsertionPointAfter(loop);
    DenseMap<const Part *, Value> reductions;
    for (const Part &part : parts)
      if (!part.findsEmptyRow)
        reductions.try_emplace(&part, loop.getResult(reductions.size()));
    Value maximum = loop.getResult(0), total = reductions.lookup(findTotal()),
          hasNoNan;
    if (total)
      hasNoNan =
          arith::CmpFOp::create(builder, CmpFPredicate::ORD, total, total);
    if (maximumKind() != parts.front().fold.kind)
      maximum = withNan(builder, maximum, hasNoNan);
    reductions[&parts.front()] =
        convertFloat(builder, maximum, score.getType());

    for (const Part &part : llvm::drop_begin(parts)) {
      builder.setInsertionPoint(part.reduction->op());
      if (part.findsEmptyRow) {
        Value isEmpty = arith::AndIOp::create(
            builder, hasNoNan,
            arith::CmpFOp::create(builder, CmpFPredicate::OEQ, maximum,
                                  floatConstant(builder, wide, -INFINITY)));
        if (part.fold.kind == CombiningKind::OR)
          isEmpty = arith::XOrIOp::create(
              builder, isEmpty, arith::ConstantIntOp::create(builder, 1, 1));
        reductions[&part] = combine(builder, builder.getLoc(), part.fold.kind,
                                    part.start, isEmpty);
      } else if (part.power) {
        reductions[&part] =
            addToStart(builder, *part.reduction, part.start,
                       scaled(part, reductions[&part], maximum, total));
      }
    }
    all.erase();
    llvm::SetVector<Operation *> old;
    for (Part &part : parts) {
      part.result.replaceAllUsesWith(reductions[&part]);
      old.insert(part.reduction->op());
    }
    for (Operation *reduction : old)
      reduction->erase();
  }

  /// The first old sum, one with the bodies of all, and the new one.
  scf::ForOp first, all, loop;
  ImplicitLocOpBuilder builder;
  /// The values that need the result of a reduction.
  DenseSet<Value> late;
  SmallVector<Part, 4> parts;
  Value score;
  Type wide;
  double rate = 0;
  IRMapping copies;
};

} // namespace

bool hasExponential(const Nest &nest) {
  return nest.op
      ->walk([](Operation *op) {
        return isa<math::ExpOp, math::Exp2Op>(op) ? WalkResult::interrupt()
                                                  : WalkResult::advance();
      })
      .wasInterrupted();
}

StringRef makeOnline(scf::ParallelOp op) {
  std::optional<Nest> nest = Nest::of(op);
  if (!nest || !findsMaximum(*nest) || !runOverSameKeys(*nest))
    return "its sums do not all run over the same keys";
  auto reductions = llvm::to_vector(
      llvm::make_pointer_range(std::as_const(nest->reductions)));
  auto *maximum = llvm::find_if(reductions, [](const ReductionLoop *reduction) {
    return isMaximum(*reduction);
  });
  std::rotate(reductions.begin(), maximum, maximum + 1);
  StringRef reason = Rewriter(*nest, reductions).run();
  if (reason.empty())
    tidy(op);
  return reason;
}

StringRef makeAttention(scf::ParallelOp op) {
  if (StringRef reason = makeOnline(op); !reason.empty())
    return reason;
  Nest nest = *Nest::of(op);
  const ReductionLoop &reduction = nest.reductions.front();
  Counters values =
      reduction.outer & ~nest.countersOf(reduction.folds.front().term);
  if (llvm::count_if(reduction.folds, std::mem_fn(&Fold::isDotProduct)) != 1 ||
      !reduction.folds.back().isRelative() || !values)
    return "it does not end in one product of its weights with values";
  if (nest.mostIterations(values) > widestResult)
    return "a value has more than 256 elements, or a dynamic number of them";
  return "";
}

} // namespace lanewise
