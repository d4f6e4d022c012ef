// A nest as a tile program. Every op runs on whole tiles, a branch becomes a
// mask, and a sum of products becomes `vector.contract`.

#include "Tile/SkippedKeys.h"
#include "Tile/Tile.h"
#include "Tile/TileBuilder.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace lanewise {
namespace {

using Tiles = SmallVector<TileValue>;

class Vectorizer {
public:
  Vectorizer(const Nest &nest, const Addresses &addresses, const Tiling &tiling)
      : nest(nest), addresses(addresses), tiling(tiling), builder(nest.op),
        loc(nest.op->getLoc()), index(builder, loc, facts),
        tiles(index, addresses, tiling) {}

  void run() {
    DimMap spread = axesOf(nest.parallel() & ~tiling.shared);
    if (levelOf(nest.op) == Level::Host)
      enterGrid(spread);
    else
      enterLoops(spread);
    // What does not vary with the shared loops is computed once, before them.
    for (bool shared : {false, true}) {
      if (shared)
        enterLoops(axesOf(tiling.shared));
      auto isDue = [&](ValueRange values) {
        return shared == bool(nest.countersOf(values) & tiling.shared);
      };
      for (Operation &op : nest.op->getRegion(0).front().without_terminator())
        if (op.getNumResults() > 0 && !op.getResult(0).getType().isIndex() &&
            isDue(op.getResults()))
          get(op.getResult(0));
      for (cf::AssertOp check : nest.checks)
        if (!nest.reductionAround(check) &&
            (isa<scf::IfOp>(check->getParentOp()) ? shared
                                                  : isDue(check.getArg())))
          emitCheck(check);
    }

    Tiles stored;
    for (memref::StoreOp store : nest.stores)
      stored.push_back(get(store.getValue()));
    for (auto [store, value] : llvm::zip_equal(nest.stores, stored))
      emitStore(store, value);
  }

private:
  /// Along the loops that the store leaves out, only the first tile makes it.
  void emitStore(memref::StoreOp store, const TileValue &value) {
    Counters leftOut = nest.loopsLeftOut(store);
    Predicate isFirst;
    for (int axis : axesOf(leftOut))
      if (!isOneTile(axis))
        isFirst =
            index.both(isFirst, index.equal(tiles.places[axis].offset, 0));
    Tiles at = leftOut ? getAll(store.getIndices()) : Tiles();
    OpBuilder::InsertionGuard guard(builder);
    if (!isFirst.isTrue())
      builder.setInsertionPointToStart(
          scf::IfOp::create(builder, loc, index.emit(isFirst)).thenBlock());
    tiles.store(
        store, nest.parallel() & ~leftOut,
        [&] { return leftOut ? at : getAll(store.getIndices()); }, value);
  }

  DimMap axesOf(Counters loops) const {
    DimMap axes;
    for (auto [number, axis] : llvm::enumerate(tiling.axes))
      if (axis.counters & loops)
        axes.push_back(static_cast<int>(number));
    return axes;
  }

  TileBuilder::Place &measure(int number) {
    const Axis &axis = tiling.axes[number];
    TileBuilder::Place place{.size = 1};
    for (unsigned loop : axis.loops) {
      place.lengths.push_back(
          index.of(OpFoldResult(get(addresses.sizeOf(loop)).value)));
      place.size = index.mul(place.size, place.lengths.back());
    }
    // No buffer holds more, which lets positions be 32 bits wide.
    if (axis.loops.size() > 1)
      place.size = index.min(place.size, INT32_MAX);
    return tiles.places[number] = place;
  }

  bool isOneTile(int number) {
    int64_t tile = tiling.axes[number].tile;
    return index.facts(tiles.places[number].size).within(tile == 1, tile);
  }

  void enterGrid(ArrayRef<int> axes) {
    SmallVector<OpFoldResult> counts;
    for (int axis : axes)
      counts.push_back(index.fold(
          index.ceilDiv(measure(axis).size, tiling.axes[axis].tile)));
    if (counts.empty())
      counts.push_back(index.fold(1));
    auto grid =
        scf::ForallOp::create(builder, loc, counts, ValueRange(), std::nullopt);
    tiling.kernel.record(grid);
    if (tiling.isSmall)
      grid->setAttr(smallAttr, builder.getUnitAttr());
    builder.setInsertionPointToStart(grid.getBody());
    for (auto [axis, counter, count] :
         llvm::zip(axes, grid.getInductionVars(), counts)) {
      Index number = index.of(OpFoldResult(counter));
      if (tiling.startsAtEnd && tiling.axes[axis].tile > 1)
        number = index.max(index.of(count) - 1 - number, 0);
      tiles.places[axis].offset = number * tiling.axes[axis].tile;
    }
  }

