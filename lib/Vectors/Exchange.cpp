#include "Vectors/Exchange.h"

#include "Analysis/View.h"
#include "Vectors/Cells.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

int64_t carrierBytes(Type element) {
  return std::max<int64_t>(storageBytes(element), 4);
}

/// Narrow elements travel as whole words, which threads can store side by side
/// without atomics.
class Carrier {
public:
  Carrier(Site &site, Type element)
      : site(site), element(element),
        type(site.team.threads > 1 && storageBytes(element) < 4
                 ? site.builder.getI32Type()
                 : element) {}

  Registers wrap(const Registers &registers) {
    return convert<arith::ExtUIOp>(convert<arith::BitcastOp>(registers, bits()),
                                   type);
  }
  Registers unwrap(const Registers &registers) {
    return convert<arith::BitcastOp>(
        convert<arith::TruncIOp>(registers, bits()), element);
  }
  int64_t capacity() const {
    return llvm::alignDown(site.scratchBytes() / storageBytes(type), 4);
  }

  Site &site;
  Type element, type;

private:
  Type bits() {
    return type == element
               ? type
               : site.builder.getIntegerType(element.getIntOrFloatBitWidth());
  }
  template <typename Op>
  Registers convert(const Registers &registers, Type to) {
    if (getElementTypeOrSelf(registers.front().value) == to)
      return registers;
    return site.packer.map(registers, [&](ValueRange piece) -> Value {
      auto vector = dyn_cast<VectorType>(piece[0].getType());
      return Op::create(site.builder, site.loc,
                        vector ? Type(vector.clone(to)) : to, piece[0]);
    });
  }
};

Value shuffleLanes(Site &site, Element element, const Index &lane,
                   gpu::ShuffleMode mode) {
  auto word = [&](const Index &value) -> Value {
    if (value.isConstant())
      return arith::ConstantIntOp::create(site.builder, site.loc,
                                          value.constant(), 32);
    return arith::IndexCastOp::create(site.builder, site.loc,
                                      site.builder.getI32Type(),
                                      site.index.emit(value));
  };
  Value value = site.packer.pack(element);
  Type type = value.getType();
  if (type.isIndex())
    value = arith::IndexCastOp::create(site.builder, site.loc,
                                       site.builder.getI64Type(), value);
  Value from = word(lane);
  value = gpu::ShuffleOp::create(site.builder, site.loc, value, from,
                                 word(site.team.lanes), mode)
              .getShuffleResult();
  if (type.isIndex())
    return arith::IndexCastOp::create(site.builder, site.loc, type, value);
  return value;
}

/// Finds out, by trying every thread, whether a rearrangement can do without
/// memory: each result register has to come from one register of each source,
/// within the subgroup.
class DirectRoutes {
public:
  DirectRoutes(Site &site, const Rearrangement &map,
               ArrayRef<Distributed> sources)
      : site(site), map(map), sources(sources) {
    int64_t start = 0;
    for (const Distributed &source : sources) {
      starts.push_back(start);
      strides.push_back(computeStrides(source.layout.shape()));
      masks.push_back(source.layout.threadMask());
      start += llvm::product_of(source.layout.shape());
    }
  }

  bool find(const Layout &layout) {
    Shape shape = layout.shape();
    SmallVector<Shape> threadOffsets;
    for (int64_t thread = 0; thread < site.team.threads; ++thread)
      threadOffsets.push_back(layout.threadOffset(thread));
    routes.resize(layout.numRegisters());
    for (auto [reg, options] : llvm::enumerate(routes)) {
      Shape base = layout.registerOffset(static_cast<int64_t>(reg));
      Indices coords(shape.size());
      for (auto [thread, offset] : llvm::enumerate(threadOffsets)) {
        bool inside = true;
        for (size_t dim = 0; dim < shape.size(); ++dim) {
          coords[dim] = base[dim] + offset[dim];
          inside &= coords[dim].constant() < shape[dim];
        }
        if (inside && !add(options, static_cast<int64_t>(thread),
                           map.position(site.index, coords).constant()))
          return false;
      }
      llvm::sort(options, [](auto &a, auto &b) { return a.source < b.source; });
    }
    return true;
  }

