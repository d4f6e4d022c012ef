#include "Tile/Fusion/Grids.h"

#include "Analysis/CleanUp.h"
#include "Tile/Addresses.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace lanewise {
namespace {

/// A load or a store of a grid, of one element or of a tile.
struct GridAccess {
  static std::optional<GridAccess> of(Operation *op) {
    if (auto load = dyn_cast<memref::LoadOp>(op))
      return {{op, load.getMemRef(), load.getIndices(), load}};
    if (auto store = dyn_cast<memref::StoreOp>(op))
      return {{op, store.getMemRef(), store.getIndices(), store.getValue()}};
    auto transfer = dyn_cast<VectorTransferOpInterface>(op);
    if (!transfer || transfer.getMask() ||
        !transfer.getPermutationMap().isIdentity())
      return std::nullopt;
    return {
        {op, transfer.getBase(), transfer.getIndices(), transfer.getVector()}};
  }

  bool stores() const { return op->getNumResults() == 0; }

  Operation *op;
  Value memref;
  ValueRange at;
  Value value;
};

/// Emits a map at the place of an access.
class MapEmitter {
public:
  explicit MapEmitter(const GridAccess &access)
      : access(access), builder(access.op->getLoc(), access.op),
        index(builder, builder.getLoc(), facts),
        tile(dyn_cast<VectorType>(access.value.getType())),
        view(resolveView(index, access.memref)) {}

  /// In place of the access, which reads the map's result.
  void replaceLoad(const Nest &map) {
    Value result = compute(map);
    if (auto read = dyn_cast<vector::TransferReadOp>(access.op)) {
      Indices left;
      for (auto [size, first] : llvm::zip_equal(view.sizes, access.at))
        left.push_back(size - index.of(OpFoldResult(first)));
      Value inside = vector::CreateMaskOp::create(
          builder, tile.clone(builder.getI1Type()), index.emitAll(left));
      result = arith::SelectOp::create(builder, inside, result,
                                       spread(read.getPadding()));
    }
    access.op->replaceAllUsesWith(ValueRange(result));
    access.op->erase();
  }

  /// In place of the access, which writes one of the map's inputs.
  void replaceStore(const Nest &map) {
    for (memref::LoadOp load : map.loads)
      if (rootOf(load.getMemRef()) == view.root)
        values.map(load.getResult(), access.value);
    Value result = compute(map);
    Value memref = viewOf(map.stores.front()->getOperand(1));
    if (tile)
      vector::TransferWriteOp::create(builder, result, memref, access.at);
    else
      memref::StoreOp::create(builder, result, memref, access.at);
    access.op->erase();
  }

private:
  Value viewOf(Value other) {
    auto type = cast<MemRefType>(access.memref.getType());
    return viewAs(index,
                  cast<MemRefType>(type.clone(getElementTypeOrSelf(other))),
                  rootOf(other), view);
  }

  Value spread(Value value) {
    if (!tile || isa<VectorType>(value.getType()))
      return value;
    return vector::BroadcastOp::create(builder, tile.clone(value.getType()),
                                       value);
  }

  Value read(memref::LoadOp load) {
    Value memref = viewOf(load.getMemRef());
    if (!tile)
      return memref::LoadOp::create(builder, memref, access.at);
    Value zero =
        arith::ConstantOp::create(builder, builder.getZeroAttr(load.getType()));
    return vector::TransferReadOp::create(builder, tile.clone(load.getType()),
                                          memref, access.at, zero);
  }

  Value compute(const Nest &map) {
    for (Operation &op : map.op->getRegion(0).front().without_terminator()) {
      if (op.getNumResults() == 0 || values.contains(op.getResult(0)))
        continue;
      Value result = op.getResult(0);
      if (!map.countersOf(result)) {
        builder.clone(op, values);
      } else if (auto load = dyn_cast<memref::LoadOp>(op)) {
        values.map(result, read(load));
      } else if (!result.getType().isIndex()) {
        auto operands = llvm::map_to_vector(op.getOperands(), [&](Value each) {
          return spread(values.lookupOrDefault(each));
        });
        Operation *copy = builder.clone(op, values);
        copy->setOperands(operands);
        if (tile)
          for (Value each : copy->getResults())
            each.setType(tile.clone(each.getType()));
      }
    }
    return spread(values.lookupOrDefault(map.stores.front()->getOperand(0)));
  }

  const GridAccess &access;
  ImplicitLocOpBuilder builder;
  FactCache facts;
  IndexBuilder index;
  /// Null for one element.
  VectorType tile;
  View view;
  IRMapping values;
};

/// Whether the nest fills a new array, each element from scalars and from the
/// elements at its own offset in other arrays.
bool keepsPlaces(const Nest &nest) {
  if (!nest.reductions.empty() || !nest.checks.empty() ||
      nest.stores.size() != 1)
    return false;
  memref::StoreOp store = nest.stores.front();
  auto isPlain = [](Value memref) {
    return baseOf(memref) == rootOf(memref) &&
           cast<MemRefType>(rootOf(memref).getType()).getLayout().isIdentity();
  };
  auto countsOnlyPlaces = [&](Operation &op) {
    auto isPlace = [&](Value value) {
      return value.getType().isIndex() && nest.countersOf(value);
    };
    if (isa<memref::LoadOp, memref::StoreOp>(op))
      return !isPlace(isa<memref::LoadOp>(op) ? op.getResult(0)
                                              : op.getOperand(0));
    return op.getNumRegions() == 0 &&
           llvm::any_of(op.getOperands(), isPlace) ==
               llvm::any_of(op.getResults(), isPlace);
  };
  if (!withoutCasts(store.getMemRef()).getDefiningOp<memref::AllocOp>() ||
      !isPlain(store.getMemRef()) || !coversMemref(nest, store) ||
      !llvm::all_of(store->getBlock()->without_terminator(), countsOnlyPlaces))
    return false;
  OpBuilder builder(nest.op);
  FactCache facts;
  IndexBuilder index(builder, store.getLoc(), facts);
  Addresses addresses(index, nest, /*assumeAligned=*/false);
  const Address &own = addresses.of(store);
  return llvm::all_of(nest.loads, [&](memref::LoadOp load) {
    const Address &other = addresses.of(load);
    return other.view.root != own.view.root &&
           (!nest.countersOf(load.getResult()) ||
            (isPlain(load.getMemRef()) && other.isLinear &&
             other.offset == own.offset && other.strides == own.strides));
  });
}

class GridFusion {
public:
  GridFusion(NestGraph &graph, const Target &target)
      : graph(graph), target(target) {
    for (size_t number = 0; number < graph.size(); ++number)
      if (graph[number].op && !graph[number].nest)
        graph[number].op->walk([&](Operation *op) {
          if (op->hasAttr(streamsAttr))
            grids.insert(number);
        });
  }