  scf::ForOp enterLoop(int axis, ValueRange carried) {
    TileBuilder::Place &place = tiles.places[axis];
    int64_t tile = tiling.axes[axis].tile;
    // Facts see only factors of two, so any other is spelled out.
    int64_t factor = llvm::isPowerOf2_64(tile) ? 1 : tile;
    Index first = 0, end = index.ceilDiv(place.size, factor);
    if (place.steps) {
      first = place.steps->first * (tile / factor);
      end = index.min(place.steps->second * (tile / factor), end);
    }
    SmallVector<Value> bounds = index.emitAll({first, end, tile / factor});
    auto loop = scf::ForOp::create(builder, loc, bounds[0], bounds[1],
                                   bounds[2], carried);
    builder.setInsertionPointToStart(loop.getBody());
    place.offset = Index(loop.getInductionVar()) * factor;
    return loop;
  }

  void enterLoops(ArrayRef<int> axes) {
    for (int axis : axes)
      if (measure(axis); !isOneTile(axis))
        enterLoop(axis, {})->setAttr(disjointAttr, builder.getUnitAttr());
  }

  Tiles getAll(ValueRange scalars) {
    return llvm::map_to_vector(scalars, [&](Value each) { return get(each); });
  }

  TileValue get(Value scalar) {
    if (!nest.op->isAncestor(scalar.getParentBlock()->getParentOp()))
      return {scalar};
    if (auto found = known.find(scalar); found != known.end())
      return found->second;
    Operation *op = scalar.getDefiningOp();
    if (!op) {
      TileValue counter = tiles.counter(llvm::find(nest.counters, scalar) -
                                        nest.counters.begin());
      return known[scalar] = counter;
    }
    Tiles results = emit(op);
    for (auto [result, tile] : llvm::zip_equal(op->getResults(), results))
      known[result] = tile;
    return known[scalar];
  }

  TileValue emitLoad(memref::LoadOp load, Value fill = {}) {
    return tiles.load(
        load, nest.countersOf(load.getIndices()),
        [&] { return getAll(load.getIndices()); }, conditionAt(load), fill);
  }

  Tiles emit(Operation *op) {
    if (auto load = dyn_cast<memref::LoadOp>(op))
      return {emitLoad(load)};
    if (auto branch = dyn_cast<scf::IfOp>(op))
      return emitBranch(branch);
    if (isa<scf::ForOp>(op))
      return emitReduction(
          *llvm::find_if(nest.reductions, [&](const ReductionLoop &reduction) {
            return reduction.op() == op;
          }));
    if (std::optional<Fold> fold = Fold::of(op))
      return {emitFold(*fold)};
    return tiles.apply(op, getAll(op->getOperands()));
  }

  /// Null outside any branch.
  TileValue conditionAt(Operation *op) {
    auto branch = dyn_cast<scf::IfOp>(op->getParentOp());
    if (!branch)
      return {};
    TileValue condition = get(branch.getCondition());
    if (op->getBlock() == branch.elseBlock())
      condition = tiles.create<arith::XOrIOp>(
          condition, TileValue{index.emit(Predicate(true))});
    TileValue outer = conditionAt(branch);
    return outer.value ? tiles.create<arith::AndIOp>(outer, condition)
                       : condition;
  }

  void emitCheck(cf::AssertOp check) {
    TileValue holds = get(check.getArg()), applies = conditionAt(check);
    applies = tiles.inside(tiles.join(holds.axes, applies.axes), applies);
    TileValue yes{index.emit(Predicate(true))};
    if (applies.value)
      holds = tiles.create<arith::SelectOp>(applies, holds, yes);
    if (!holds.axes.empty())
      holds = reduce(vector::CombiningKind::AND, holds, yes, holds.axes);
    cf::AssertOp::create(builder, check.getLoc(), holds.value, check.getMsg());
  }

