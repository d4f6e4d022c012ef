#include "Tile/Fusion/Inlining.h"

#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Tile/Fusion/Digits.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

Polynomials polynomialsOf(ArrayRef<OpFoldResult> values) {
  return llvm::map_to_vector<4>(
      values, [](OpFoldResult value) { return Polynomial::of(value); });
}

/// The digits of each of a store's or load's indices, if no two share one.
std::optional<SmallVector<SmallVector<Value, 2>>>
distinctDigits(scf::ParallelOp nest, ArrayRef<Polynomial> coords) {
  SmallVector<SmallVector<Value, 2>> all;
  DenseSet<Value> seen;
  for (const Polynomial &coord : coords) {
    std::optional<SmallVector<Value, 2>> digits = digitsOf(nest, coord);
    if (!digits || !llvm::all_of(*digits, [&](Value digit) {
          return seen.insert(digit).second;
        }))
      return std::nullopt;
    all.push_back(*digits);
  }
  return all;
}

/// Whether the coordinates take every value below `sizes`.
bool spansAll(scf::ParallelOp nest, ArrayRef<Polynomial> coords,
              ArrayRef<Polynomial> sizes) {
  auto digits = distinctDigits(nest, coords);
  return digits && llvm::all_of_zip(*digits, sizes, [&](auto &own, auto &size) {
           Polynomial count = 1;
           for (Value digit : own)
             count = count * *stepsOf(nest, digit);
           return count == size;
         });
}

/// The iteration of a producer that stored an element, if `inside`.
struct Iteration {
  /// One for each parallel loop.
  Polynomials counters;
  Predicate inside;
};

/// Follows one load back to the producer's store.
class Locator {
public:
  Locator(scf::ParallelOp reader, memref::LoadOp load)
      : builder(load), outside(reader), index(builder, load.getLoc(), facts),
        sizes(outside, load.getLoc(), facts), digits(reader, index),
        memref(load.getMemRef()),
        coords(polynomialsOf(getAsOpFoldResult(load.getIndices()))) {}

  std::optional<Iteration> find(const Nest &producer, memref::StoreOp store) {
    Value stored = withoutCasts(store.getMemRef());
    auto part = stored.getDefiningOp<memref::SubViewOp>();
    Predicate inside;
    while (memref != stored) {
      if (part && part.hasUnitStride() &&
          memref == withoutCasts(part.getSource())) {
        inside = enter(part);
        break;
      }
      if (!viewSource(memref) || !leave(memref.getDefiningOp()))
        return std::nullopt;
      memref = viewSource(memref);
    }

    Iteration iteration{Polynomials(producer.rank), inside};
    for (auto [at, coord] : llvm::zip_equal(store.getIndices(), coords)) {
      SmallVector<Value, 2> own = *digitsOf(producer.op, Polynomial::of(at));
      Polynomials steps = llvm::map_to_vector<4>(
          own, [&](Value counter) { return *stepsOf(producer.op, counter); });
      for (auto [counter, digit] :
           llvm::zip_equal(own, digits.delinearize(coord, steps)))
        iteration.counters[cast<BlockArgument>(counter).getArgNumber()] = digit;
    }
    // Such a coordinate costs more than the buffer that it would save.
    if (digits.wanted || digits.dividesAtRunTime)
      return std::nullopt;
    return iteration;
  }

  OpBuilder builder, outside;
  FactCache facts;
  IndexBuilder index, sizes;
  Digits digits;

private:
  Polynomials sizesOf(Value shaped) {
    return llvm::map_to_vector<4>(
        lanewise::sizesOf(sizes, shaped),
        [](const Index &size) { return Polynomial::of(size); });
  }