  Registers follow(const Layout &layout) {
    Registers result;
    for (auto [options, coords] :
         llvm::zip_equal(routes, site.coordinates(layout))) {
      if (options.size() <= 1 &&
          (options.empty() || !options[0].crossesLanes)) {
        result.push_back(
            options.empty()
                ? sources[0].registers[0]
                : sources[options[0].source].registers[options[0].reg]);
        continue;
      }
      Index position = map.position(site.index, coords);
      Value value;
      for (const Route &route : options) {
        Value next = fetch(route, position - starts[route.source]);
        value =
            !value
                ? next
                : arith::SelectOp::create(site.builder, site.loc,
                                          site.index.emit(site.index.less(
                                              position, starts[route.source])),
                                          value, next);
      }
      result.push_back({value});
    }
    return result;
  }

private:
  struct Route {
    size_t source;
    int64_t reg;
    bool crossesLanes;
  };

  bool add(SmallVectorImpl<Route> &options, int64_t thread, int64_t position) {
    size_t source = llvm::upper_bound(starts, position) - starts.begin() - 1;
    Layout::Place place = sources[source].layout.locate(
        delinearize(position - starts[source], strides[source]));
    int64_t distance = (thread & masks[source]) ^ place.thread;
    auto *route = llvm::find_if(
        options, [&](const Route &known) { return known.source == source; });
    if (route == options.end())
      route = &options.emplace_back(source, place.reg, false);
    route->crossesLanes |= distance != 0;
    return route->reg == place.reg && distance < site.team.lanes;
  }

  Value fetch(const Route &route, const Index &position) {
    const Distributed &source = sources[route.source];
    if (!route.crossesLanes)
      return site.packer.pack(source.registers[route.reg]);
    IndexBuilder &index = site.index;
    Index thread;
    for (auto [coord, dim] :
         llvm::zip_equal(index.delinearize(index.max(position, 0),
                                           asIndices(source.layout.shape())),
                         source.layout.dims())) {
      int64_t weight = 1;
      for (const Digit &digit : llvm::reverse(dim.digits)) {
        if (!digit.inRegister())
          thread += index.mod(index.floorDiv(coord, weight), digit.size) *
                    digit.threadStride;
        weight *= digit.size;
      }
    }
    return shuffleLanes(site, source.registers[route.reg],
                        index.mod(thread, site.team.lanes),
                        gpu::ShuffleMode::IDX);
  }

  Site &site;
  const Rearrangement &map;
  ArrayRef<Distributed> sources;
  Shape starts, masks;
  SmallVector<SmallVector<int64_t>> strides;
  SmallVector<SmallVector<Route, 2>, 0> routes;
};

/// The cells at `positions` within a window of `size` from `start`.
SmallVector<Cell> inWindow(IndexBuilder &index, ArrayRef<Cell> positions,
                           const Index &start, int64_t size) {
  return llvm::map_to_vector(positions, [&](const Cell &cell) {
    Index at = cell.indices[0] - start;
    return Cell{{at}, index.both(cell.active, index.inRange(at, size))};
  });
}

Registers throughMemory(Site &site, const Rearrangement &map,
                        ArrayRef<Distributed> sources, const Layout &layout) {
  IndexBuilder &index = site.index;
  Carrier carrier(site, getElementTypeOrSelf(map.sources.front()));
  SmallVector<Cell> written, read;
  Registers values;
  int64_t total = 0;
  for (const auto &[from, registers] : sources) {
    Predicate first = site.isFirstCopy(from.threadMask());
    for (const Indices &coords : site.coordinates(from))
      written.push_back(
          {{index.linearize(coords, asIndices(from.shape())) + total},
           index.both(first, site.isInside(from, coords))});
    values.append(carrier.wrap(registers));
    total += llvm::product_of(from.shape());
  }
  // Only the part of the sources that some thread may ask for has to travel.
  int64_t low = total - 1, high = 0;
  for (const Indices &coords : site.coordinates(layout)) {
    read.push_back({{map.position(index, coords)}});
    Facts range = index.facts(read.back().indices[0]);
    low = std::min(low, std::max<int64_t>(range.min, 0));
    high = std::max(high, std::min(range.max, total - 1) + 1);
  }
  low -= low % 4;
  int64_t size = std::min(high - low, carrier.capacity());
  Value area = site.exchangeArea(size, carrier.type);
  auto pass = [&](const Index &start, const Registers &before) {
    site.reclaimScratch();
    storeCells(site, area, inWindow(index, written, start, size), values);
    site.barrier();
    return loadCells(site, area, inWindow(index, read, start, size), before);
  };
  Registers result(read.size(), {site.zero(carrier.type)});
  if (size == high - low)
    return carrier.unwrap(pass(low, result));
  site.scratchIsInUse = true;
  SmallVector<Value> bounds = index.emitAll({low, high, size});
  auto loop = scf::ForOp::create(site.builder, site.loc, bounds[0], bounds[1],
                                 bounds[2], site.packer.pieces(result));
  auto unpackAll = [](ValueRange pieces) {
    Registers registers;
    for (Value piece : pieces)
      unpack(piece, registers);
    return registers;
  };
  site.builder.setInsertionPointToStart(loop.getBody());
  result =
      pass(Index(loop.getInductionVar()), unpackAll(loop.getRegionIterArgs()));
  scf::YieldOp::create(site.builder, site.loc, site.packer.pieces(result));
  site.builder.setInsertionPointAfter(loop);
  return carrier.unwrap(unpackAll(loop.getResults()));
}