  /// The load that `value` is, if it is zero wherever that is masked.
  static memref::LoadOp loadBehind(Value value) {
    value = beforeWidening(value);
    auto branch = value.getDefiningOp<scf::IfOp>();
    if (!branch || branch.getNumResults() != 1)
      return value.getDefiningOp<memref::LoadOp>();
    auto load =
        branch.thenYield().getOperand(0).getDefiningOp<memref::LoadOp>();
    Value other = branch.elseYield().getOperand(0);
    return load && load->getParentOp() == branch &&
                   (matchPattern(other, m_Zero()) ||
                    matchPattern(other, m_PosZeroFloat()))
               ? load
               : nullptr;
  }

  Tiles emitBranch(scf::IfOp branch) {
    if (memref::LoadOp load = loadBehind(branch.getResult(0)))
      return {get(load)};
    TileValue condition = get(branch.getCondition());
    Tiles results;
    for (auto [a, b] : llvm::zip_equal(branch.thenYield().getOperands(),
                                       branch.elseYield().getOperands())) {
      TileValue first = get(a);
      results.push_back(
          tiles.create<arith::SelectOp>(condition, first, get(b)));
    }
    return results;
  }

  /// `tile`, with `other` past the end of the reduced axes.
  TileValue masked(const TileValue &tile, ArrayRef<int> reduced, Value other) {
    TileValue mask = tiles.inside(reduced);
    return mask.value
               ? tiles.create<arith::SelectOp>(mask, tile, TileValue{other})
               : tile;
  }

  /// In the order of the memory that it comes from, which staging keeps.
  /// Past the end of the reduction it is zero, and -0 if `negative`.
  TileValue emitFactor(Value factor, const ReductionLoop &reduction,
                       ArrayRef<int> reduced, bool negative) {
    if (auto shared = factorsOfStep.find({factor, negative});
        shared != factorsOfStep.end())
      return shared->second;
    std::pair<Value, unsigned> key(factor, negative);
    llvm::SaveAndRestore restore(tiles.order);
    for (memref::LoadOp load : nest.loads)
      if (nest.reductionAround(load) == &reduction && !known.contains(load) &&
          nest.countersOf(load.getResult()) == nest.countersOf(factor))
        tiles.order = tiles.inMemoryOrder(load, tiles.order);
    Value narrow = beforeWidening(factor);
    negative &= isa<FloatType>(narrow.getType()) && tiles.inside(reduced).value;
    Value zero = negative
                     ? emitIdentity(builder, loc, vector::CombiningKind::ADD,
                                    narrow.getType())
                     : arith::ConstantOp::create(
                           builder, loc, builder.getZeroAttr(narrow.getType()));
    TileValue tile;
    if (auto load = narrow.getDefiningOp<memref::LoadOp>(); load && negative)
      tile = emitLoad(load, zero);
    else if (loadBehind(factor) && !negative)
      tile = get(narrow);
    else
      tile = masked(get(narrow), reduced, zero);
    if (narrow != factor)
      tile = tiles.apply(factor.getDefiningOp(), tile).front();
    return factorsOfStep[key] = tile;
  }

  TileValue emitProduct(const ReductionLoop &reduction, const Factors &factors,
                        const TileValue &start, ArrayRef<int> reduced) {
    // Only -0 leaves every sum as it is, so one factor is padded with that.
    bool isPlain =
        beforeWidening(factors.values[1]).getDefiningOp<memref::LoadOp>();
    TileValue a = emitFactor(factors.values[0], reduction, reduced, !isPlain);
    TileValue b = emitFactor(factors.values[1], reduction, reduced, isPlain);
    DimMap space = tiles.join(a.axes, b.axes), kept;
    SmallVector<Attribute> kinds;
    for (int axis : space) {
      bool isReduced = llvm::is_contained(reduced, axis);
      if (!isReduced)
        kept.push_back(axis);
      kinds.push_back(vector::IteratorTypeAttr::get(
          builder.getContext(), isReduced ? vector::IteratorType::reduction
                                          : vector::IteratorType::parallel));
    }
    auto mapOf = [&](ArrayRef<int> axes) {
      DimMap at = positionsIn(axes, space);
      return AffineMap::getMultiDimMapWithTargets(
          space.size(), SmallVector<unsigned>(at.begin(), at.end()),
          builder.getContext());
    };
    return {vector::ContractionOp::create(
                builder, loc, a.value, b.value, tiles.spreadTo(start, kept),
                builder.getAffineMapArrayAttr(
                    {mapOf(a.axes), mapOf(b.axes), mapOf(kept)}),
                builder.getArrayAttr(kinds)),
            kept};
  }

