#include "Tile/SkippedKeys.h"

#include "Analysis/Evaluate.h"
#include "Tile/Fusion/Factors.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using arith::CmpIPredicate;
using vector::CombiningKind;

namespace lanewise {
namespace {

/// Sums of a few such numbers cannot wrap.
constexpr int64_t modest = int64_t{1} << 40;

/// `sign * key + sum(terms)`.
struct Linear {
  int64_t sign = 0;
  SmallVector<std::pair<Value, int64_t>, 2> terms;
};

/// A score is masked unless `sign * key + sum(terms) + constant <= 0`.
struct Inequality : Linear {
  int64_t constant = 0;
};

struct Mask {
  SmallVector<Inequality, 2> bounds;
  /// What is added to minus infinity, and so must not be NaN or infinite.
  SmallVector<Value, 2> summands;
};

class MaskFinder {
public:
  MaskFinder(const Nest &nest, const ReductionLoop &reduction)
      : nest(nest), reduction(reduction) {}

  /// Adds the bounds outside which `score` is minus infinity.
  void visitScore(Value score) {
    Operation *op = score.getDefiningOp();
    if (!op || !variesWithKey(score))
      return;
    auto isMasked = [&](unsigned i) {
      return matchPattern(op->getOperand(i), m_NegInfFloat());
    };
    std::optional<APFloat> factor = op->getNumOperands() == 2
                                        ? constantFloat(op->getOperand(1))
                                        : std::nullopt;
    if (isa<arith::ExtFOp, arith::TruncFOp>(op) ||
        (isa<arith::MulFOp, arith::DivFOp>(op) && factor &&
         factor->isFiniteNonZero() && !factor->isNegative())) {
      visitScore(op->getOperand(0));
    } else if (isa<arith::SelectOp>(op) && (isMasked(1) || isMasked(2))) {
      visitCondition(op->getOperand(0), isMasked(2));
      visitScore(op->getOperand(isMasked(2) ? 1 : 2));
    } else if (isa<arith::AddFOp>(op)) {
      for (unsigned side : {0, 1}) {
        size_t before = mask.bounds.size();
        visitScore(op->getOperand(side));
        if (mask.bounds.size() > before)
          mask.summands.push_back(op->getOperand(1 - side));
      }
    }
  }

  Mask mask;

private:
  bool variesWithKey(Value value) const {
    return nest.countersOf(value) & reduction.own;
  }