  /// From a view's coordinates to those of its source.
  bool leave(Operation *view) {
    Polynomials next;
    Value source = view->getOperand(0);
    if (!isa<MemRefType>(source.getType()))
      return false;
    bool known =
        TypeSwitch<Operation *, bool>(view)
            .Case([&](memref::CastOp) {
              next = coords;
              return true;
            })
            .Case([&](memref::SubViewOp op) {
              llvm::SmallBitVector dropped = droppedDims(op);
              next = polynomialsOf(op.getMixedOffsets());
              const Polynomial *own = coords.begin();
              for (auto [dim, stride] : llvm::enumerate(op.getMixedStrides()))
                if (!dropped[dim])
                  next[dim] = next[dim] + *own++ * Polynomial::of(stride);
              return true;
            })
            .Case([&](memref::TransposeOp op) {
              next.resize(coords.size());
              for (auto [dim, at] : llvm::enumerate(coords))
                next[op.getPermutation().getDimPosition(dim)] = at;
              return true;
            })
            .Case([&](memref::ExpandShapeOp op) {
              Polynomials parts = polynomialsOf(op.getMixedOutputShape());
              for (const ReassociationIndices &group :
                   op.getReassociationIndices()) {
                Polynomial &position = next.emplace_back();
                for (int64_t dim : group)
                  position = position * parts[dim] + coords[dim];
              }
              return true;
            })
            .Case([&](memref::CollapseShapeOp op) {
              Polynomials parts = sizesOf(source);
              for (auto [at, group] :
                   llvm::zip_equal(coords, op.getReassociationIndices()))
                next.append(digits.delinearize(
                    at, ArrayRef(parts).slice(group.front(), group.size())));
              next.resize(parts.size());
              return true;
            })
            .Default(false);
    coords = next;
    return known && !digits.wanted;
  }

  /// From a subview's source into it. This is how a concatenation folds into
  /// addressing.
  Predicate enter(memref::SubViewOp part) {
    Predicate inside;
    Polynomials own, whole = sizesOf(part.getSource());
    llvm::SmallBitVector dropped = droppedDims(part);
    for (auto [dim, first, length] :
         llvm::enumerate(polynomialsOf(part.getMixedOffsets()),
                         polynomialsOf(part.getMixedSizes()))) {
      Polynomial coord = coords[dim] - first;
      // The load lies within the source, so only the subview's own ends matter.
      if (!first.isZero())
        inside = index.both(inside, index.less(-1, coord.emit(index)));
      if (!(first + length == whole[dim])) {
        Index at = coord.emit(index);
        inside = index.both(inside, index.less(at, length.emit(index)));
      }
      if (!dropped[dim])
        own.push_back(coord);
    }
    coords = own;
    return inside;
  }

  Value memref;
  Polynomials coords;
};

/// A reduction is tiled along the loops of its reader, so each must be a plain
/// coordinate, and only one.
bool followsLoops(scf::ParallelOp reader, ArrayRef<Polynomial> coords) {
  DenseSet<Value> seen;
  for (const Polynomial &coord : coords)
    for (const Polynomial::Term &term : coord.terms())
      for (Value factor : term.factors)
        if (reader->isAncestor(factor.getParentBlock()->getParentOp()) &&
            (!isa<BlockArgument>(factor) || !seen.insert(factor).second))
          return false;
  return true;
}

/// Whether a load meets every case of the producer's assertions.
bool meetsAllChecks(scf::ParallelOp reader, memref::LoadOp load,
                    const Nest &producer, const Iteration &iteration) {
  if (!iteration.inside.isTrue() || isa<scf::IfOp>(load->getParentOp()))
    return false;
  Counters loops = 0;
  for (cf::AssertOp check : producer.checks)
    loops |= isa<scf::IfOp>(check->getParentOp())
                 ? producer.parallel()
                 : producer.countersOf(check.getArg());
  Polynomials coords, sizes;
  for (unsigned loop : loopsIn(loops & producer.parallel())) {
    coords.push_back(iteration.counters[loop]);
    sizes.push_back(Polynomial::of(producer.sizes[loop]));
  }
  return spansAll(reader, coords, sizes);
}