  /// Combines `terms` along the reduced axes into `start`.
  TileValue reduce(vector::CombiningKind kind, const TileValue &terms,
                   const TileValue &start, ArrayRef<int> reduced) {
    DimMap space = tiles.join(tiles.join(terms.axes, start.axes), reduced);
    DimMap kept(llvm::make_filter_range(
        space, [&](int axis) { return !llvm::is_contained(reduced, axis); }));
    DimMap at = positionsIn(reduced, space);
    Value source = tiles.spreadTo(terms, space);
    return {vector::MultiDimReductionOp::create(builder, loc, kind, source,
                                                tiles.spreadTo(start, kept),
                                                Shape(at.begin(), at.end())),
            kept};
  }

  TileValue emitFold(const Fold &fold) {
    const ReductionLoop &reduction = *nest.reductionAround(fold.op);
    DimMap reduced = tiles.tiledAxes(reduction.own);
    // As in a contraction, a product is not rounded before it is added.
    if (auto product = fold.term.getDefiningOp<arith::MulFOp>();
        product && fold.isDotProduct() && tiling.stagesPatches) {
      Tiles all = getAll({product.getLhs(), product.getRhs(), fold.partial});
      return tiles.create<math::FmaOp>(all[0], all[1], all[2]);
    }
    if (reduced.empty())
      return tiles.apply(fold.op, getAll(fold.op->getOperands())).front();
    TileValue start = get(fold.partial);
    if (nest.factorsOf(reduction) &&
        llvm::any_of(reduction.products(),
                     [&](const Fold &each) { return each.op == fold.op; }))
      return emitProduct(reduction, nest.factorsOf(fold), start, reduced);
    TileValue terms =
        masked(get(fold.term), reduced,
               emitIdentity(builder, loc, fold.kind, fold.term.getType()));
    if (!llvm::is_contained(start.axes, reduced.front()))
      return reduce(fold.kind, terms, start, reduced);
    return {combine(builder, loc, fold.kind, start.value,
                    tiles.spreadTo(terms, start.axes)),
            start.axes};
  }

  Tiles emitStep(const ReductionLoop &reduction, Tiles carried) {
    llvm::SaveAndRestore outer(factorsOfStep);
    factorsOfStep.clear();
    for (auto [argument, tile] :
         llvm::zip_equal(reduction.body().getArguments().drop_front(), carried))
      known[argument] = tile;
    for (const auto &[patch, memory] : patches)
      known[patch.value] =
          tiles.readPatch(memory, patch, {nest, patch, tiling.axes});
    Tiles next = getAll(reduction.body().getTerminator()->getOperands());
    for (cf::AssertOp check : nest.checks)
      if (nest.reductionAround(check) == &reduction)
        emitCheck(check);
    for (auto [tile, result] : llvm::zip_equal(carried, next))
      tile.value = tiles.spreadTo(result, tile.axes);
    return carried;
  }

  /// Runs `step` on the carried values, for each tile along `axes`.
  Tiles emitSteps(ArrayRef<int> axes, Tiles carried,
                  function_ref<Tiles(Tiles)> step, bool hoists = false) {
    if (axes.empty()) {
      llvm::SaveAndRestore forget(known);
      return step(carried);
    }
    int axis = axes.front();
    if (isOneTile(axis))
      return emitSteps(axes.drop_front(), carried, step, hoists);
    if (tiling.axes[axis].unrolled) {
      for (int64_t at = 0; at < tiling.axes[axis].size.most; ++at) {
        tiles.places[axis].offset = at;
        carried = emitSteps(axes.drop_front(), carried, step, hoists);
      }
      return carried;
    }
    auto valuesOf = [](const Tiles &all) {
      return llvm::map_to_vector(all, [](auto &tile) { return tile.value; });
    };
    scf::ForOp loop = enterLoop(axis, valuesOf(carried));
    for (auto [tile, value] :
         llvm::zip_equal(carried, loop.getRegionIterArgs()))
      tile.value = value;
    scf::YieldOp::create(
        builder, loc,
        valuesOf(emitSteps(axes.drop_front(), carried, step, hoists)));
    builder.setInsertionPointAfter(loop);
    if (hoists)
      hoistInvariants(loop, *loop.getBody());
    for (auto [tile, value] : llvm::zip_equal(carried, loop.getResults()))
      tile.value = value;
    return carried;
  }

