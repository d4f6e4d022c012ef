#include "Vectors/Spill.h"

#include "Analysis/Effects.h"
#include "Analysis/Phis.h"
#include "Vectors/Access.h"
#include "Vectors/Combine.h"
#include "Vectors/Generators.h"
#include "Vectors/Layouts.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The multiply-adds that one thread may have unrolled for one op.
constexpr int64_t maxWorkPerThread = 4096;
/// How many ops may be fused into one loop.
constexpr unsigned maxFusedDepth = 12;

using Coords = ArrayRef<Index>;

/// Emits the loops of one op.
struct Loops {
  Loops(Operation *op, FactCache &facts, int64_t threads)
      : builder(op), loc(op->getLoc()), index(builder, loc, facts),
        threads(threads) {}

  /// Independent iterations.
  void parallel(int64_t count, function_ref<void(const Index &)> body) {
    SmallVector<Value> bounds = index.emitAll({0, count, 1});
    Block *block =
        threads > 1
            ? scf::ParallelOp::create(builder, loc, bounds[0], bounds[1],
                                      bounds[2])
                  .getBody()
            : scf::ForOp::create(builder, loc, bounds[0], bounds[1], bounds[2])
                  .getBody();
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(block);
    body(Index(block->getArgument(0)));
  }

  /// Iterations that pass a value on.
  Value fold(const Index &first, const Index &end, int64_t step, Value initial,
             function_ref<Value(const Index &, Value)> body) {
    SmallVector<Value> bounds = index.emitAll({first, end, step});
    auto loop = scf::ForOp::create(builder, loc, bounds[0], bounds[1],
                                   bounds[2], initial);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(loop.getBody());
    scf::YieldOp::create(
        builder, loc,
        body(Index(loop.getInductionVar()), loop.getRegionIterArg(0)));
    return loop.getResult(0);
  }

  /// Visits four neighbours at a time where they make an aligned access.
  void overElements(ArrayRef<int64_t> shape, Type element,
                    function_ref<void(ArrayRef<Indices>)> body) {
    int64_t run = element.isIntOrFloat() && element.getIntOrFloatBitWidth() < 32
                      ? 128 / llvm::PowerOf2Ceil(
                                  std::max(element.getIntOrFloatBitWidth(), 8U))
                      : 4;
    run = shape.empty() ? 1 : std::gcd(run, shape.back());
    parallel(llvm::product_of(shape) / run, [&](const Index &i) {
      SmallVector<Indices> coords;
      for (int64_t lane = 0; lane < run; ++lane)
        coords.push_back(index.delinearize(i * run + lane, asIndices(shape)));
      body(coords);
    });
  }

  Value load(Value buffer, Coords at) {
    return loadCell(index, buffer, {Indices(at)}, {});
  }
  void store(Value value, Value buffer, Coords at) {
    storeCell(index, buffer, {Indices(at)}, value);
  }
  Value allocate(ArrayRef<int64_t> shape, Type element) {
    return allocatePrivate(builder, loc, MemRefType::get(shape, element));
  }
  /// Into how many parts to cut each of `rows` so that no thread idles.
  int64_t partsFor(int64_t rows, int64_t length) const {
    return std::clamp<int64_t>(threads / rows, 1, length);
  }

  OpBuilder builder;
  Location loc;
  IndexBuilder index;
  int64_t threads;
};

class Spiller {
public:
  Spiller(Operation *function, int64_t threads, int64_t mostElements)
      : function(function), threads(threads), mostElements(mostElements) {}

  void run() {
    function->walk([&](Operation *op) {
      demotePhis(
          op, [&](Type type) { return isLarge(type); },
          [&](MemRefType type) {
            OpBuilder builder(op);
            return allocatePrivate(builder, op->getLoc(), type);
          });
    });
    SmallVector<Operation *> large;
    function->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isLarge(op))
        large.push_back(op);
      return threads > 1 && isa<scf::ParallelOp>(op) ? WalkResult::skip()
                                                     : WalkResult::advance();
    });
    if (large.empty())
      return;
    written = Effects::of(function).writes;
    spilled.insert_range(large);
    for (Operation *op : large)
      spill(op);
    for (Operation *op : llvm::reverse(large))
      op->erase();
  }

