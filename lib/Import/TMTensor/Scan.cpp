// A workgroup takes some lines, and goes along them a tile at a time with a
// running total. Where lines are too few to fill the device, they are cut into
// chunks: one kernel totals each chunk, a second scans those totals, and a
// third scans each chunk from the total before it.

#include "Analysis/View.h"
#include "Import/TMTensor/Bodies.h"
#include "Vectors/Decompose.h"
#include "Vectors/Reduction.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Each access of a thread needs a scan across the threads, so code grows with
/// their number. Four keep enough loads under way.
constexpr int64_t accessesPerThread = 4, widestAccessBytes = 16;
/// Neighbouring lines that a tile takes: 128 bytes of `f32`.
constexpr int64_t mostColumns = 32;
/// Chunks read the input twice and add two dispatches, so they have to bring
/// at least this many times the workgroups.
constexpr int64_t fewestChunks = 4;
/// A thread that has a chunk to itself takes at least this many elements.
constexpr int64_t shortestChunk = 256;

/// One kernel. The buffers have one shape but along the scan.
struct Pass {
  Value input;
  /// Gets every running total, or else only the last of each chunk.
  Value output;
  bool onlyTotals = false;
  /// Null, or for each chunk the total up to its end.
  Value before;
  Index length, chunks, stepsPerChunk;
};

class Scanner {
public:
  /// `sizes` has the lines before the scanned dimension and those after it,
  /// where there are several.
  Scanner(KernelWriter &writer, const Combination &combination,
          ArrayRef<Index> sizes, size_t along)
      : writer(writer), builder(writer.builder), index(writer.index),
        combination(combination), sizes(sizes), along(along),
        tile(sizes.size(), 1) {
    if (combination.kind)
      chooseTile();
  }

  void run(Value input, Value output, bool maySplit) {
    Index length = sizes[along], steps = index.ceilDiv(length, tile[along]);
    Pass pass = {input, output, false, {}, length, 1, steps};
    Index chunks = maySplit ? chunksFor(steps) : 1;
    if (chunks.is(1))
      return emit(pass);
    pass.stepsPerChunk = index.max(index.ceilDiv(steps, chunks), 1);
    pass.chunks = index.ceilDiv(steps, pass.stepsPerChunk);
    Indices fewer = sizes;
    fewer[along] = pass.chunks;
    Value totals = writer.allocate(combination.total, fewer);
    writer.when(index.less(1, pass.chunks), [&] {
      Pass first = pass;
      first.output = totals;
      first.onlyTotals = true;
      emit(first);
      Scanner(writer, combination, fewer, along)
          .run(totals, totals, /*maySplit=*/false);
    });
    pass.before = totals;
    emit(pass);
  }

private:
  void chooseTile() {
    const Target &target = writer.target;
    threads = policyOf(target).threads(target);
    int64_t perAccess = widestAccessBytes / storageBytes(combination.total);
    if (index.facts(sizes.back()).multiple % perAccess != 0)
      perAccess = 1;
    // Without shuffles, each step of such a scan takes barriers.
    int64_t accesses = target.subgroupSize > 1 ? accessesPerThread : 1;
    int64_t room = threads * accesses * perAccess;
    for (size_t dim = sizes.size(); dim-- > 0;) {
      int64_t limit = dim > along ? std::min(room, mostColumns) : room;
      tile[dim] = powerOfTwoAbove(std::min(writer.most(sizes[dim]), limit));
      room /= tile[dim];
    }
    threads = std::clamp(llvm::product_of(tile) / accesses,
                         fewestThreads(target), threads);
  }

  Indices tilesOfLines() {
    Indices counts;
    for (auto [size, length] : llvm::zip_equal(sizes, tile))
      counts.push_back(index.ceilDiv(size, length));
    counts[along] = 1;
    return counts;
  }

  Index chunksFor(const Index &steps) {
    if (!combination.isAssociative)
      return 1;
    int64_t enough = enoughWorkgroups(writer.target);
    Index most = steps;
    if (!combination.kind) {
      enough *= usualThreads(writer.target);
      most = index.floorDiv(steps, shortestChunk);
    }
    Index tiles = index.max(writer.product(tilesOfLines()), 1);
    Index chunks = index.min(index.floorDiv(enough, tiles), most);
    return index.select(index.less(chunks, fewestChunks), 1, chunks);
  }

  void emit(const Pass &pass) {
    Indices counts = tilesOfLines();
    counts[along] = pass.chunks;
    if (combination.kind)
      writer.forWorkgroups(counts, threads,
                           [&](const Indices &at) { scanTiles(pass, at); });
    else
      writer.forThreads(counts,
                        [&](const Indices &at) { scanElements(pass, at); });
  }

  Indices movedTo(Indices coords, const Index &position) const {
    coords[along] = position;
    return coords;
  }

  /// One thread takes a chunk of one line, in order.
  void scanElements(const Pass &pass, const Indices &at) {
    const Index &chunk = at[along];
    Index first = index.mul(chunk, pass.stepsPerChunk);
    Index count = index.min(pass.stepsPerChunk, pass.length - first);
    auto keep = [&](Num total, const Index &position) {
      if (!pass.onlyTotals)
        writer.store(total, pass.output, movedTo(at, position));
      return Nums{total};
    };
    writer.when(index.less(0, count), [&] {
      Num element = writer.load(pass.input, movedTo(at, first));
      Num start = writer.either(
          pass.before ? index.less(0, chunk) : false,
          [&] {
            return combination(writer.load(pass.before, movedTo(at, chunk - 1)),
                               element);
          },
          [&] { return element; });
      Nums end =
          writer.forSteps(count - 1, keep(start, first),
                          [&](const Index &step, const Nums &total) {
                            Index position = first + step + 1;
                            Num next =
                                writer.load(pass.input, movedTo(at, position));
                            return keep(combination(total[0], next), position);
                          });
      if (pass.onlyTotals)
        writer.store(end[0], pass.output, at);
    });
  }

