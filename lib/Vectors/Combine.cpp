#include "Vectors/Combine.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using vector::CombiningKind;

namespace lanewise {
namespace {

/// Combines whole lists of registers. An empty list is the identity.
struct Combiner {
  Registers operator()(const Registers &a, const Registers &b) const {
    if (a.empty() || b.empty())
      return a.empty() ? b : a;
    return site.packer.map({a, b}, [&](ValueRange pair) {
      return combine(site.builder, site.loc, kind, pair[0], pair[1]);
    });
  }

  /// `values` where `condition` holds, else the identity.
  Registers when(Predicate condition, const Registers &values) const {
    if (!condition.value())
      return condition.isTrue() ? values : Registers();
    return site.packer.map(values, [&](ValueRange piece) -> Value {
      return arith::SelectOp::create(
          site.builder, site.loc, condition.value(), piece[0],
          emitIdentity(site.builder, site.loc, kind, piece[0].getType()));
    });
  }

  Registers all(ArrayRef<Registers> lists) const {
    Registers total;
    for (const Registers &list : lists)
      total = (*this)(total, list);
    return total;
  }

  Site &site;
  CombiningKind kind;
};

/// Combines the terms that one thread holds into `partial`, which may be empty.
Registers reduceLocally(Site &site, const Reduction &reduction,
                        const Layout &space, ArrayRef<Registers> factors,
                        const Registers &partial) {
  DimMap order = reduction.reducedDims();
  Layout reduced = space.project(order);
  SmallVector<Predicate> live;
  for (const Indices &coords : site.coordinates(reduced))
    live.push_back(site.isInside(reduced, coords));

  // Number the terms by step of the reduction first, then by result.
  size_t results = space.project(reduction.accumulator.dims).numRegisters();
  order.append(reduction.accumulator.dims);
  SmallVector<Registers> terms;
  for (auto [factor, registers] : llvm::zip_equal(reduction.factors, factors)) {
    DimMap dims;
    for (int dim : factor.dims)
      dims.push_back(static_cast<int>(llvm::find(order, dim) - order.begin()));
    terms.push_back(
        select(registers, space.project(order).projectRegisters(dims)));
  }

  SmallVector<Value> sums = site.packer.pieces(partial);
  sums.resize(llvm::divideCeil(results, nativeWidth));
  auto step = [&](size_t at, size_t piece) {
    size_t start = piece * nativeWidth;
    SmallVector<Value> values;
    for (ArrayRef<Element> factor : terms)
      values.push_back(site.packer.pack(factor.slice(
          at * results + start, std::min(nativeWidth, results - start))));
    Value &sum = sums[piece];
    // lavapipe orders multiply-adds by step, which takes every sum through
    // memory in each, and keeps a multiply and an add where they are.
    if (site.team.cheapUniformLoads && values.size() == 2 &&
        getElementTypeOrSelf(values[0]).isF32())
      values = {multiply(site.builder, site.loc, values[0], values[1])};
    Value next = reduction.accumulate(site.builder, site.loc, values, sum);
    if (Value condition = live[at].value())
      next = arith::SelectOp::create(site.builder, site.loc, condition, next,
                                     sum ? sum
                                         : emitIdentity(site.builder, site.loc,
                                                        reduction.kind,
                                                        next.getType()));
    sum = next;
  };
  // A native vector of each factor at a time, so that few are live at once.
  for (size_t first = 0; first < live.size(); first += nativeWidth)
    for (size_t piece = 0; piece < sums.size(); ++piece)
      for (size_t at = first; at < std::min(first + nativeWidth, live.size());
           ++at)
        if (!live[at].isFalse())
          step(at, piece);
  Registers result;
  for (Value sum : sums)
    unpack(sum, result);
  return result;
}

} // namespace

DimMap dimsExcept(size_t rank, size_t dim) {
  DimMap dims = llvm::to_vector<4>(llvm::seq(static_cast<int>(rank)));
  dims.erase(dims.begin() + dim);
  return dims;
}

Registers reduce(Site &site, const Reduction &reduction, const Layout &space,
                 ArrayRef<Registers> factors, const Registers &accumulator) {
  Layout reduced = space.project(reduction.reducedDims());
  if (reduced.threadMask() == 0)
    return reduceLocally(site, reduction, space, factors, accumulator);
  Combiner combiner{site, reduction.kind};
  Registers partial = reduceLocally(site, reduction, space, factors, {});
  for (const Layout::Dim &dim : llvm::reverse(reduced.dims()))
    for (const Digit &digit : llvm::reverse(dim.digits))
      if (!digit.inRegister())
        for (const Digit &part : peerDigits(site.team, digit))
          partial = combiner.all(gatherPeers(site, partial, part).registers);
  return combiner(accumulator, partial);
}

Registers scan(Site &site, vector::ScanOp op, const Distributed &source,
               const Registers &initial) {
  Combiner combiner{site, op.getKind()};
  auto axis = static_cast<int>(op.getReductionDim());
  const Layout::Dim &dim = source.layout.dims()[axis];
  DimMap order = dimsExcept(source.layout.dims().size(), axis);
  order.insert(order.begin(), axis);
  SmallVector<int64_t> slots = source.layout.projectRegisters(order);

  // One list of registers for each place along the dimension. Padding comes
  // last, so it reaches no real element.
  size_t width = slots.size() / dim.registers();
  SmallVector<Registers> values(dim.registers(), Registers(width));
  for (auto [slot, element] : llvm::zip_equal(slots, source.registers))
    values[slot / width][slot % width] = element;

  // Going up, each digit merges blocks and notes what precedes each within the
  // merged one. Going down, those prefixes add up.
  struct Level {
    int64_t blocksMerged;
    SmallVector<Registers> before;
  };
  SmallVector<Level> levels;
  SmallVector<Registers> totals = values;
  auto cut = [&](const Registers &flat) {
    SmallVector<Registers> lists(totals.size());
    for (auto [i, element] : llvm::enumerate(flat))
      lists[i / width].push_back(element);
    return lists;
  };
  for (const Digit &digit : llvm::reverse(dim.digits)) {
    if (digit.inRegister()) {
      SmallVector<Registers> merged(totals.size() / digit.size), before;
      for (auto [i, total] : llvm::enumerate(totals)) {
        before.push_back(merged[i / digit.size]);
        merged[i / digit.size] = combiner(before.back(), total);
      }
      levels.push_back({digit.size, before});
      totals = merged;
      continue;
    }
    for (const Digit &part : peerDigits(site.team, digit)) {
      Registers flat, before;
      for (const Registers &total : totals)
        flat.append(total);
      Peers peers = gatherPeers(site, flat, part);
      for (auto [registers, precedes] :
           llvm::zip(peers.registers, peers.precedes))
        before = combiner(before, combiner.when(precedes, registers));
      levels.push_back({1, cut(before)});
      totals = cut(combiner.all(peers.registers));
    }
  }
  SmallVector<Registers> prefixes = {op.getInclusive() ? Registers() : initial};
  for (Level &level : llvm::reverse(levels)) {
    for (auto [i, before] : llvm::enumerate(level.before))
      before = combiner(prefixes[i / level.blocksMerged], before);
    prefixes = level.before;
  }
  if (op.getInclusive())
    for (auto [prefix, value] : llvm::zip_equal(prefixes, values))
      prefix = combiner(prefix, value);
  return Registers(llvm::map_range(slots, [&](size_t slot) {
    return prefixes[slot / width][slot % width];
  }));
}

} // namespace lanewise