Value recompute(IndexBuilder &index, const Inlining &inlining,
                memref::StoreOp store, const Iteration &iteration,
                bool withChecks) {
  IRMapping values;
  for (auto [counter, at] :
       llvm::zip(inlining.producer.counters, iteration.counters))
    values.map(counter, index.emit(at.emit(index)));
  for (Operation &op : store->getBlock()->without_terminator()) {
    if (isa<memref::StoreOp>(op))
      continue;
    Operation *copy = index.builder.clone(op, values);
    if (inlining.asPrologue && copy->hasAttr(reductionAttr))
      copy->setAttr(prologueAttr, index.builder.getUnitAttr());
    copy->walk([&](cf::AssertOp check) {
      if (withChecks)
        copy->setAttr(unconditionalAttr, index.builder.getUnitAttr());
      else
        check.erase();
    });
  }
  return values.lookupOrDefault(store.getValue());
}

LogicalResult replace(scf::ParallelOp reader, memref::LoadOp load,
                      Inlining &inlining, memref::StoreOp store) {
  const Nest &producer = inlining.producer;
  Locator locator(reader, load);
  std::optional<Iteration> iteration = locator.find(producer, store);
  if (std::optional<LoopSplit> split = locator.digits.wanted) {
    split->apply(reader);
    return replace(reader, load, inlining, store);
  }
  if (!iteration || (!producer.reductions.empty() &&
                     !followsLoops(reader, iteration->counters)))
    return failure();
  if (iteration->inside.isFalse())
    return success();

  IndexBuilder &index = locator.index;
  if (inlining.isFresh || iteration->inside.isTrue()) {
    bool withChecks = !producer.checks.empty() && !inlining.movedChecks &&
                      meetsAllChecks(reader, load, producer, *iteration);
    inlining.movedChecks |= withChecks;
    load.replaceAllUsesWith(
        recompute(index, inlining, store, *iteration, withChecks));
    load.erase();
    return success();
  }
  OpBuilder &builder = index.builder;
  auto branch = scf::IfOp::create(builder, load.getLoc(), load.getType(),
                                  iteration->inside.value(), true);
  load.replaceAllUsesWith(branch.getResult(0));
  builder.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(
      builder, load.getLoc(),
      recompute(index, inlining, store, *iteration, /*withChecks=*/false));
  builder.setInsertionPointToStart(branch.elseBlock());
  load->moveBefore(scf::YieldOp::create(builder, load.getLoc(), Value(load)));
  return success();
}

} // namespace

bool coversMemref(const Nest &nest, memref::StoreOp store) {
  // The op's own rule makes a dimension as long as the loops that index it.
  auto digits = distinctDigits(
      nest.op, polynomialsOf(getAsOpFoldResult(store.getIndices())));
  SmallVector<int64_t> shape(store.getMemRefType().getShape());
  // A dynamic size may have turned out to be 1, and so have no loop.
  if (auto alloc =
          withoutCasts(store.getMemRef()).getDefiningOp<memref::AllocOp>())
    for (auto [size, given] : llvm::zip_equal(shape, alloc.getMixedSizes()))
      size = getConstantIntValue(given).value_or(size);
  return digits &&
         llvm::all_of_zip(*digits, shape, [](auto &own, int64_t size) {
           return !own.empty() || size == 1;
         });
}

bool readsAll(const Nest &nest, memref::LoadOp load) {
  OpBuilder builder(nest.op);
  FactCache facts;
  IndexBuilder index(builder, load.getLoc(), facts);
  Polynomials sizes = llvm::map_to_vector<4>(
      sizesOf(index, load.getMemRef()),
      [](const Index &size) { return Polynomial::of(size); });
  return spansAll(nest.op, polynomialsOf(getAsOpFoldResult(load.getIndices())),
                  sizes);
}

LogicalResult Inlining::into(scf::ParallelOp reader) {
  SmallVector<memref::LoadOp> loads;
  reader.walk([&](memref::LoadOp load) { loads.push_back(load); });
  for (memref::LoadOp load : loads) {
    const auto *store =
        llvm::find_if(producer.stores, [&](memref::StoreOp each) {
          return bufferOf(each.getMemRef()) == bufferOf(load.getMemRef());
        });
    if (store != producer.stores.end() &&
        failed(replace(reader, load, *this, *store)))
      return failure();
  }
  addSources(reader, producer.op);
  tidy(reader);
  return success();
}

} // namespace lanewise
