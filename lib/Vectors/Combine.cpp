#include "Vectors/Combine.h"

#include "Dialect/Dialect.h"
#include "Schedule/Policy.h"
#include "Vectors/LaneReduction.h"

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

/// `terms` holds each factor's bytes, by step of the sum and then by result.
Registers addDotProducts(Site &site, const Reduction &reduction,
                         ArrayRef<Registers> terms, size_t results,
                         Registers sums) {
  Type word = site.builder.getI32Type();
  DenseMap<Value, Value> words;
  auto wordOf = [&](const Registers &factor, size_t step, size_t result) {
    Registers bytes;
    for (size_t i = 0; i < nativeWidth; ++i)
      bytes.push_back(factor[(step + i) * results + result]);
    Value vector = site.packer.pack(bytes);
    Value &packed = words[vector];
    return packed
               ? packed
               : packed = PackOp::create(site.builder, site.loc, word, vector);
  };
  auto isUnsigned = [&](size_t i) {
    return isa<arith::ExtUIOp>(reduction.factors[i].value.getDefiningOp());
  };
  sums.resize(results);
  for (size_t step = 0; step * results < terms[0].size(); step += nativeWidth)
    for (auto [result, sum] : llvm::enumerate(sums)) {
      Value left = wordOf(terms[0], step, result),
            right = wordOf(terms[1], step, result);
      Value dot = DotOp::create(site.builder, site.loc, word, left, right,
                                isUnsigned(0), isUnsigned(1));
      sum = {sum.value ? arith::AddIOp::create(site.builder, site.loc,
                                               site.packer.pack(sum), dot)
                       : dot};
    }
  return sums;
}

/// How many steps of a sum to take together so that few factors are live at
/// once: those that lie in one native vector.
size_t stepsTogether(const Site &site, ArrayRef<Registers> terms,
                     size_t results) {
  bool runsAlongSum = llvm::any_of(terms, [&](const Registers &factor) {
    return factor.size() > results && factor[0].value == factor[results].value;
  });
  return runsAlongSum || policyOf(site.team.target).multipliesVectors ||
                 site.team.threads == 1
             ? nativeWidth
             : 1;
}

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

  if (usesDotProducts(reduction, space, site.team.target))
    return addDotProducts(site, reduction, terms, results, partial);

  SmallVector<Value> sums = site.packer.pieces(partial);
  sums.resize(llvm::divideCeil(results, nativeWidth));
  auto step = [&](size_t at, size_t piece) {
    size_t start = piece * nativeWidth;
    SmallVector<Value> values;
    for (ArrayRef<Element> factor : terms)
      values.push_back(site.packer.pack(factor.slice(
          at * results + start, std::min(nativeWidth, results - start))));
    Value &sum = sums[piece];
    if (site.team.target.has(Quirk::SlowMultiplyAdds) && values.size() == 2 &&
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
  size_t together = stepsTogether(site, terms, results);
  for (size_t first = 0; first < live.size(); first += together)
    for (size_t piece = 0; piece < sums.size(); ++piece)
      for (size_t at = first; at < std::min(first + together, live.size());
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

bool suitsDotProducts(const Reduction &reduction, const Target &target) {
  return target.has(Feature::IntegerDotProduct) &&
         reduction.kind == CombiningKind::ADD &&
         reduction.factors.size() == 2 &&
         getElementTypeOrSelf(reduction.accumulator.value).isInteger(32) &&
         llvm::all_of(reduction.factors, [](const Reduction::Operand &factor) {
           return getElementTypeOrSelf(beforeWidening(factor.value))
               .isInteger(8);
         });
}

bool usesDotProducts(const Reduction &reduction, const Layout &space,
                     const Target &target) {
  if (!suitsDotProducts(reduction, target))
    return false;
  Layout reduced = space.project(reduction.reducedDims());
  int64_t places = reduced.numRegisters()
                   << llvm::popcount<uint64_t>(reduced.threadMask());
  return reduced.numRegisters() % nativeWidth == 0 &&
         places == llvm::product_of(reduced.shape());
}

Registers reduce(Site &site, const Reduction &reduction, const Layout &space,
                 ArrayRef<Registers> factors, const Registers &accumulator) {
  Layout reduced = space.project(reduction.reducedDims());
  if (reduced.threadMask() == 0)
    return reduceLocally(site, reduction, space, factors, accumulator);
  Combiner combiner{site, reduction.kind};
  Registers partial = reduceLocally(site, reduction, space, factors, {});
  // The lowest bits of the thread index are a cluster of neighbouring lanes.
  int64_t cluster =
      std::min(int64_t{1} << llvm::countr_one<uint64_t>(reduced.threadMask()),
               site.team.lanes);
  if (reducesLanes(site.team.target) &&
      canReduceLanes(getElementTypeOrSelf(partial.front().value), cluster))
    for (Element &each : partial)
      each = {reduceLanes(site.builder, site.loc, reduction.kind,
                          site.packer.pack(each), cluster)};
  else
    cluster = 1;
  for (const Layout::Dim &dim : llvm::reverse(reduced.dims()))
    for (const Digit &digit : llvm::reverse(dim.digits)) {
      if (digit.inRegister())
        continue;
      int64_t done =
          std::clamp<int64_t>(cluster / digit.threadStride, 1, digit.size);
      for (const Digit &part : peerDigits(
               site.team, {digit.size / done, digit.threadStride * done}))
        partial = combiner.all(gatherPeers(site, partial, part).registers);
    }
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