  /// Scores are kept only where `condition` is `kept`.
  void visitCondition(Value condition, bool kept) {
    Operation *op = condition.getDefiningOp();
    if (!op || !variesWithKey(condition))
      return;
    if (kept ? isa<arith::AndIOp>(op) : isa<arith::OrIOp>(op))
      for (Value part : op->getOperands())
        visitCondition(part, kept);
    if (isa<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
      visitCondition(op->getOperand(0), !kept);
    auto compare = dyn_cast<arith::CmpIOp>(op);
    if (!compare)
      return;
    using enum CmpIPredicate;
    CmpIPredicate predicate =
        kept ? compare.getPredicate()
             : arith::invertPredicate(compare.getPredicate());
    Value low = compare.getLhs(), high = compare.getRhs();
    // A mask of zeros and ones in a wider type.
    if (auto widening = low.getDefiningOp<arith::ExtUIOp>();
        widening && widening.getIn().getType().isInteger(1) &&
        matchPattern(high, m_Zero()) && (predicate == eq || predicate == ne))
      return visitCondition(widening.getIn(), predicate == ne);
    if (predicate == eq || predicate == ne ||
        (llvm::is_contained({ult, ule, ugt, uge}, predicate) &&
         (facts.of(low).min < 0 || facts.of(high).min < 0)))
      return;
    if (llvm::is_contained({sgt, sge, ugt, uge}, predicate))
      std::swap(low, high);
    Inequality bound;
    bound.constant = llvm::is_contained({slt, sgt, ult, ugt}, predicate);
    if (add(bound, low, 1) && add(bound, high, -1) && std::abs(bound.sign) == 1)
      mask.bounds.push_back(bound);
  }

  bool add(Linear &form, Value value, int64_t sign) {
    if (!variesWithKey(value)) {
      form.terms.emplace_back(value, sign);
      return true;
    }
    if (value == reduction.op().getInductionVar()) {
      form.sign += sign;
      return true;
    }
    // A result that may have wrapped has the whole range of its type.
    Operation *op = value.getDefiningOp();
    Facts range = facts.of(value);
    if (!op || !range.within(-modest, modest) ||
        range.min == llvm::minIntN(bitWidth(value.getType())))
      return false;
    if (isa<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(op))
      return add(form, op->getOperand(0), sign);
    return isa<arith::AddIOp, arith::SubIOp>(op) &&
           add(form, op->getOperand(0), sign) &&
           add(form, op->getOperand(1), isa<arith::AddIOp>(op) ? sign : -sign);
  }

  const Nest &nest;
  const ReductionLoop &reduction;
  FactCache facts;
};

bool isPower(Value weight) {
  while (
      isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(weight.getDefiningOp()))
    weight = weight.getDefiningOp()->getOperand(0);
  return weight.getDefiningOp<math::ExpOp>() != nullptr;
}

/// What the weights are multiplied by, if a zero weight leaves no other trace.
Value valuesOf(const Nest &nest, const ReductionLoop &reduction) {
  if (llvm::any_of(nest.checks,
                   [&](cf::AssertOp check) {
                     return reduction.op()->isAncestor(check);
                   }) ||
      !llvm::all_of(ArrayRef(reduction.folds).drop_front().drop_back(),
                    [](const Fold &fold) {
                      return fold.isRelative() && isPower(fold.term);
                    }))
    return {};
  Operation *product = reduction.folds.back().term.getDefiningOp();
  bool first = isPower(product->getOperand(0)),
       second = isPower(product->getOperand(1));
  return first != second ? product->getOperand(first) : Value();
}

Mask maskOf(const Nest &nest, const ReductionLoop &reduction) {
  MaskFinder finder(nest, reduction);
  finder.visitScore(reduction.folds.front().term);
  return finder.mask;
}

class Skipper {
public:
  Skipper(const TileEmitter &emitter, const ReductionLoop &reduction, int axis)
      : emitter(emitter), nest(emitter.nest), index(emitter.index),
        tiles(emitter.tiles), builder(index.loc, index.builder),
        reduction(reduction), axis(axis), tile(emitter.tiling.axes[axis].tile),
        count(index.ceilDiv(tiles.places[axis].size, tile)), end(count) {}

  std::optional<std::pair<Index, Index>> run() {
    Mask mask = maskOf(nest, reduction);
    for (const Inequality &bound : mask.bounds)
      if (Index edge = edgeOf(bound); bound.sign > 0)
        end = index.min(end, index.ceilDiv(edge, tile));
      else
        first = index.max(first, index.floorDiv(edge, tile));
    end = index.max(end, first);
    if (emitter.tiling.assumesFinite)
      return std::pair(first, end);

    Value largest = magnitudeOf(valuesOf(nest, reduction));
    for (Value summand : mask.summands)
      largest = both<arith::AddFOp>(largest, magnitudeOf(summand));
    if (!largest)
      return std::nullopt;
    Predicate isFinite(Value(arith::CmpFOp::create(
        here(), arith::CmpFPredicate::OLT, largest, number(INFINITY))));
    return std::pair(index.select(isFinite, first, 0),
                     index.select(isFinite, end, count));
  }

private:
  ImplicitLocOpBuilder &here() {
    builder.restoreInsertionPoint(index.builder.saveInsertionPoint());
    return builder;
  }

  Value number(double value) {
    return arith::ConstantOp::create(
        here(), builder.getF32FloatAttr(static_cast<float>(value)));
  }

  template <typename Op>
  Value both(Value a, Value b) {
    return a && b ? Op::create(here(), a, b) : Value();
  }

