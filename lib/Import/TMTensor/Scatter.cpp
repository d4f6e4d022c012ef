// An entry is the part of an update that has one place along the indexed
// dimensions: a slice along the others, with a thread for each element.
//
// Entries that may share a place are sorted by it, and the first of each place
// applies them all in order. That takes any body, and gives the same bits in
// every run, which atomics on floats would not.

#include "Analysis/View.h"
#include "Import/Checks.h"
#include "Import/TMTensor/Bodies.h"
#include "Import/TMTensor/MergeSort.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

using namespace mlir;
using vector::CombiningKind;

namespace lanewise {
namespace {

/// The key of an entry that is out of range.
constexpr int64_t nowhere = -1;
/// With an associative body and more entries than this, each chunk of them that
/// has one place is first combined by a thread of its own.
constexpr int64_t mostEntriesInOrder = 1024;
constexpr int64_t longestChunk = 256;

std::optional<arith::AtomicRMWKind> atomicFor(const Combination &combination,
                                              const Target &target) {
  using enum arith::AtomicRMWKind;
  bool isNative =
      combination.total.isInteger(32) ||
      (combination.total.isInteger(64) && target.has(Feature::Int64Atomics));
  constexpr std::pair<CombiningKind, arith::AtomicRMWKind> atomics[] = {
      {CombiningKind::ADD, addi},   {CombiningKind::AND, andi},
      {CombiningKind::OR, ori},     {CombiningKind::MINSI, mins},
      {CombiningKind::MAXSI, maxs}, {CombiningKind::MINUI, minu},
      {CombiningKind::MAXUI, maxu}};
  for (auto [kind, atomic] : atomics)
    if (isNative && combination.kind == kind)
      return atomic;
  return std::nullopt;
}

class Scatterer {
public:
  Scatterer(KernelWriter &writer, tm_tensor::ScatterOp op, Value output)
      : writer(writer), builder(writer.builder), index(writer.index), op(op),
        combination(builder, *op.getBody()), updates(op.getInputs()[0]),
        indices(op.getInputs()[1]), output(output),
        sizes(sizesOf(index, output)), window(sizesOf(index, updates)),
        entries{window.front()} {
    window.erase(window.begin());
    missing = sizes.size() - window.size();
    window.insert(window.begin(), missing, 1);
    for (auto [dim, extent] : llvm::enumerate(window))
      (isIndexed(dim) ? entries : slice).push_back(extent);
    count = writer.product(entries);
    // Near the square root, which makes the longest loop short.
    entriesPerChunk =
        std::min(powerOfTwoBelow(std::llround(std::sqrt(writer.most(count)))),
                 longestChunk);
  }

  void run() {
    if (writer.options.checks)
      checkSizes();
    // Different indices do not keep longer windows from overlapping.
    bool isDisjoint = op.getUniqueIndices() && count == entries.front();
    if (isDisjoint || writer.most(entries.front()) <= 1)
      return applyEach([&](Num update, const Indices &at) {
        finish(combination(update, current(at)), at);
      });
    if (auto atomic = atomicFor(combination, writer.target))
      return applyEach([&](Num update, const Indices &at) {
        memref::AtomicRMWOp::create(builder, *atomic, update.value(), output,
                                    index.emitAll(at));
      });
    sortEntries();
    if (op.getBody()->getArgument(1).use_empty())
      return applyLast();
    applyInOrder();
  }

private:
  bool isIndexed(size_t dim) {
    return llvm::is_contained(op.getDimensionMap(), dim);
  }

  void checkSizes() {
    for (auto [dim, extent, size] : llvm::enumerate(window, sizes))
      if (!isIndexed(dim))
        require(index, op, index.less(extent, size + 1),
                "has sizes that disagree: an update has {0} elements along "
                "dimension " +
                    Twine(dim) + " of its output, whose size is {1}",
                {extent, size});
  }

