#include "Import/TMTensor/MergeSort.h"

#include "Analysis/View.h"
#include "Schedule/Policy.h"
#include "lanewise/Program.h"

using namespace mlir;

namespace lanewise {
namespace {

/// A burst is what a thread sorts in registers, and later merges without a
/// loop. Its code grows with the square, so slow compilers get the short one.
constexpr int64_t longBurst = 8, shortBurst = 4;
/// On a CPU a bisection costs as much as merging ten elements, and nothing is
/// gained by more threads, so each merges up to this many.
constexpr int64_t longestPartOnCpu = 64;
/// A selection sorts the winners of its blocks again while that leaves no more
/// than one in so many, and at most this often.
constexpr int64_t leastThinning = 4, mostSelections = 3;

int64_t log2(int64_t value) { return llvm::Log2_64_Ceil(value); }

int64_t bytesOf(Type element) {
  auto complex = dyn_cast<ComplexType>(element);
  return complex ? 2 * bytesOf(complex.getElementType())
                 : storageBytes(element);
}

/// One row of some buffers of rank 2: the keys, and perhaps the positions.
struct Row {
  ArrayRef<Value> buffers;
  Index row;
};

/// Sorted runs lie side by side. One at `level` comes from 2^level elements of
/// the input, and has as many but for the last of a line, or a selection.
class Sorter {
public:
  Sorter(KernelWriter &writer, const SortRequest &request)
      : writer(writer), builder(writer.builder), index(writer.index),
        request(request), shape(sizesOf(index, request.keys.front())),
        length(shape.pop_back_val()), lines(writer.product(shape)) {
    for (Value key : request.keys)
      types.push_back(getElementTypeOrSelf(key));
    if (request.needsPositions)
      types.push_back(builder.getI32Type());
    const Target &target = writer.target;
    bool waitsForLoads = policyOf(target).waitsForLoads;
    burst = request.isCheap && waitsForLoads ? longBurst : shortBurst;
    longestPart = waitsForLoads ? burst : longestPartOnCpu;
    threads = policyOf(target).threads(target);
    int64_t bytes = llvm::sum_of(llvm::map_range(types, bytesOf));
    int64_t room = target.workgroupBytes - exchangeReserve(threads);
    largestTile = std::clamp(powerOfTwoBelow(room / (2 * bytes)), 2 * burst,
                             threads * longestPart * (waitsForLoads ? 1 : 4));
    logKept = log2(std::clamp<int64_t>(request.wanted.value_or(maxDimension),
                                       burst, maxDimension));
  }

  Arrays run() {
    Arrays inputs = llvm::map_to_vector(request.keys, [&](Value key) {
      return writer.reshaped(writer.bufferOf(key), {lines, length});
    });
    int64_t logTile = log2(largestTile);
    for (int64_t round = 1; round < mostSelections && !fitsOneBlock() &&
                            (leastThinning << logKept) <= largestTile;
         ++round) {
      Index winners = keptAt(constant(logTile));
      Arrays best = views(allocate(winners));
      sortBlocks(inputs, best, constant(logTile));
      inputs = best;
      length = winners;
    }
    Arrays sorted =
        fitsOneBlock() ? sortInBlocks(inputs) : sortByPasses(inputs);
    return llvm::map_to_vector(
        sorted, [&](Value buffer) { return writer.tensorOf(buffer); });
  }

private:
  Num constant(int64_t value) { return writer.word(value); }
  Index power(Num exponent) { return writer.indexOf(constant(1) << exponent); }
  bool fitsOneBlock() { return writer.most(length) <= largestTile; }

  /// The level at which one run covers a line.
  Num topLevel() {
    Index level = log2(burst);
    for (int64_t span = burst;
         span < std::min<int64_t>(writer.most(length), maxDimension); span *= 2)
      level += index.select(index.less(span, length), 1, 0);
    return writer.word(level);
  }

  /// The elements in all runs of a line.
  Index keptAt(Num level) {
    if (!request.wanted)
      return length;
    Index span = power(level), run = power(min(level, logKept));
    return index.mul(index.floorDiv(length, span), run) +
           index.min(index.mod(length, span), run);
  }