Peers peersByShuffle(Site &site, const Registers &registers, const Digit &bit) {
  Registers other;
  for (const Element &element : registers)
    other.push_back(
        {shuffleLanes(site, element, bit.threadStride, gpu::ShuffleMode::XOR)});
  return {{other, registers}, {site.index.less(0, site.digit(bit)), false}};
}

Peers peersByMemory(Site &site, const Registers &registers,
                    const Digit &digit) {
  Carrier carrier(site, getElementTypeOrSelf(registers.front().value));
  Registers values = carrier.wrap(registers);
  int64_t threads = site.team.threads;
  int64_t batch =
      std::min<int64_t>(std::ssize(values), carrier.capacity() / threads);
  Value area = site.exchangeArea(batch * threads, carrier.type);
  Index mine = site.digit(digit);
  Peers peers{SmallVector<Registers>(digit.size)};
  for (ArrayRef<Element> rest = values; !rest.empty();) {
    ArrayRef<Element> now = rest.take_front(batch);
    rest = rest.drop_front(now.size());
    auto cellsOf = [&](const Index &thread) {
      SmallVector<Cell> cells;
      for (int64_t reg = 0; reg < std::ssize(now); ++reg)
        cells.push_back({{thread + reg * threads}});
      return cells;
    };
    site.reclaimScratch();
    storeCells(site, area, cellsOf(site.team.thread), now);
    site.barrier();
    for (int64_t peer = 0; peer < digit.size; ++peer)
      peers.registers[peer].append(loadCells(
          site, area,
          cellsOf(site.team.thread + (Index(peer) - mine) * digit.threadStride),
          {}));
  }
  for (int64_t peer = 0; peer < digit.size; ++peer) {
    peers.registers[peer] = carrier.unwrap(peers.registers[peer]);
    peers.precedes.push_back(site.index.less(peer, mine));
  }
  return peers;
}

} // namespace

Registers rearrange(Site &site, const Rearrangement &map,
                    ArrayRef<Distributed> sources, const Layout &layout) {
  if (DirectRoutes routes(site, map, sources);
      map.isStatic && routes.find(layout))
    return routes.follow(layout);
  return throughMemory(site, map, sources, layout);
}

ScratchNeed scratchToRearrange(Site &site, const Rearrangement &map,
                               ArrayRef<Distributed> sources,
                               const Layout &layout) {
  if (map.isStatic && DirectRoutes(site, map, sources).find(layout))
    return {};
  int64_t elements = 0,
          bytes = carrierBytes(getElementTypeOrSelf(map.sources.front()));
  for (Value source : map.sources)
    elements += numElements(source);
  elements = llvm::alignToPowerOf2(elements, 4);
  return {std::min(elements, 4 * site.team.threads) * bytes, elements * bytes};
}

ScratchNeed scratchToGather(const Team &team, const Layout &among,
                            int64_t registers, Type element) {
  if (among.threadMask() < team.lanes)
    return {};
  int64_t round = std::max<int64_t>(team.threads, 4) * carrierBytes(element);
  return {round, round * registers};
}

SmallVector<Digit> peerDigits(const Team &team, Digit digit) {
  // More peers in a round mean fewer barriers, but more loads.
  constexpr int64_t peersByMemory = 8;
  SmallVector<Digit> digits;
  while (digit.size > 1) {
    int64_t size = digit.threadStride < team.lanes
                       ? 2
                       : std::min(digit.size, peersByMemory);
    digits.push_back({size, digit.threadStride});
    digit = {digit.size / size, digit.threadStride * size};
  }
  return digits;
}

Peers gatherPeers(Site &site, const Registers &registers, const Digit &digit) {
  return digit.threadStride < site.team.lanes
             ? peersByShuffle(site, registers, digit)
             : peersByMemory(site, registers, digit);
}

} // namespace lanewise