  /// All coordinates, from those along the indexed dimensions and the others.
  Indices interleave(ArrayRef<Index> indexed, ArrayRef<Index> others) {
    Indices coords;
    for (size_t dim = 0; dim < sizes.size(); ++dim)
      coords.push_back((isIndexed(dim) ? indexed : others).consume_front());
    return coords;
  }

  Indices indexedSizes() {
    Indices kept;
    for (auto [dim, size] : llvm::enumerate(sizes))
      if (isIndexed(dim))
        kept.push_back(size);
    return kept;
  }

  /// Where an entry goes along the indexed dimensions, and whether that exists.
  std::pair<Indices, Predicate> placeOf(const Index &entry) {
    Indices place = index.delinearize(entry, entries);
    Index update = place.front();
    place.erase(place.begin());
    ArrayRef<int64_t> map = op.getDimensionMap();
    for (auto [column, dim] : llvm::enumerate(map))
      place[llvm::count_if(map, [&](int64_t other) { return other < dim; })] +=
          writer.indexOf(
              writer.load(indices, {update, static_cast<int64_t>(column)}));
    Predicate inside;
    if (writer.options.checks) {
      for (auto [coord, size] : llvm::zip_equal(place, indexedSizes()))
        inside = index.both(inside, index.inRange(coord, size));
      require(index, op, inside, "has an index that is out of range");
    }
    return {place, inside};
  }

  Num updateOf(const Index &entry, ArrayRef<Index> inSlice) {
    Indices parts = index.delinearize(entry, entries);
    Indices coords = interleave(ArrayRef(parts).drop_front(), inSlice);
    coords.erase(coords.begin(), coords.begin() + missing);
    coords.insert(coords.begin(), parts.front());
    return convert(writer.load(updates, coords), combination.total);
  }

  Num current(const Indices &at) {
    return convert(writer.load(output, at), combination.total);
  }

  void finish(Num total, const Indices &at) {
    writer.store(convert(total, getElementTypeOrSelf(output)), output, at);
  }

  /// A thread for each element of `outer` slices.
  void forSlices(const Index &outer,
                 function_ref<void(const Index &, ArrayRef<Index>)> body) {
    Indices counts = slice;
    counts.insert(counts.begin(), outer);
    writer.forThreads(counts, [&](const Indices &at) {
      body(at.front(), ArrayRef(at).drop_front());
    });
  }

  void applyEach(function_ref<void(Num, const Indices &)> apply) {
    forSlices(count, [&](const Index &entry, ArrayRef<Index> inSlice) {
      auto [place, inside] = placeOf(entry);
      writer.when(inside, [&] {
        apply(updateOf(entry, inSlice), interleave(place, inSlice));
      });
    });
  }

  void sortEntries() {
    Value keys =
        writer.generate(builder.getI32Type(), count, [&](const Indices &entry) {
          auto [place, inside] = placeOf(entry[0]);
          return writer.word(index.select(
              inside, index.linearize(place, indexedSizes()), nowhere));
        });
    Arrays sorted = mergeSort(
        writer,
        {.keys = {keys},
         .precedes = [](const Nums &a, const Nums &b) { return a[0] < b[0]; },
         .isCheap = true,
         .needsPositions = true});
    sortedKeys = sorted[0];
    sortedEntries = sorted[1];
  }

  Num keyAt(const Index &rank) { return writer.load(sortedKeys, rank); }

  Num updateAt(const Index &rank, ArrayRef<Index> inSlice) {
    return updateOf(naturalIndex(writer.load(sortedEntries, rank)), inSlice);
  }

  /// Saying that it is not negative keeps the divisions short.
  Index naturalIndex(Num word) { return writer.indexOf(word & INT32_MAX); }

  /// Whether an entry of this rank exists, and has this key.
  Num hasKey(const Index &rank, Num key) {
    Value exists = index.emit(index.inRange(rank, count));
    Index safe = index.min(index.max(rank, 0), count - 1);
    return builder(exists) & (keyAt(safe) == key);
  }