  Arrays allocate(const Index &columns) {
    Indices sizes = shape;
    sizes.push_back(columns);
    return llvm::map_to_vector(
        types, [&](Type type) { return writer.allocate(type, sizes); });
  }

  Arrays views(ArrayRef<Value> buffers) {
    return llvm::map_to_vector(buffers, [&](Value buffer) {
      return writer.reshaped(buffer,
                             {lines, sizeOf(index, buffer, shape.size())});
    });
  }

  Arrays sortInBlocks(ArrayRef<Value> inputs) {
    Arrays sorted =
        allocate(request.wanted ? index.min(length, *request.wanted) : length);
    sortBlocks(inputs, views(sorted), topLevel());
    return sorted;
  }

  /// Passes go to and fro between two sets of buffers, two to each trip of a
  /// loop. If their number is not known, smaller blocks make it even.
  Arrays sortByPasses(ArrayRef<Value> inputs) {
    Num top = topLevel(), level = min(top, log2(largestTile));
    if (!length.isConstant())
      level = level - ((top - level) & 1);
    Index columns = index.ceilDiv(keptAt(level), burst) * burst;
    Arrays sorted = allocate(columns);
    Arrays home = views(sorted), away = views(allocate(columns));
    bool isOdd = length.isConstant() && *(top - level).asInteger() % 2 == 1;
    sortBlocks(inputs, isOdd ? away : home, level);
    if (isOdd) {
      mergeLines(away, home, level);
      level = level + 1;
    }
    writer.forSteps(writer.indexOf((top - level) >> 1), {},
                    [&](const Index &trip, const Nums &) {
                      Num now = level + writer.word(trip * 2);
                      mergeLines(home, away, now);
                      mergeLines(away, home, now + 1);
                      return Nums();
                    });
    return sorted;
  }

  /// Of the elements that one thread merges, from runs at `level`.
  Num logPart(Num level) {
    if (longestPart == burst)
      return constant(log2(burst));
    return min(level + 1, std::min(logKept, log2(longestPart)));
  }

  /// One pass, as a dispatch.
  void mergeLines(ArrayRef<Value> from, ArrayRef<Value> to, Num level) {
    Index parts = index.ceilDiv(keptAt(level + 1), power(logPart(level)));
    writer.forThreads({lines, parts}, [&](const Indices &at) {
      mergePart({from, at[0]}, {to, at[0]}, level, writer.word(at[1]),
                [&](Num first) { return writer.word(length) - first; });
    });
  }

  /// Smaller for small problems, and for short lines until they fill the
  /// device.
  int64_t tileFor(Num level) {
    std::optional<int64_t> known = level.asInteger();
    if (!known)
      return std::min(
          largestTile,
          std::max(powerOfTwoAbove(std::min(writer.most(length), largestTile)),
                   fewestThreads(writer.target) * burst));
    int64_t block = int64_t{1} << *known;
    int64_t perGroup =
        powerOfTwoBelow(writer.most(lines) / enoughWorkgroups(writer.target));
    int64_t fewest = fewestThreads(writer.target) * burst;
    return std::min(largestTile,
                    std::max(block * std::min(perGroup, largestTile), fewest));
  }