  Num identity(Type type) {
    return builder(
        emitIdentity(builder, builder.getLoc(), *combination.kind, type));
  }

  Num read(Value buffer, const Indices &coords, ArrayRef<int64_t> shape) {
    Type element = getElementTypeOrSelf(buffer);
    Value vector = vector::TransferReadOp::create(
        builder, VectorType::get(shape, element), buffer, index.emitAll(coords),
        identity(element).value());
    return convert(builder(vector), combination.total);
  }

  void write(Num vector, Value buffer, const Indices &coords) {
    vector::TransferWriteOp::create(
        builder, convert(vector, getElementTypeOrSelf(buffer)).value(), buffer,
        index.emitAll(coords));
  }

  void scanTiles(const Pass &pass, Indices at) {
    Index chunk = at[along];
    for (auto [coord, length] : llvm::zip_equal(at, tile))
      coord = coord * length;
    Index first = index.mul(chunk, pass.stepsPerChunk);
    Index steps = index.min(pass.stepsPerChunk,
                            index.ceilDiv(pass.length, tile[along]) - first);
    // The totals have the rank of a tile, and one element along the scan.
    Shape thin = tile, across = tile;
    thin[along] = 1;
    across.erase(across.begin() + along);
    Num none = identity(VectorType::get(thin, combination.total));
    Num start = writer.either(
        pass.before ? index.less(0, chunk) : false,
        [&] { return read(pass.before, movedTo(at, chunk - 1), thin); },
        [&] { return none; });
    Nums end = writer.forSteps(
        steps, {start}, [&](const Index &step, const Nums &total) -> Nums {
          Indices coords = movedTo(at, (first + step) * tile[along]);
          Num elements = read(pass.input, coords, tile);
          if (pass.onlyTotals)
            return {combination(total[0], totalOf(elements, across))};
          auto scan = vector::ScanOp::create(
              builder, *combination.kind, elements.value(),
              identity(VectorType::get(across, combination.total)).value(),
              along, /*inclusive=*/true);
          Value earlier = vector::BroadcastOp::create(builder, elements.type(),
                                                      total[0].value());
          write(combination(builder(earlier), builder(Value(scan.getDest()))),
                pass.output, coords);
          return {combination(
              total[0],
              builder(reshape(builder, scan.getAccumulatedValue(), thin)))};
        });
    if (pass.onlyTotals)
      write(end[0], pass.output, movedTo(at, chunk));
  }

  Num totalOf(Num elements, ArrayRef<int64_t> across) {
    Type type = across.empty() ? combination.total
                               : VectorType::get(across, combination.total);
    Value total = vector::MultiDimReductionOp::create(
        builder, *combination.kind, elements.value(), identity(type).value(),
        ArrayRef{static_cast<int64_t>(along)});
    Shape thin = tile;
    thin[along] = 1;
    return builder(across.empty()
                       ? vector::BroadcastOp::create(
                             builder, VectorType::get(thin, type), total)
                       : reshape(builder, total, thin));
  }

  KernelWriter &writer;
  numbers::NumBuilder &builder;
  IndexBuilder &index;
  const Combination &combination;
  Indices sizes;
  size_t along;
  Shape tile;
  int64_t threads = 0;
};

} // namespace

Arrays lower(KernelWriter &writer, tm_tensor::ScanOp op) {
  IndexBuilder &index = writer.index;
  size_t along = op.getDimension();
  Value input = writer.tensorOf(op.getInputs()[0]),
        accumulator = writer.tensorOf(op.getOutputs()[1]);
  Type element = getElementTypeOrSelf(input);
  Indices sizes = sizesOf(index, input);
  auto without = [&](Indices coords) {
    coords.erase(coords.begin() + along);
    return coords;
  };
  // An exclusive scan starts with the accumulator, and never sees the last.
  if (!op.getInclusive())
    input = writer.generate(element, sizes, [&](Indices at) {
      at[along] += -1;
      return writer.either(
          index.less(at[along], 0),
          [&] { return writer.load(accumulator, without(at)); },
          [&] { return writer.load(input, at); });
    });

  Indices lines = {writer.product(ArrayRef(sizes).take_front(along)),
                   sizes[along],
                   writer.product(ArrayRef(sizes).drop_front(along + 1))};
  if (lines.back().is(1))
    lines.pop_back();
  bool hasOuter = !lines.front().is(1);
  if (!hasOuter)
    lines.erase(lines.begin());
  Value from = writer.reshaped(writer.bufferOf(input), lines);
  Value output = writer.allocate(element, sizes);
  Combination combination(writer.builder, *op.getBody());
  Scanner(writer, combination, lines, hasOuter)
      .run(from, writer.reshaped(output, lines), /*maySplit=*/true);

  Value totals = writer.tensorOf(output);
  return {totals, writer.generate(element, without(sizes), [&](Indices at) {
            return writer.either(
                index.less(sizes[along], 1),
                [&] { return writer.load(accumulator, at); },
                [&] {
                  at.insert(at.begin() + along, sizes[along] - 1);
                  return writer.load(totals, at);
                });
          })};
}

} // namespace lanewise