  /// A thread for each element of each place, as the first of its entries or,
  /// with `side` 1, the last.
  void forPlaces(int64_t side,
                 function_ref<Num(const Index &, ArrayRef<Index>, Num)> fold) {
    forSlices(count, [&](const Index &rank, ArrayRef<Index> inSlice) {
      Num key = keyAt(rank);
      Num isEnd = ~hasKey(rank + side, key) & (key != nowhere);
      writer.when(Predicate(isEnd.value()), [&] {
        Indices at = interleave(
            index.delinearize(naturalIndex(key), indexedSizes()), inSlice);
        finish(fold(rank, inSlice, current(at)), at);
      });
    });
  }

  void applyLast() {
    forPlaces(1, [&](const Index &rank, ArrayRef<Index> inSlice, Num old) {
      return combination(updateAt(rank, inSlice), old);
    });
  }

  /// Leaves undefined the totals of chunks that have several places.
  Value totalChunks() {
    Indices shape = slice;
    shape.insert(shape.begin(), index.floorDiv(count, entriesPerChunk));
    Value totals = writer.allocate(combination.total, shape);
    writer.forThreads(shape, [&](const Indices &at) {
      Index first = at.front() * entriesPerChunk;
      ArrayRef<Index> inSlice = ArrayRef(at).drop_front();
      Num isWhole = keyAt(first) == keyAt(first + (entriesPerChunk - 1));
      writer.when(Predicate(isWhole.value()), [&] {
        Nums total = writer.forSteps(
            entriesPerChunk - 1, {updateAt(first, inSlice)},
            [&](const Index &step, const Nums &sum) -> Nums {
              return {combination(updateAt(first + step + 1, inSlice), sum[0])};
            });
        writer.store(total[0], totals, at);
      });
    });
    return totals;
  }

  void applyInOrder() {
    Value totals;
    if (combination.isAssociative && writer.most(count) > mostEntriesInOrder)
      totals = totalChunks();
    forPlaces(-1, [&](const Index &first, ArrayRef<Index> inSlice, Num old) {
      Num key = keyAt(first);
      auto step = [&](const Nums &state) -> Nums {
        Index rank = naturalIndex(state[0]);
        Num skips = builder.integer(builder.getI1Type(), 0);
        if (totals)
          skips = (state[0] % entriesPerChunk == 0) &
                  hasKey(rank + (entriesPerChunk - 1), key);
        Num term = writer.either(
            Predicate(skips.value()),
            [&] {
              Indices at(inSlice);
              at.insert(at.begin(), index.floorDiv(rank, entriesPerChunk));
              return writer.load(totals, at);
            },
            [&] { return updateAt(rank, inSlice); });
        return {state[0] + select(skips, writer.word(entriesPerChunk), 1),
                combination(term, state[1])};
      };
      return writer.repeatWhile(
          {writer.word(first), old},
          [&](const Nums &state) {
            return hasKey(naturalIndex(state[0]), key);
          },
          step)[1];
    });
  }

  KernelWriter &writer;
  numbers::NumBuilder &builder;
  IndexBuilder &index;
  tm_tensor::ScatterOp op;
  Combination combination;
  Value updates, indices, output, sortedKeys, sortedEntries;
  /// Of the output, and of one update along each of its dimensions. An update
  /// lacks the first `missing` of those.
  Indices sizes, window;
  size_t missing;
  /// The number of updates and the window along the indexed dimensions, whose
  /// product is `count`; and the window along the others.
  Indices entries, slice;
  Index count;
  int64_t entriesPerChunk = 1;
};

} // namespace

Arrays lower(KernelWriter &writer, tm_tensor::ScatterOp op) {
  Value output = op.getOutputs().front();
  auto type = dyn_cast<RankedTensorType>(output.getType());
  // This copies the tensor only if it is still needed.
  if (type)
    output = bufferization::ToBufferOp::create(
        writer.builder, MemRefType::get(type.getShape(), type.getElementType()),
        output);
  Scatterer(writer, op, output).run();
  return {type ? writer.tensorOf(output) : Value()};
}

} // namespace lanewise