  void run() {
    for (size_t map = 0; !grids.empty() && map < graph.size(); ++map)
      if (graph[map].nest && !intoLoads(map))
        intoStores(map);
  }

private:
  /// False if the node uses the buffer in any other way.
  bool findAccesses(size_t number, Value buffer, bool stores,
                    SmallVectorImpl<GridAccess> &found) {
    auto isUse = [&](Value operand) {
      return isa<MemRefType>(operand.getType()) && rootOf(operand) == buffer;
    };
    auto visit = [&](Operation *op) -> WalkResult {
      if (llvm::none_of(op->getOperands(), isUse) || isa<memref::DimOp>(op) ||
          (op->getNumResults() > 0 && viewSource(op->getResult(0))))
        return success();
      std::optional<GridAccess> access = GridAccess::of(op);
      if (!access || access->stores() != stores ||
          baseOf(access->memref) != buffer)
        return failure();
      found.push_back(*access);
      return success();
    };
    return grids.contains(number) &&
           !graph[number].op->walk(visit).wasInterrupted();
  }

  bool intoLoads(size_t map) {
    const Nest &nest = graph.nest(map);
    if (nest.stores.size() != 1)
      return false;
    Value buffer = rootOf(nest.stores.front()->getOperand(1));
    Nodes readers = graph.usersOf(bufferOf(buffer));
    readers.erase(map);
    SmallVector<GridAccess> loads;
    if (!graph.isTemporary(buffer) || readers.empty() ||
        *readers.begin() < map ||
        !llvm::all_of(readers,
                      [&](size_t reader) {
                        return findAccesses(reader, buffer, /*stores=*/false,
                                            loads);
                      }) ||
        graph.isDisturbed(map, *readers.rbegin() + 1) || !keepsPlaces(nest))
      return false;
    const NestWork &work = graph.workOf(map);
    Effort spared = work.whole();
    double evaluations = work.results * static_cast<double>(readers.size());
    spared += {.bytes = evaluations * (work.storedBytes - work.loadedBytes),
               .instructions = -evaluations * work.instructions};
    if (spared.nanoseconds(target) <= 0 || !allBind(readers, map))
      return false;
    for (const GridAccess &load : loads)
      MapEmitter(load).replaceLoad(nest);
    graph.replace(map, nullptr);
    for (size_t reader : readers)
      graph.refresh(reader);
    return true;
  }

  void intoStores(size_t map) {
    const Nest &nest = graph.nest(map);
    for (memref::LoadOp load : nest.loads) {
      Value buffer = rootOf(load.getMemRef());
      const Nodes &users = graph.usersOf(bufferOf(buffer));
      size_t grid = *users.begin();
      SmallVector<GridAccess> stores;
      if (users.size() != 2 || grid >= map || !graph.isTemporary(buffer) ||
          !findAccesses(grid, buffer, /*stores=*/true, stores) ||
          !keepsPlaces(nest) || !allBind({grid}, map) ||
          !moveInputsBefore(map, grid, buffer))
        continue;
      for (const GridAccess &store : stores)
        MapEmitter(store).replaceStore(nest);
      graph.replace(map, nullptr);
      return graph.refresh(grid);
    }
  }

  /// Whether the map reads all of `buffer`, and could run where the grid does.
  bool moveInputsBefore(size_t map, size_t grid, Value buffer) {
    const Nest &nest = graph.nest(map);
    llvm::SetVector<Value> inputs;
    getUsedValuesDefinedAbove(nest.op->getRegions(), inputs);
    return llvm::all_of(nest.loads,
                        [&](memref::LoadOp load) {
                          if (rootOf(load.getMemRef()) == buffer)
                            return withoutCasts(load.getMemRef()) == buffer &&
                                   readsAll(nest, load);
                          return graph.lastWriter(bufferOf(load.getMemRef()),
                                                  map) < grid;
                        }) &&
           *graph.usersOf(graph[map].effects.writes.front()).begin() == map &&
           llvm::all_of(inputs, [&](Value input) {
             return hoistBefore(input, graph[grid].op, isPureOrAllocates);
           });
  }

  /// Whether the device binds the buffers of each grid and the map at once.
  bool allBind(const Nodes &some, size_t map) {
    return llvm::all_of(some, [&](size_t grid) {
      // One of them goes, and one may come for assertions.
      auto buffers = graph[grid].buffers;
      buffers.set_union(graph[map].buffers);
      return std::ssize(buffers) <= target.maxBuffers;
    });
  }

  NestGraph &graph;
  const Target &target;
  Nodes grids;
};

} // namespace

void fuseIntoGrids(NestGraph &graph, const Target &target) {
  GridFusion(graph, target).run();
}

} // namespace lanewise