private:
  bool isLarge(Type type) const {
    auto vector = dyn_cast<VectorType>(type);
    return vector && vector.getNumElements() > mostElements;
  }

  bool isLarge(Operation *op) const {
    auto large = [&](Type type) { return isLarge(type); };
    if (llvm::any_of(op->getOperandTypes(), large) ||
        llvm::any_of(op->getResultTypes(), large))
      return !isOpaque(op) &&
             llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
    std::optional<Reduction> reduction = Reduction::of(op);
    return reduction &&
           llvm::product_of(reduction->space) > maxWorkPerThread * threads;
  }

  /// Whether the op can run inside its user's loop instead of its own.
  bool fuses(Operation *op) {
    if (op->getNumResults() != 1 || !isa<VectorType>(op->getResultTypes()[0]) ||
        Reduction::of(op) ||
        !llvm::all_of(op->getUsers(),
                      [&](Operation *user) { return spilled.contains(user); }))
      return false;
    if (isGenerator(op) || isSplat(op->getResult(0)))
      return true;
    // Only a kernel's buffers are known to be distinct.
    if (std::optional<Access> read = Access::of(op);
        read && isa<MemRefType>(read->memory.getType()) &&
        (!isa<gpu::GPUFuncOp>(function) ||
         written.contains(bufferOf(read->memory))))
      return false;
    unsigned &depth = depths[op];
    for (Value operand : op->getOperands())
      if (fused.contains(operand))
        depth = std::max(depth, depths.lookup(operand.getDefiningOp()) + 1);
    return depth < maxFusedDepth && op->hasOneUse() &&
           op->user_begin()->getBlock() == op->getBlock();
  }

  /// Makes `element` work on a vector that is in registers.
  void prepare(Value value) {
    if (!isa<VectorType>(value.getType()) || fused.contains(value) ||
        buffers.contains(value) || isSplat(value))
      return;
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    Value buffer =
        allocatePrivate(builder, value.getLoc(), slotType(value.getType()));
    builder.setInsertionPointAfterValue(value);
    if (builder.getInsertionBlock() == buffer.getParentBlock() &&
        isa<BlockArgument>(value))
      builder.setInsertionPointAfterValue(buffer);
    storeWhole(builder, value, buffer);
    buffers[value] = buffer;
  }

  Value element(Loops &loops, Value value, Coords coords) {
    if (!isa<VectorType>(value.getType()))
      return value;
    if (Value splat = emitSplat(loops.builder, value))
      return splat;
    if (Value buffer = buffers.lookup(value))
      return loops.load(buffer, coords);
    return compute(loops, cast<OpResult>(value), coords);
  }

  Cell cellOf(Loops &loops, const Access &access, Coords coords) {
    Cell cell =
        AddressMap(loops.index, access)
            .at(coords, access.offsets ? loops.index.of(OpFoldResult(element(
                                             loops, access.offsets, coords)))
                                       : 0);
    if (access.mask)
      cell.active = loops.index.both(
          cell.active, Predicate(element(loops, access.mask, coords)));
    return cell;
  }

  Value compute(Loops &loops, OpResult value, Coords coords) {
    Operation *op = value.getOwner();
    if (isGenerator(op))
      return generate(loops.index, op, coords);
    if (std::optional<Access> access = Access::of(op)) {
      Cell cell = cellOf(loops, *access, coords);
      return loadCell(loops.index, access->memory, cell,
                      access->fill ? element(loops, access->fill, coords)
                                   : Value());
    }
    if (std::optional<DimMap> dims = followedDims(op))
      return element(loops, op->getOperand(0), pick<Index>(coords, *dims, 0));
    if (std::optional<Rearrangement> map = Rearrangement::of(value))
      return fetch(loops, *map, map->position(loops.index, coords));
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(element(loops, operand, coords));
    return applyToPieces(loops.builder, op, operands)
        ->getResult(value.getResultNumber());
  }

  Value fetch(Loops &loops, const Rearrangement &map, Index position) {
    IndexBuilder &index = loops.index;
    Value result;
    for (Value source : map.sources) {
      Index within =
          map.sources.size() == 1
              ? position
              : index.min(index.max(position, 0), numElements(source) - 1);
      Value next = element(
          loops, source, index.delinearize(within, asIndices(shapeOf(source))));
      result = !result ? next
                       : arith::SelectOp::create(
                             loops.builder, loops.loc,
                             index.emit(index.less(position, 0)), result, next);
      position = position - numElements(source);
    }
    return result;
  }

  void spillElements(Loops &loops, OpResult result, Value buffer) {
    if (isa<vector::FromElementsOp>(result.getOwner())) {
      for (auto [i, scalar] : llvm::enumerate(result.getOwner()->getOperands()))
        loops.store(scalar, buffer,
                    loops.index.delinearize(static_cast<int64_t>(i),
                                            asIndices(shapeOf(result))));
      return;
    }
    loops.overElements(shapeOf(result), getElementTypeOrSelf(result),
                       [&](ArrayRef<Indices> run) {
                         SmallVector<Value> values;
                         for (Coords coords : run)
                           values.push_back(compute(loops, result, coords));
                         for (auto [value, coords] :
                              llvm::zip_equal(values, run))
                           loops.store(value, buffer, coords);
                       });
  }

  void spillStore(Loops &loops, const Access &access) {
    loops.overElements(access.type.getShape(), access.type.getElementType(),
                       [&](ArrayRef<Indices> run) {
                         SmallVector<std::pair<Cell, Value>, 4> stores;
                         for (Coords coords : run) {
                           Cell cell = cellOf(loops, access, coords);
                           stores.emplace_back(
                               cell, element(loops, access.stored, coords));
                         }
                         for (const auto &[cell, value] : stores)
                           storeCell(loops.index, access.memory, cell, value);
                       });
  }

  void spillReduction(Loops &loops, const Reduction &reduction, Value buffer) {
    IndexBuilder &index = loops.index;
    Value start = reduction.accumulator.value;
    Type type = getElementTypeOrSelf(start);
    DimMap reduced = reduction.reducedDims();
    Shape steps = pick<int64_t>(reduction.space, reduced, 1);
    int64_t rows = numElements(start), length = llvm::product_of(steps);
    int64_t parts = loops.partsFor(rows, length);
    auto rowCoords = [&](const Index &row) {
      return index.delinearize(row, asIndices(shapeOf(start)));
    };
    auto sumPart = [&](const Index &row, const Index &part, Value initial) {
      Indices at(reduction.space.size());
      for (auto [dim, coord] :
           llvm::zip(reduction.accumulator.dims, rowCoords(row)))
        at[dim] = coord;
      return loops.fold(
          part, length, parts, initial, [&](const Index &i, Value sum) {
            for (auto [dim, coord] :
                 llvm::zip(reduced, index.delinearize(i, asIndices(steps))))
              at[dim] = coord;
            SmallVector<Value> values;
            for (const auto &[factor, dims] : reduction.factors)
              values.push_back(
                  element(loops, factor, pick<Index>(at, dims, 0)));
            return reduction.accumulate(loops.builder, loops.loc, values, sum);
          });
    };
    Value partials;
    if (parts > 1) {
      partials = loops.allocate({rows, parts}, type);
      loops.parallel(rows * parts, [&](const Index &i) {
        Indices at = index.delinearize(i, {rows, parts});
        Value none =
            emitIdentity(loops.builder, loops.loc, reduction.kind, type);
        loops.store(sumPart(at[0], at[1], none), partials, at);
      });
    }
    loops.parallel(rows, [&](const Index &row) {
      Value sum = element(loops, start, rowCoords(row));
      sum = partials
                ? foldPartials(loops, reduction.kind, partials, row, parts, sum)
                : sumPart(row, 0, sum);
      loops.store(sum, buffer, rowCoords(row));
    });
  }

  static Value foldPartials(Loops &loops, vector::CombiningKind kind,
                            Value partials, const Index &row,
                            const Index &count, Value initial) {
    return loops.fold(0, count, 1, initial, [&](const Index &part, Value sum) {
      return combine(loops.builder, loops.loc, kind, sum,
                     loops.load(partials, {row, part}));
    });
  }

  void spillScan(Loops &loops, vector::ScanOp op, Value buffer) {
    IndexBuilder &index = loops.index;
    Type type = getElementTypeOrSelf(op.getSource());
    size_t axis = op.getReductionDim();
    int64_t length = shapeOf(op.getSource())[axis];
    int64_t rows = numElements(op.getSource()) / length;
    int64_t parts = loops.partsFor(rows, length);
    int64_t span = llvm::divideCeilSigned(length, parts);
    Value partials = parts > 1 ? loops.allocate({rows, parts}, type) : Value();
    // The first round only totals each part; the second starts from the totals.
    auto round = [&](bool storing) {
      loops.parallel(rows * parts, [&](const Index &i) {
        Indices part = index.delinearize(i, {rows, parts});
        Indices at = index.delinearize(
            part[0], asIndices(shapeOf(op.getInitialValue())));
        Value sum =
            storing && !op.getInclusive()
                ? element(loops, op.getInitialValue(), at)
                : emitIdentity(loops.builder, loops.loc, op.getKind(), type);
        if (storing && partials)
          sum = foldPartials(loops, op.getKind(), partials, part[0], part[1],
                             sum);
        at.insert(at.begin() + axis, Index());
        sum = loops.fold(
            part[1] * span, index.min(part[1] * span + span, length), 1, sum,
            [&](const Index &step, Value before) {
              at[axis] = step;
              Value after = combine(loops.builder, loops.loc, op.getKind(),
                                    before, element(loops, op.getSource(), at));
              if (storing)
                loops.store(op.getInclusive() ? after : before, buffer, at);
              return after;
            });
        if (!storing)
          loops.store(sum, partials, part);
      });
    };
    if (partials)
      round(false);
    round(true);
  }

  void spill(Operation *op) {
    for (Value operand : op->getOperands())
      prepare(operand);
    if (fuses(op)) {
      fused.insert(op->getResult(0));
      return;
    }
    Loops loops(op, facts, threads);
    if (std::optional<Access> access = Access::of(op); access && access->stored)
      return spillStore(loops, *access);
    for (OpResult result : op->getResults()) {
      if (result.use_empty())
        continue;
      std::optional<Reduction> reduction = Reduction::of(op);
      if (!reduction && !isa<VectorType>(result.getType())) {
        result.replaceAllUsesWith(compute(loops, result, {}));
        continue;
      }
      Value buffer =
          loops.allocate(shapeOf(result), getElementTypeOrSelf(result));
      if (reduction)
        spillReduction(loops, *reduction, buffer);
      else if (auto scanOp = dyn_cast<vector::ScanOp>(op))
        spillScan(loops, scanOp, buffer);
      else
        spillElements(loops, result, buffer);
      buffers[result] = buffer;
      auto inRegisters = [&](OpOperand &use) {
        return !isa<VectorType>(result.getType()) ||
               !spilled.contains(use.getOwner());
      };
      if (llvm::any_of(result.getUses(), inRegisters))
        result.replaceUsesWithIf(
            loadWhole(loops.builder, result.getType(), buffer), inRegisters);
    }
  }

  Operation *function;
  int64_t threads, mostElements;
  FactCache facts;
  llvm::SmallSetVector<BufferId, 8> written;
  DenseSet<Operation *> spilled;
  DenseSet<Value> fused;
  DenseMap<Operation *, unsigned> depths;
  DenseMap<Value, Value> buffers;
};

} // namespace

int64_t maxElementsInRegisters(int64_t threads) {
  return std::max<int64_t>(256, 64 * threads);
}

void spillLargeVectors(Operation *function, int64_t threads,
                       int64_t mostElements) {
  Spiller(function, threads, mostElements).run();
}

} // namespace lanewise