  Value reduceAll(CombiningKind kind, const TileValue &lanes) {
    if (lanes.axes.empty())
      return lanes.value;
    Value start = emitIdentity(index.builder, index.loc, kind,
                               getElementTypeOrSelf(lanes.value));
    return vector::MultiDimReductionOp::create(
        here(), lanes.value, start, SmallVector<bool>(lanes.axes.size(), true),
        kind);
  }

  /// The first key that any query of the tile keeps, or the end of those keys.
  Index edgeOf(const Inequality &bound) {
    // Written for one query, beside the nest's own ops.
    OpBuilder inNest(reduction.op());
    FactCache facts;
    IndexBuilder scalar(inNest, index.loc, facts);
    Index rest = bound.constant;
    for (auto [value, sign] : bound.terms)
      rest += scalar.max(scalar.min(scalar.of(OpFoldResult(value)), 4 * modest),
                         -4 * modest) *
              sign;
    Index edge = bound.sign > 0 ? Index(1) - rest : rest;
    edge = scalar.max(scalar.min(edge, scalar.of(OpFoldResult(
                                           reduction.op().getUpperBound()))),
                      0);
    Value narrow = arith::IndexCastOp::create(
        inNest, index.loc, inNest.getI32Type(), scalar.emit(edge));
    Value extreme =
        reduceAll(bound.sign > 0 ? CombiningKind::MAXSI : CombiningKind::MINSI,
                  emitter.get(narrow));
    return index.max(
        index.min(index.of(OpFoldResult(extreme)), tiles.places[axis].size), 0);
  }

  /// The largest magnitude in the skipped tiles. As bits, NaN is above all.
  Value scan(Value value) {
    value = beforeWidening(value);
    auto type = dyn_cast<FloatType>(value.getType());
    if (!type || type.getWidth() > 32)
      return {};
    Counters loops = nest.countersOf(value);
    DimMap axes = tiles.tiledAxes(loops);
    // In 32 bits, since 16-bit integers are emulated.
    Type bits = builder.getI32Type();
    auto constant = [&](int64_t pattern) {
      return TileValue{arith::ConstantIntOp::create(here(), bits, pattern)};
    };
    auto step = [&](const TileValue &most) {
      Value own = tiles.spreadTo(emitter.get(value), most.axes);
      if (type.getWidth() < 32)
        own = arith::ExtFOp::create(
            here(), tiles.typeOf(most.axes, builder.getF32Type()), own);
      TileValue raw{arith::BitcastOp::create(here(), most.value.getType(), own),
                    most.axes};
      TileValue next = tiles.create<arith::MaxSIOp>(
          most, tiles.create<arith::AndIOp>(raw, constant(INT32_MAX)));
      return TileValue{tiles.spreadTo(next, most.axes), most.axes};
    };
    // In the order of memory, so that reading needs no exchange.
    llvm::SaveAndRestore order(tiles.order);
    if (auto load = value.getDefiningOp<memref::LoadOp>()) {
      tiles.order = tiles.inMemoryOrder(load, tiles.order);
      axes = tiles.tiledAxes(loops);
    }
    TileValue most{tiles.spreadTo(constant(0), axes), axes};
    Counters inner = loops & ~nest.parallel() & ~reduction.own;
    if (!(loops & reduction.own)) {
      most = emitter.sweep(inner, most, step);
    } else {
      SmallVector<Value> bounds = index.emitAll({0, count - end + first, 1});
      auto loop = scf::ForOp::create(here(), bounds[0], bounds[1], bounds[2],
                                     most.value);
      index.builder.setInsertionPointToStart(loop.getBody());
      Index number(loop.getInductionVar());
      number =
          index.select(index.less(number, first), number, number + end - first);
      tiles.places[axis].offset =
          index.max(index.min(number, count - 1), 0) * tile;
      Value next =
          emitter.sweep(inner, {loop.getRegionIterArg(0), axes}, step).value;
      scf::YieldOp::create(here(), next);
      index.builder.setInsertionPointAfter(loop);
      most.value = loop.getResult(0);
    }
    Value largest = reduceAll(CombiningKind::MAXSI, most);
    return arith::BitcastOp::create(here(), builder.getF32Type(), largest);
  }