  /// Makes runs at `level` in workgroup memory. A workgroup takes one block of
  /// that length from each of as many lines as fit its tile.
  void sortBlocks(ArrayRef<Value> inputs, ArrayRef<Value> outputs, Num level) {
    int64_t tile = tileFor(level);
    Index block = power(level), perGroup = power(log2(tile) - level);
    Num logRun = min(level, logKept);
    Index columns = sizeOf(index, outputs.front(), 1);
    Indices groups = {index.ceilDiv(lines, perGroup),
                      index.ceilDiv(length, block)};
    int64_t team =
        std::clamp(tile / burst, fewestThreads(writer.target), threads);
    writer.forWorkgroups(groups, team, [&](const Indices &group) {
      Index firstLine = index.mul(group[0], perGroup);
      Num start = writer.word(index.mul(group[1], block));
      auto lineOf = [&](Num slot) { return firstLine + writer.indexOf(slot); };
      auto columnOf = [&](Num at) {
        return start + (at & (writer.word(block) - 1));
      };
      auto remaining = [&](Num at) {
        Value exists = index.emit(index.less(lineOf(at >> level), lines));
        return select(builder(exists), writer.word(length) - columnOf(at), 0);
      };
      // Passes go to and fro between the two rows.
      Arrays shared = llvm::map_to_vector(
          types, [&](Type type) { return writer.allocate(type, {2, tile}); });

      writer.forThreads({tile / burst}, [&](const Indices &thread) {
        Num at = writer.word(thread[0]) * burst, count = remaining(at);
        writer.when(Predicate((count > 0).value()), [&] {
          store(sortBurst({inputs, lineOf(at >> level)}, columnOf(at), count),
                {shared, 0}, thread[0] * burst);
        });
      });
      Index passes = writer.indexOf(level - log2(burst));
      writer.forSteps(passes, {}, [&](const Index &pass, const Nums &) {
        Num now = writer.word(pass) + log2(burst);
        Num logKeptAfter = log2(tile) - max(now + 1 - logKept, 0);
        writer.forThreads({power(logKeptAfter - logPart(now))},
                          [&](const Indices &part) {
                            mergePart({shared, index.mod(pass, 2)},
                                      {shared, index.mod(pass + 1, 2)}, now,
                                      writer.word(part[0]), remaining);
                          });
        return Nums();
      });
      writer.forThreads(
          {index.mul(perGroup, power(logRun))}, [&](const Indices &element) {
            Num at = writer.word(element[0]), slot = at >> logRun;
            Num within = at - (slot << logRun);
            Num column = (writer.word(group[1]) << logRun) + within;
            Num isWanted = (within < remaining(slot << level)) &
                           (column < writer.word(columns));
            writer.when(Predicate(isWanted.value()), [&] {
              store({load({shared, index.mod(passes, 2)}, element[0])},
                    {outputs, lineOf(slot)}, writer.indexOf(column));
            });
          });
    });
  }

  Nums load(const Row &from, const Index &column) {
    return llvm::map_to_vector<3>(from.buffers, [&](Value buffer) {
      return writer.load(buffer, {from.row, column});
    });
  }

  Nums loadKeys(const Row &from, Num column) {
    return load({from.buffers.take_front(request.keys.size()), from.row},
                writer.indexOf(column));
  }

  /// Buffer by buffer, so that neighbours join into wide stores.
  void store(ArrayRef<Nums> elements, const Row &to, const Index &column) {
    for (auto [which, buffer] : llvm::enumerate(to.buffers))
      for (auto [i, element] : llvm::enumerate(elements))
        writer.store(element[which], buffer, {to.row, column + i});
  }

  static Nums choose(Num condition, const Nums &a, const Nums &b) {
    Nums chosen;
    for (auto [first, second] : llvm::zip_equal(a, b))
      chosen.push_back(select(condition, first, second));
    return chosen;
  }

  /// Only neighbours change places, which keeps equal elements in order. Past
  /// the `count` that are left in the line, the last is repeated.
  SmallVector<Nums> sortBurst(const Row &from, Num start, Num count) {
    bool isWhole = index.facts(length).multiple >= burst;
    SmallVector<Nums> elements;
    for (int64_t i = 0; i < burst; ++i) {
      Num column = start + (isWhole ? constant(i) : min(count - 1, i));
      elements.push_back(load(from, isWhole ? writer.indexOf(start) + i
                                            : writer.indexOf(column)));
      if (from.buffers.size() < types.size())
        elements.back().push_back(column);
    }
    for (int64_t round = 0; round < burst; ++round)
      for (int64_t i = round % 2; i + 1 < burst; i += 2) {
        Nums first = elements[i], second = elements[i + 1];
        Num swaps = request.precedes(second, first);
        if (!isWhole)
          swaps = swaps & (count > i + 1);
        elements[i] = choose(swaps, second, first);
        elements[i + 1] = choose(swaps, first, second);
      }
    return elements;
  }

