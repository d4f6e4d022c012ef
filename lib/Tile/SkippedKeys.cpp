#include "Tile/SkippedKeys.h"

#include "Analysis/Evaluate.h"
#include "Tile/Fusion/Factors.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using vector::CombiningKind;

namespace lanewise {
namespace {

class Skipper {
public:
  Skipper(const TileEmitter &emitter, const ReductionLoop &reduction, int axis)
      : emitter(emitter), nest(emitter.nest), index(emitter.index),
        tiles(emitter.tiles), builder(index.loc, index.builder),
        reduction(reduction), axis(axis), tile(emitter.tiling.axes[axis].tile),
        count(index.ceilDiv(tiles.places[axis].size, tile)), end(count) {}

  std::optional<std::pair<Index, Index>> run() {
    for (const KeyBound &bound : mask.bounds)
      if (bound.sign > 0)
        end = index.min(
            end, index.ceilDiv(edgeOf(bound, CombiningKind::MAXSI), tile));
      else
        first = index.max(
            first, index.floorDiv(edgeOf(bound, CombiningKind::MINSI), tile));
    end = index.max(end, first);
    if (emitter.tiling.assumesFinite && !mask.isFinite())
      return std::pair(first, end);

    Value values = magnitudeOf(mask.values), sum = number(0);
    for (Value summand : mask.summands)
      sum = both<arith::AddFOp>(sum, magnitudeOf(summand));
    if (!values || !sum)
      return std::nullopt;
    Predicate skips =
        index.both(isBelow(values, INFINITY), isBelow(sum, mask.largestSum));
    if (mask.isFinite())
      skips = index.both(skips, allRowsSeeAKey());
    return std::pair(index.select(skips, first, 0),
                     index.select(skips, end, count));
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

  Predicate isBelow(Value value, double limit) {
    Value end = number(limit);
    return Predicate(Value(
        arith::CmpFOp::create(here(), arith::CmpFPredicate::OLT, value, end)));
  }

  /// Looks only in the tile of keys that all rows are likely to see.
  Predicate allRowsSeeAKey() {
    const KeyBound &bound = *llvm::max_element(
        mask.bounds,
        [](const KeyBound &a, const KeyBound &b) { return a.sign < b.sign; });
    Index key = bound.sign > 0 ? edgeOf(bound, CombiningKind::MINSI) - 1
                               : edgeOf(bound, CombiningKind::MAXSI);
    tiles.places[axis].offset =
        index.max(index.min(index.floorDiv(key, tile), count - 1), 0) * tile;
    auto word = [&](int64_t value) {
      return TileValue{arith::ConstantIntOp::create(here(), value, 32)};
    };
    auto step = [&](TileValue seen) {
      for (auto [condition, isKept] : mask.conditions) {
        TileValue holds = emitter.get(condition), no = word(0);
        seen = tiles.create<arith::SelectOp>(holds, isKept ? seen : no,
                                             isKept ? no : seen);
      }
      if (TileValue inside = tiles.inside({axis}); inside.value)
        seen = tiles.create<arith::SelectOp>(inside, seen, word(0));
      DimMap rows = seen.axes;
      llvm::erase(rows, axis);
      Value none = tiles.spreadTo(word(0), rows);
      seen = {vector::MultiDimReductionOp::create(
                  here(), CombiningKind::MAXSI, seen.value, none,
                  ArrayRef<int64_t>{positionsIn({axis}, seen.axes).front()}),
              rows};
      TileValue inside = tiles.inside(rows);
      return inside.value ? tiles.create<arith::SelectOp>(inside, seen, word(1))
                          : seen;
    };
    Value all =
        reduceAll(CombiningKind::MINSI, emitter.sweep(0, word(1), step));
    return index.less(0, index.of(OpFoldResult(all)));
  }

  /// Where the keys that a query keeps begin or end, for the query of the tile
  /// that `kind` picks.
  Index edgeOf(const KeyBound &bound, CombiningKind kind) {
    // Written for one query, beside the nest's own ops.
    OpBuilder inNest(reduction.op());
    FactCache facts;
    IndexBuilder scalar(inNest, index.loc, facts);
    Index rest = bound.constant;
    for (auto [value, sign] : bound.terms)
      rest += scalar.max(
                  scalar.min(scalar.of(OpFoldResult(value)), 4 * modestNumber),
                  -4 * modestNumber) *
              sign;
    Index edge = bound.sign > 0 ? Index(1) - rest : rest;
    edge = scalar.max(
        scalar.min(edge,
                   scalar.of(OpFoldResult(
                       scf::ForOp(reduction.loops.back()).getUpperBound()))),
        0);
    Value narrow = arith::IndexCastOp::create(
        inNest, index.loc, inNest.getI32Type(), scalar.emit(edge));
    Value extreme = reduceAll(kind, emitter.get(narrow));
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
    Counters keys = emitter.tiling.axes[axis].counters;
    Counters inner = loops & ~nest.parallel() & ~keys;
    if (!(loops & keys)) {
      most = emitter.sweep(inner, most, step);
    } else {
      // The score that outweighs a finite mask lies in another tile.
      Index passed = mask.isFinite() ? Index(0) : end - first;
      SmallVector<Value> bounds = index.emitAll({0, count - passed, 1});
      auto loop = scf::ForOp::create(here(), bounds[0], bounds[1], bounds[2],
                                     most.value);
      index.builder.setInsertionPointToStart(loop.getBody());
      Index number(loop.getInductionVar());
      number = index.select(index.less(number, first), number, number + passed);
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
    Counters scores = nest.countersOf(mask.weight);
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
    const ReductionLoop &scores =
        *nest.reductionAround(op->getRegion(0).front().getTerminator());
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
  KeyMask mask = KeyMask::of(nest, reduction);
  /// In tiles.
  Index count, first, end;
  /// Whether only additions lie between the value at hand and the score.
  bool mayBeMasked = !mask.isFinite();
};

} // namespace

std::optional<std::pair<Index, Index>>
stepsWithKeys(const TileEmitter &emitter, const ReductionLoop &reduction,
              int axis) {
  return Skipper(emitter, reduction, axis).run();
}

} // namespace lanewise