  /// No element of `value` in the skipped tiles is larger, minus infinity
  /// apart. It is infinite or NaN if one may be, and null if nothing is known.
  Value magnitudeOf(Value value) {
    if (std::optional<APFloat> constant = constantFloat(value))
      return number(constant->isNegInfinity() && mayBeMasked
                        ? 0
                        : std::abs(constant->convertToDouble()));
    Operation *op = value.getDefiningOp();
    if (!nest.defines(value) || !variesWithQueriesAndKeys(value) ||
        isa<memref::LoadOp>(op))
      return scan(value);
    llvm::SaveAndRestore masked(
        mayBeMasked,
        mayBeMasked &&
            isa<arith::AddFOp, arith::SelectOp, arith::ExtFOp, arith::TruncFOp>(
                op));
    Value largest = magnitudeOfResult(op);
    if (!largest || bitWidth(value.getType()) > 32)
      return {};
    // Room for rounding, and the overflow of a narrow type.
    constexpr double margin = 1.01;
    largest = both<arith::MulFOp>(largest, number(margin));
    return convertFloat(here(), convertFloat(here(), largest, value.getType()),
                        builder.getF32Type());
  }

  /// Scanning such a value would cost as much as not skipping it.
  bool variesWithQueriesAndKeys(Value value) const {
    Counters loops = nest.countersOf(value);
    Counters scores = nest.countersOf(reduction.folds.front().term);
    return (loops & reduction.own) &&
           !tiles.tiledAxes(loops & scores & nest.parallel()).empty();
  }

  Value magnitudeOfResult(Operation *op) {
    auto operand = [&](unsigned i) { return magnitudeOf(op->getOperand(i)); };
    if (isa<arith::ExtFOp, arith::TruncFOp, arith::NegFOp, math::TanhOp,
            math::AbsFOp>(op))
      return operand(0);
    if (isa<arith::SIToFPOp>(op)) {
      Facts range = FactCache().of(op->getOperand(0));
      return number(std::max(-static_cast<double>(range.min),
                             static_cast<double>(range.max)));
    }
    if (isa<arith::AddFOp, arith::SubFOp, arith::SelectOp, arith::MulFOp>(op)) {
      Value a = operand(op->getNumOperands() - 2),
            b = operand(op->getNumOperands() - 1);
      return isa<arith::MulFOp>(op) ? both<arith::MulFOp>(a, b)
                                    : both<arith::AddFOp>(a, b);
    }
    if (isa<arith::DivFOp>(op) && constantFloat(op->getOperand(1))) {
      Value dividend = operand(0);
      return both<arith::DivFOp>(dividend, operand(1));
    }
    if (!op->hasAttr(reductionAttr))
      return {};
    const ReductionLoop &scores = nest.reductions.back();
    Value term = magnitudeOf(scores.folds.front().term);
    Value all = both<arith::MulFOp>(
        term, number(static_cast<double>(nest.mostIterations(scores.own))));
    return both<arith::AddFOp>(all,
                               magnitudeOf(scores.op().getInitArgs().front()));
  }

  const TileEmitter &emitter;
  const Nest &nest;
  IndexBuilder &index;
  TileBuilder &tiles;
  ImplicitLocOpBuilder builder;
  const ReductionLoop &reduction;
  int axis;
  int64_t tile;
  /// In tiles.
  Index count, first, end;
  /// Whether only additions lie between the value at hand and the score.
  bool mayBeMasked = true;
};

} // namespace

bool masksKeys(const Nest &nest, const ReductionLoop &reduction) {
  return reduction.isOnline() && reduction.endsInDotProduct() &&
         reduction.loops.size() == 1 && valuesOf(nest, reduction) &&
         !maskOf(nest, reduction).bounds.empty();
}

std::optional<std::pair<Index, Index>>
stepsWithKeys(const TileEmitter &emitter, const ReductionLoop &reduction,
              int axis) {
  return Skipper(emitter, reduction, axis).run();
}

} // namespace lanewise
