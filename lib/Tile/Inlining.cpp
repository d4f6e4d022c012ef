#include "Tile/Inlining.h"

#include "Analysis/Effects.h"
#include "Analysis/Footprint.h"
#include "Analysis/View.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace lanewise {
namespace {

/// An element of the memref that a producer stored to, if `inside`.
struct Element {
  Indices coords;
  Predicate inside;
};

/// `at` lies in the subview's source. This is how a pad or a concatenation
/// folds into addressing.
Element inSubview(IndexBuilder &index, memref::SubViewOp part,
                  ArrayRef<Index> at) {
  Element element;
  llvm::SmallBitVector dropped = droppedDims(part);
  for (auto [dim, offset, size] :
       llvm::enumerate(part.getMixedOffsets(), part.getMixedSizes())) {
    Index first = index.of(offset), length = index.of(size);
    Index coord = at[dim] - first;
    // The load lies within the source, so only the subview's own ends matter.
    if (!first.is(0))
      element.inside = index.both(element.inside, index.less(-1, coord));
    if (!(first + length == sizeOf(index, part.getSource(), dim)))
      element.inside = index.both(element.inside, index.less(coord, length));
    if (!dropped[dim])
      element.coords.push_back(coord);
  }
  return element;
}

std::optional<Element> locate(IndexBuilder &index, memref::LoadOp load,
                              Value stored) {
  stored = withoutCasts(stored);
  auto part = stored.getDefiningOp<memref::SubViewOp>();
  for (std::optional<Footprint> at =
           Footprint{load.getMemRef(), index.of(load.getIndices())};
       at; at = followView(index, *at)) {
    if (at->memref == stored)
      return Element{at->indices};
    if (part && part.hasUnitStride() &&
        at->memref == withoutCasts(part.getSource()))
      return inSubview(index, part, at->indices);
  }
  return std::nullopt;
}

/// Such a coordinate costs more than the buffer that it would save.
bool dividesAtRunTime(const Index &coord) {
  return llvm::any_of(coord.terms(), [](const Index::Term &term) {
    Operation *op = term.value.getDefiningOp();
    return isa_and_nonnull<arith::DivUIOp, arith::RemUIOp, arith::FloorDivSIOp>(
               op) &&
           !getConstantIntValue(op->getOperand(1));
  });
}

/// A sum is tiled along the loops of its reader, so each must be a plain
/// coordinate, and only one.
bool followsLoops(scf::ParallelOp reader, ArrayRef<Index> coords) {
  DenseSet<Value> seen;
  for (const Index &coord : coords)
    for (const Index::Term &term : coord.terms())
      if (reader->isAncestor(
              Value(term.value).getParentBlock()->getParentOp()) &&
          (!isa<BlockArgument>(term.value) || !seen.insert(term.value).second))
        return false;
  return true;
}

Value recompute(IndexBuilder &index, const Nest &producer,
                memref::StoreOp store, ArrayRef<Index> coords) {
  IRMapping values;
  for (Value counter : ArrayRef(producer.counters).take_front(producer.rank))
    values.map(counter, index.emit(Index(0)));
  for (auto [counter, coord] : llvm::zip_equal(store.getIndices(), coords))
    if (values.contains(counter))
      values.map(counter, index.emit(coord));
  for (Operation &op : store->getBlock()->without_terminator())
    if (!isa<memref::StoreOp>(op))
      index.builder.clone(op, values);
  return values.lookupOrDefault(store.getValue());
}

LogicalResult replace(scf::ParallelOp reader, memref::LoadOp load,
                      const Nest &producer, memref::StoreOp store,
                      bool isFresh) {
  OpBuilder builder(load);
  FactCache facts;
  IndexBuilder index(builder, load.getLoc(), facts);
  std::optional<Element> element = locate(index, load, store.getMemRef());
  if (!element || llvm::any_of(element->coords, dividesAtRunTime) ||
      (!producer.sums.empty() && !followsLoops(reader, element->coords)))
    return failure();
  if (element->inside.isFalse())
    return success();
  if (isFresh || element->inside.isTrue()) {
    load.replaceAllUsesWith(recompute(index, producer, store, element->coords));
    load.erase();
    return success();
  }
  auto branch = scf::IfOp::create(builder, load.getLoc(), load.getType(),
                                  element->inside.value(), true);
  load.replaceAllUsesWith(branch.getResult(0));
  builder.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(builder, load.getLoc(),
                       recompute(index, producer, store, element->coords));
  builder.setInsertionPointToStart(branch.elseBlock());
  load->moveBefore(scf::YieldOp::create(builder, load.getLoc(), Value(load)));
  return success();
}

void addSources(Operation *reader, Operation *producer) {
  Builder builder(reader);
  llvm::SetVector<Attribute> names;
  for (Operation *op : {producer, reader})
    names.insert_range(op->getAttrOfType<ArrayAttr>(sourceOpsAttr));
  reader->setAttr(sourceOpsAttr, builder.getArrayAttr(names.getArrayRef()));
  reader->setLoc(builder.getFusedLoc({producer->getLoc(), reader->getLoc()}));
}

} // namespace

Draft::Draft(scf::ParallelOp original)
    : original(original),
      copy(cast<scf::ParallelOp>(OpBuilder(original).clone(*original))) {}

void Draft::keep() {
  original.getRegion().takeBody(copy.getRegion());
  original->setAttrs(copy->getAttrDictionary());
  original->setLoc(copy.getLoc());
}

bool coversMemref(const Nest &nest, memref::StoreOp store) {
  DenseSet<Value> seen;
  return llvm::all_of(
      llvm::zip_equal(store.getIndices(), store.getMemRefType().getShape()),
      [&](auto pair) {
        auto [at, size] = pair;
        return size == 1 || (llvm::is_contained(nest.counters, at) &&
                             seen.insert(at).second);
      });
}

LogicalResult inlineInto(scf::ParallelOp reader, const Nest &producer,
                         bool isFresh) {
  SmallVector<memref::LoadOp> loads;
  reader.walk([&](memref::LoadOp load) { loads.push_back(load); });
  for (memref::LoadOp load : loads) {
    const auto *store =
        llvm::find_if(producer.stores, [&](memref::StoreOp each) {
          return bufferOf(each.getMemRef()) == bufferOf(load.getMemRef());
        });
    if (store != producer.stores.end() &&
        failed(replace(reader, load, producer, *store, isFresh)))
      return failure();
  }
  addSources(reader, producer.op);
  tidy(reader);
  return success();
}

} // namespace lanewise
