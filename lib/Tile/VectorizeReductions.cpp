// The reductions of a tile program: their loops, steps and products.

#include "Tile/SkippedKeys.h"
#include "Tile/Vectorizer.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace lanewise {

TileValue Vectorizer::masked(const TileValue &tile, ArrayRef<int> reduced,
                             Value other) {
  TileValue mask = tiles.inside(reduced);
  return mask.value
             ? tiles.create<arith::SelectOp>(mask, tile, TileValue{other})
             : tile;
}

TileValue Vectorizer::emitFactor(Value factor, const ReductionLoop &reduction,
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

TileValue Vectorizer::emitProduct(const ReductionLoop &reduction,
                                  const Factors &factors,
                                  const TileValue &start,
                                  ArrayRef<int> reduced) {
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

TileValue Vectorizer::reduce(vector::CombiningKind kind, const TileValue &terms,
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

TileValue Vectorizer::emitFold(const Fold &fold) {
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

Vectorizer::Tiles Vectorizer::emitStep(const ReductionLoop &reduction,
                                       Tiles carried) {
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

Vectorizer::Tiles Vectorizer::emitSteps(ArrayRef<int> axes, Tiles carried,
                                        function_ref<Tiles(Tiles)> step,
                                        bool hoists) {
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
  for (auto [tile, value] : llvm::zip_equal(carried, loop.getRegionIterArgs()))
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

void Vectorizer::skipKeys(const ReductionLoop &reduction, int axis) {
  auto sweep = [&](Counters loops, const TileValue &start,
                   function_ref<TileValue(const TileValue &)> step) {
    DimMap axes = axesOf(loops);
    for (int each : axes)
      measure(each);
    return emitSteps(axes, {start},
                     [&](Tiles now) { return Tiles{step(now.front())}; })
        .front();
  };
  auto steps = stepsWithKeys({nest, tiling, index, tiles,
                              [&](Value scalar) { return get(scalar); }, sweep},
                             reduction, axis);
  tiles.places[axis].steps = steps;
}

Value Vectorizer::stage(const Patch &patch) {
  StagedPatch staged(nest, patch, tiling.axes);
  Tiling whole{.axes = staged.axes};
  Vectorizer other(nest, addresses, whole);
  other.builder.restoreInsertionPoint(builder.saveInsertionPoint());
  other.tiles.places = tiles.places;
  other.tiles.order = other.tiles.inMemoryOrder(patch.load, other.tiles.order);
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

Vectorizer::Tiles Vectorizer::emitReduction(const ReductionLoop &reduction) {
  DimMap axes = axesOf(reduction.own), reduced = tiles.tiledAxes(reduction.own);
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
    DimMap space =
        tiles.tiledAxes(nest.countersOf(result) | (defers ? reduction.own : 0));
    TileValue first =
        defers ? TileValue{emitIdentity(builder, loc, reduction.folds[i].kind,
                                        result.getType())}
               : starts[i];
    carried.push_back({tiles.spreadTo(first, space), space});
  }
  carried = emitSteps(
      axes, carried,
      [&](Tiles now) { return emitStep(reduction, std::move(now)); },
      /*hoists=*/reduction.isOnline() || !nest.reductionsIn(reduction).empty());
  if (defers)
    for (auto [tile, start, fold] :
         llvm::zip_equal(carried, starts, reduction.folds))
      tile = reduce(fold.kind, tile, start, reduced);
  return carried;
}

} // namespace lanewise