  /// How many of the first `taken` elements of the merged run come from the
  /// run at `left`.
  Num bisect(const Row &from, Num left, Num leftCount, Num right,
             Num rightCount, Num taken) {
    return writer.repeatWhile(
        {max(taken - rightCount, 0), min(taken, leftCount)},
        [](const Nums &range) { return range[0] < range[1]; },
        [&](const Nums &range) -> Nums {
          Num middle = (range[0] + range[1]) >> 1;
          Nums own = loadKeys(from, left + middle);
          Num isPast =
              request.precedes(loadKeys(from, right + taken - 1 - middle), own);
          return {select(isPast, range[0], middle + 1),
                  select(isPast, middle, range[1])};
        })[0];
  }

  /// One thread's part of a pass. `remaining` tells how many elements of its
  /// line the input has from some place on. Whatever the order says, only
  /// elements of the two runs are read.
  void mergePart(const Row &from, const Row &to, Num level, Num part,
                 function_ref<Num(Num)> remaining) {
    Num logRun = min(level, logKept), logMerged = min(level + 1, logKept);
    Num run = constant(1) << logRun;
    Num place = (part << (logPart(level) - log2(burst))) * burst;
    Num pair = place >> logMerged, taken = place - (pair << logMerged);
    Num rest = remaining(pair << (level + 1));
    Num leftCount = clamp(rest, 0, run);
    Num rightCount = clamp(rest - (constant(1) << level), 0, run);
    Num left = pair << (logRun + 1), right = left + leftCount;
    Num end = right + rightCount, count = leftCount + rightCount - taken;

    writer.when(Predicate((count > 0).value()), [&] {
      auto peek = [&](Num at) { return loadKeys(from, min(at, end - 1)); };
      Num fromLeft = bisect(from, left, leftCount, right, rightCount, taken);
      Index bursts = 1;
      if (longestPart > burst)
        bursts = writer.indexOf(
            (min(count, constant(1) << logPart(level)) + (burst - 1)) / burst);
      Nums start = {left + fromLeft, right + taken - fromLeft};
      start.append(peek(start[0]));
      start.append(peek(start[1]));
      writer.forSteps(bursts, start, [&](const Index &step, const Nums &state) {
        size_t keys = request.keys.size();
        Num a = state[0], b = state[1];
        Nums atA(ArrayRef(state).slice(2, keys)),
            atB(ArrayRef(state).take_back(keys));
        SmallVector<Nums> merged;
        for (int64_t i = 0; i < burst; ++i) {
          Num takesB = (b < end) & ((a >= right) | request.precedes(atB, atA));
          Num at = select(takesB, b, a);
          merged.push_back(choose(takesB, atB, atA));
          if (request.needsPositions)
            merged.back().push_back(
                writer.load(from.buffers.back(),
                            {from.row, writer.indexOf(min(at, end - 1))}));
          Nums next = peek(at + 1);
          a = select(takesB, a, at + 1);
          b = select(takesB, at + 1, b);
          atA = choose(takesB, atA, next);
          atB = choose(takesB, next, atB);
        }
        store(merged, to, writer.indexOf(place) + step * burst);
        return llvm::to_vector<3>(llvm::concat<Num>(Nums{a, b}, atA, atB));
      });
    });
  }

  KernelWriter &writer;
  numbers::NumBuilder &builder;
  IndexBuilder &index;
  const SortRequest &request;
  /// Of the keys without their last dimension, which is `length`.
  Indices shape;
  Index length, lines;
  SmallVector<Type> types;
  /// All powers of two.
  int64_t burst, longestPart, threads, largestTile;
  int64_t logKept;
};

} // namespace

Arrays mergeSort(KernelWriter &writer, const SortRequest &request) {
  return Sorter(writer, request).run();
}

} // namespace lanewise