  void skipKeys(const ReductionLoop &reduction, int axis) {
    auto sweep = [&](Counters loops, const TileValue &start,
                     function_ref<TileValue(const TileValue &)> step) {
      DimMap axes = axesOf(loops);
      for (int each : axes)
        measure(each);
      return emitSteps(axes, {start},
                       [&](Tiles now) { return Tiles{step(now.front())}; })
          .front();
    };
    auto steps =
        stepsWithKeys({nest, tiling, index, tiles,
                       [&](Value scalar) { return get(scalar); }, sweep},
                      reduction, axis);
    tiles.places[axis].steps = steps;
  }

  /// Computes the patch as a tile of its own, and returns its memory.
  Value stage(const Patch &patch) {
    StagedPatch staged(nest, patch, tiling.axes);
    Tiling whole{.axes = staged.axes};
    Vectorizer other(nest, addresses, whole);
    other.builder.restoreInsertionPoint(builder.saveInsertionPoint());
    other.tiles.places = tiles.places;
    other.tiles.order =
        other.tiles.inMemoryOrder(patch.load, other.tiles.order);
    for (const Slide &slide : patch.slides) {
      int result = axesOf(counterBit(slide.result)).front();
      const TileBuilder::Place &place = tiles.places[result];
      Index count =
          index.min(place.size - place.offset, tiling.axes[result].tile);
      other.tiles.places[axesOf(counterBit(slide.tap)).front()].size +=
          (count - 1) * slide.stride;
    }
    return other.tiles.stage(other.get(patch.value), staged);
  }

  Tiles emitReduction(const ReductionLoop &reduction) {
    DimMap axes = axesOf(reduction.own),
           reduced = tiles.tiledAxes(reduction.own);
    bool loops = false;
    for (int axis : axes) {
      measure(axis);
      loops |= !isOneTile(axis);
    }
    if (tiling.stagesPatches)
      for (const Patch &patch : findPatches(nest, tiling.widensPatches))
        patches.emplace_back(patch, stage(patch));
    // Each element of a tile keeps a reduction of its own until the loops end.
    bool defers = loops && !reduced.empty() && !nest.factorsOf(reduction) &&
                  !reduction.isOnline();
    if (tiling.skipsKeys && !nest.reductionAround(reduction.op()) &&
        !isOneTile(axes.back()))
      skipKeys(reduction, axes.back());
    Tiles starts = getAll(reduction.op().getInitArgs()), carried;
    for (auto [i, result] : llvm::enumerate(reduction.op().getResults())) {
      DimMap space = tiles.tiledAxes(nest.countersOf(result) |
                                     (defers ? reduction.own : 0));
      TileValue first =
          defers ? TileValue{emitIdentity(builder, loc, reduction.folds[i].kind,
                                          result.getType())}
                 : starts[i];
      carried.push_back({tiles.spreadTo(first, space), space});
    }
    carried = emitSteps(
        axes, carried,
        [&](Tiles now) { return emitStep(reduction, std::move(now)); },
        /*hoists=*/reduction.isOnline() ||
            !nest.reductionsIn(reduction).empty());
    if (defers)
      for (auto [tile, start, fold] :
           llvm::zip_equal(carried, starts, reduction.folds))
        tile = reduce(fold.kind, tile, start, reduced);
    return carried;
  }

  const Nest &nest;
  const Addresses &addresses;
  const Tiling &tiling;
  OpBuilder builder;
  Location loc;
  FactCache facts;
  IndexBuilder index;
  TileBuilder tiles;
  DenseMap<Value, TileValue> known;
  /// A pair of products shares one. They are found by the sign of their padding
  /// too.
  DenseMap<std::pair<Value, unsigned>, TileValue> factorsOfStep;
  /// Each with its memory.
  SmallVector<std::pair<Patch, Value>, 2> patches;
};

} // namespace

void vectorize(const Nest &nest, const Addresses &addresses,
               const Tiling &tiling) {
  Vectorizer(nest, addresses, tiling).run();
}

} // namespace lanewise
