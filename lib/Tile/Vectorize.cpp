// The grid and loops of a tile program, and the tiles that it loads, computes
// and stores.

#include "Tile/Tile.h"
#include "Tile/Vectorizer.h"
#include "Vectors/Reduction.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise {

void Vectorizer::run() {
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

void Vectorizer::emitStore(memref::StoreOp store, const TileValue &value) {
  Counters leftOut = nest.loopsLeftOut(store);
  Predicate isFirst;
  for (int axis : axesOf(leftOut))
    if (!isOneTile(axis))
      isFirst = index.both(isFirst, index.equal(tiles.places[axis].offset, 0));
  Tiles at = leftOut ? getAll(store.getIndices()) : Tiles();
  OpBuilder::InsertionGuard guard(builder);
  if (!isFirst.isTrue())
    builder.setInsertionPointToStart(
        scf::IfOp::create(builder, loc, index.emit(isFirst)).thenBlock());
  tiles.store(
      store, nest.parallel() & ~leftOut,
      [&] { return leftOut ? at : getAll(store.getIndices()); }, value);
}

DimMap Vectorizer::axesOf(Counters loops) const {
  DimMap axes;
  for (auto [number, axis] : llvm::enumerate(tiling.axes))
    if (axis.counters & loops)
      axes.push_back(static_cast<int>(number));
  return axes;
}

TileBuilder::Place &Vectorizer::measure(int number) {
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

bool Vectorizer::isOneTile(int number) {
  int64_t tile = tiling.axes[number].tile;
  return index.facts(tiles.places[number].size).within(tile == 1, tile);
}

void Vectorizer::enterGrid(ArrayRef<int> axes) {
  SmallVector<OpFoldResult> counts;
  for (int axis : axes)
    counts.push_back(
        index.fold(index.ceilDiv(measure(axis).size, tiling.axes[axis].tile)));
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

scf::ForOp Vectorizer::enterLoop(int axis, ValueRange carried) {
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
  auto loop = scf::ForOp::create(builder, loc, bounds[0], bounds[1], bounds[2],
                                 carried);
  builder.setInsertionPointToStart(loop.getBody());
  place.offset = Index(loop.getInductionVar()) * factor;
  return loop;
}

void Vectorizer::enterLoops(ArrayRef<int> axes) {
  for (int axis : axes)
    if (measure(axis); !isOneTile(axis))
      enterLoop(axis, {})->setAttr(disjointAttr, builder.getUnitAttr());
}

Vectorizer::Tiles Vectorizer::getAll(ValueRange scalars) {
  return llvm::map_to_vector(scalars, [&](Value each) { return get(each); });
}

TileValue Vectorizer::get(Value scalar) {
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

TileValue Vectorizer::emitLoad(memref::LoadOp load, Value fill) {
  return tiles.load(
      load, nest.countersOf(load.getIndices()),
      [&] { return getAll(load.getIndices()); }, conditionAt(load), fill);
}

Vectorizer::Tiles Vectorizer::emit(Operation *op) {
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

TileValue Vectorizer::conditionAt(Operation *op) {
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

void Vectorizer::emitCheck(cf::AssertOp check) {
  TileValue holds = get(check.getArg()), applies = conditionAt(check);
  applies = tiles.inside(tiles.join(holds.axes, applies.axes), applies);
  TileValue yes{index.emit(Predicate(true))};
  if (applies.value)
    holds = tiles.create<arith::SelectOp>(applies, holds, yes);
  if (!holds.axes.empty())
    holds = reduce(vector::CombiningKind::AND, holds, yes, holds.axes);
  cf::AssertOp::create(builder, check.getLoc(), holds.value, check.getMsg());
}

memref::LoadOp Vectorizer::loadBehind(Value value) {
  value = beforeWidening(value);
  auto branch = value.getDefiningOp<scf::IfOp>();
  if (!branch || branch.getNumResults() != 1)
    return value.getDefiningOp<memref::LoadOp>();
  auto load = branch.thenYield().getOperand(0).getDefiningOp<memref::LoadOp>();
  Value other = branch.elseYield().getOperand(0);
  return load && load->getParentOp() == branch &&
                 (matchPattern(other, m_Zero()) ||
                  matchPattern(other, m_PosZeroFloat()))
             ? load
             : nullptr;
}

Vectorizer::Tiles Vectorizer::emitBranch(scf::IfOp branch) {
  if (memref::LoadOp load = loadBehind(branch.getResult(0)))
    return {get(load)};
  TileValue condition = get(branch.getCondition());
  Tiles results;
  for (auto [a, b] : llvm::zip_equal(branch.thenYield().getOperands(),
                                     branch.elseYield().getOperands())) {
    TileValue first = get(a);
    results.push_back(tiles.create<arith::SelectOp>(condition, first, get(b)));
  }
  return results;
}

void vectorize(const Nest &nest, const Addresses &addresses,
               const Tiling &tiling) {
  Vectorizer(nest, addresses, tiling).run();
}

} // namespace lanewise
