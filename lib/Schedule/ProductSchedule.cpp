#include "Schedule/ProductSchedule.h"

#include "Layout/Layout.h"

#include "mlir/IR/Diagnostics.h"

#include <cmath>

using namespace mlir;

namespace lanewise {
namespace {

/// Beyond these, drivers take minutes to compile a kernel, so it is refused.
constexpr int64_t maxResultsPerThread = 512, maxProductsPerThread = 16384;
/// The search keeps to kernels that compile quickly: so many multiply-adds of a
/// lane, or of a subgroup's matrices, in a step.
constexpr int64_t usualLaneProducts = 1024, usualMatrixProducts = 64;
constexpr int64_t largestTile = 256, longestStep = 1024, mostParts = 64;
/// Where the estimates are close, the larger tile has won, since it loads less.
constexpr double doubtPerHalving = 0.04;
/// A shorter row of a factor would leave part of each sector unused.
constexpr int64_t sectorBytes = 32;
/// The registers for addresses and counters, and more for masks and for a
/// gather's indices.
constexpr int64_t baseRegisters = 24, edgeRegisters = 12,
                  gatherRegistersPerLoad = 3;
/// `Hardware::stepLatency` is that of so many loads a thread, and each adds
/// this share.
constexpr double usualLoads = 8, stallPerLoad = 0.02;
/// The instructions that a gather spends on each 16 bytes.
constexpr int64_t gatherInstructions = 24;

/// A pair of products takes what one with a side twice as long does.
ProductSizes withBoth(ProductSizes sizes, const Product &product) {
  if (product.pairedSide)
    sizes[*product.pairedSide] *= 2;
  return sizes;
}

int64_t stagedBytes(const Product &product, const ProductSchedule &schedule,
                    const Target &target) {
  if (!schedule.kernel.staging)
    return 0;
  auto [m, n, k] = withBoth(schedule.tile, product);
  bool staysNarrow =
      schedule.kernel.matrices ||
      (product.inputBytes == 1 && target.has(Feature::IntegerDotProduct));
  int64_t bytes = staysNarrow ? product.inputBytes
                              : std::max<int64_t>(product.accumulatorBytes, 4);
  // A factor may lie either way round.
  auto factor = [&](int64_t side) {
    return std::max(side * paddedRowLength(k, bytes),
                    k * paddedRowLength(side, bytes)) *
           bytes;
  };
  return factor(m) + factor(n);
}

bool isShort(const Product &product) {
  auto [m, n, k] = product.sizes;
  return product.isSmall || (product.batch * m * n * k).most < shortProduct;
}

bool hasEdges(const Product &product, const ProductSizes &unit) {
  return llvm::any_of(llvm::zip(product.sizes, unit), [](auto pair) {
    auto [size, step] = pair;
    return !size.isMultipleOf(step) || size.isUnknown();
  });
}

/// How many of a tile's rows and columns each of `sharers` takes.
std::pair<int64_t, int64_t> shareOf(int64_t rows, int64_t columns,
                                    int64_t sharers) {
  for (; sharers > 1 && rows * columns > 1; sharers /= 2)
    (rows > columns ? rows : columns) /= 2;
  return {rows, columns};
}

class ProductScheduler {
public:
  ProductScheduler(const Product &product, const Target &target,
                   const ScheduleOverrides &user)
      : product(product), target(target), user(user),
        schedule{.kernel = KernelSchedule::defaults(target, user)},
        shape(kernel.matrices ? product.matrixShape(
                                    target, user.tile.value_or(ProductSizes{}))
                              : nullptr),
        least(shape ? ProductSizes{shape->m, shape->n, shape->k}
                    : ProductSizes{1, 1, 1}) {
    kernel.matrices = shape != nullptr;
    kernel.bounded = true;
    // A matrix load cannot be masked, so factors with edges pass through
    // workgroup memory anyway.
    if (shape && hasEdges(product, least))
      kernel.staging = user.staging.value_or(true);
    kernel.prefetch &= kernel.staging;
    kernel.masksEveryTile = isShort(product);
    policyOf(target).isModelled ? search() : chooseForCpu();
  }

  /// Why the target cannot run this schedule, if it cannot.
  std::string fault() const {
    std::string text;
    llvm::raw_string_ostream out(text);
    auto describe = [&]() -> raw_ostream & {
      return out << "schedule: a " << tile[0] << "x" << tile[1] << "x"
                 << tile[2] << " tile on " << kernel.threads << " threads ";
    };
    int64_t results = tile[0] * tile[1] / kernel.threads;
    if (!shape && user.matrices.value_or(false)) {
      out << "schedule 'matrices=on': no cooperative matrix of '" << target.name
          << "' fits this product's types" << (user.tile ? " and tile" : "")
          << "; it has";
      for (const MatrixShape &each : target.matrices)
        out << " " << each.m << "x" << each.n << "x" << each.k << " "
            << each.input << " into " << each.accumulator << ",";
      out << " so change them or use matrices=off";
    } else if (workgroupBytes() > target.workgroupBytes) {
      describe() << "needs " << workgroupBytes()
                 << " bytes of workgroup memory, but the target '"
                 << target.name << "' has " << target.workgroupBytes
                 << "; use a smaller tile";
    } else if (results > maxResultsPerThread ||
               results * tile[2] >
                   maxProductsPerThread * (shape ? shape->k : 1)) {
      describe()
          << "does not fit in registers; use a smaller tile or more threads";
    }
    return text;
  }

  ProductSchedule result() const { return schedule; }

private:
  int64_t workgroupBytes() const {
    return stagedBytes(product, schedule, target) +
           exchangeReserve(kernel.threads);
  }

  SmallVector<ProductSizes> tilesToTry() const {
    if (user.tile)
      return {*user.tile};
    ProductSizes sizes = product.likelySizes();
    auto upTo = [&](size_t dim, int64_t most) {
      return std::min(powerOfTwoAbove(sizes[dim]), most);
    };
    int64_t shortest =
        std::max(least[2], upTo(2, sectorBytes / product.inputBytes));
    SmallVector<ProductSizes> tiles;
    for (int64_t m : doublings(least[0], upTo(0, largestTile)))
      for (int64_t n : doublings(
               std::max(least[1], upTo(1, sectorBytes / product.inputBytes)),
               upTo(1, largestTile)))
        for (int64_t k : doublings(shortest, upTo(2, longestStep)))
          tiles.push_back({m, n, k});
    return tiles;
  }

  /// Whether every thread has work, and none too much code.
  bool isSensible() const {
    int64_t sharers =
        shape ? kernel.threads / target.subgroupSize : kernel.threads;
    int64_t results = tile[0] / least[0] * (tile[1] / least[1]);
    return (results >= sharers || kernel.threads == fewestThreads(target)) &&
           (product.pairedSide ? 2 : 1) * results * (tile[2] / least[2]) <=
               sharers * (shape ? usualMatrixProducts : usualLaneProducts);
  }

  int64_t widestSplit() const {
    if (!product.maySplit)
      return 1;
    // A split divides one loop: the outermost that may be long enough.
    return std::min(mostParts, product.rounds.isUnknown()
                                   ? product.likelyRounds()
                                   : product.likelySizes()[2] / tile[2] / 2);
  }

  /// Asks the cost model about every schedule that the user has left open.
  void search() {
    // A schedule that breaks a rule is taken only if the user leaves no other.
    constexpr double unwise = 1e3, impossible = 1e6;
    std::vector<int64_t> threadCounts =
        doublings(user.threads.value_or(fewestThreads(target)),
                  user.threads.value_or(usualThreads(target)));
    Cheapest<std::tuple<ProductSizes, int64_t, int64_t>> cheapest;
    for (const ProductSizes &each : tilesToTry())
      for (int64_t threads : threadCounts) {
        std::tie(tile, kernel.threads) = std::pair(each, threads);
        double handicap = workgroupBytes() > target.workgroupBytes ? impossible
                          : isSensible()                           ? 1
                                                                   : unwise;
        handicap *=
            1 + doubtPerHalving *
                    std::log2(static_cast<double>(largestTile * largestTile) /
                                  static_cast<double>(tile[0] * tile[1]) +
                              1);
        for (int64_t parts : doublings(user.split.value_or(1),
                                       user.split.value_or(widestSplit()))) {
          schedule.split = product.maySplit ? parts : 1;
          cheapest.offer(
              {tile, threads, schedule.split},
              handicap * estimateNanoseconds(costOf(product, schedule, target),
                                             target));
        }
      }
    std::tie(tile, kernel.threads, schedule.split) = cheapest.best;
    schedule.fewResults = target.hardware.cores / 2 * tile[0] * tile[1];
  }

  /// A CPU's driver compiles a kernel in seconds, and more for a larger tile,
  /// which only a long product earns back. These tiles were found by measuring.
  void chooseForCpu() {
    constexpr int64_t usualResults = 128, fewestResults = 8, widestToKeep = 64,
                      enoughTiles = 64;
    int64_t lanes = target.subgroupSize, perThread = usualResults;
    bool isLong = !isShort(product);
    if (shape) {
      int64_t side = isLong ? 4 : 2;
      tile = {side * shape->m, side * shape->n, shape->k};
      perThread = 16 * shape->m * shape->n / lanes;
    } else if (kernel.staging) {
      tile = {64, 64, 8};
    } else {
      // Neighbouring pixels share their loads within one row of a window.
      bool isWindow = product.window % 2 == 1 && product.window < 8;
      // The rows of a tile share a gather's cost.
      int64_t tallest = !user.wantsShortCode(target) ? 32
                        : product.gathers            ? 16
                                                     : 8;
      tile = {isLong ? tallest : 8, 4 * lanes, isWindow ? product.window : 4};
    }
    auto chooseThreads = [&] {
      kernel.threads = user.threads.value_or(
          std::clamp(powerOfTwoAbove(tile[0] * tile[1] / perThread),
                     fewestThreads(target), usualThreads(target)));
    };
    if (user.tile) {
      // A longer step than ours gets more threads, so that none has more code.
      perThread = std::clamp<int64_t>(perThread * tile[2] / (*user.tile)[2],
                                      2 * fewestResults, perThread);
      tile = *user.tile;
      return chooseThreads();
    }
    for (auto [size, bound, smallest] :
         llvm::zip_equal(tile, product.sizes, least))
      size = std::max(smallest, std::min(size, powerOfTwoAbove(bound.most)));
    auto count = [&](size_t dim) {
      return llvm::divideCeilSigned(product.sizes[dim].most, tile[dim]);
    };
    while (std::max(tile[0], tile[1]) > widestToKeep &&
           (product.isSmall ||
            count(0) * count(1) <
                enoughTiles / std::max<int64_t>(product.batch.most, 1))) {
      (tile[1] > tile[0] ? tile[1] : tile[0]) /= 2;
      perThread = std::max(perThread / 2, fewestResults);
    }
    // A product with few results spreads its sums over the lanes instead.
    constexpr int64_t termsPerLane = 32;
    if (lanes = std::max(lanes, fewestResults);
        !shape && tile[0] * tile[1] < lanes)
      tile[2] = std::min(powerOfTwoAbove(product.sizes[2].most),
                         termsPerLane * lanes);
    for (chooseThreads();
         tile[2] > least[2] && workgroupBytes() > target.workgroupBytes;)
      tile[2] /= 2;
  }

  const Product &product;
  const Target &target;
  const ScheduleOverrides &user;
  ProductSchedule schedule;
  KernelSchedule &kernel = schedule.kernel;
  ProductSizes &tile = schedule.tile;
  const MatrixShape *shape;
  ProductSizes least;
};

} // namespace

ProductSizes Product::likelySizes() const {
  // The gradient of filters may have very few results for its long sum, and too
  // wide a split costs little.
  int64_t small = rounds.isUnknown() ? smallSize / 3 : smallSize;
  ProductSizes likely{};
  for (auto [planned, size] : llvm::zip_equal(likely, sizes))
    planned = isSmall && size.isUnknown() ? small : size.likely();
  return likely;
}

int64_t Product::likelyRounds() const {
  constexpr int64_t usualBatch = 32;
  return rounds.hint ? rounds.likelyAtLeast() : rounds.likely(usualBatch);
}

const MatrixShape *Product::matrixShape(const Target &target,
                                        const ProductSizes &tile) const {
  // A sum of 16-bit floats runs in `f32`.
  return target.findMatrix(input,
                           accumulator.ends_with("f16") ? "f32" : accumulator,
                           tile[0], tile[1], tile[2]);
}

KernelCost costOf(const Product &product, const ProductSchedule &schedule,
                  const Target &target) {
  auto [m, n, k] = withBoth(schedule.tile, product);
  auto [rows, columns, length] = withBoth(product.likelySizes(), product);
  int64_t threads = schedule.kernel.threads, lanes = fewestThreads(target),
          split = std::max<int64_t>(schedule.split, 1);
  int64_t batch = product.batch.likelyAtLeast(),
          rounds = product.likelyRounds();
  int64_t sumBytes = std::max<int64_t>(product.accumulatorBytes, 4),
          copied = (m + n) * k * product.inputBytes;
  auto real = [](int64_t count) { return static_cast<double>(count); };
  KernelCost cost{
      .workgroups = batch * llvm::divideCeilSigned(rows, m) *
                    llvm::divideCeilSigned(columns, n) * split,
      .threads = threads,
      .registers = baseRegisters + copied / 4 / threads,
      .workgroupBytes = stagedBytes(product, schedule, target),
      .steps = llvm::divideCeilSigned(
          rounds * llvm::divideCeilSigned(length, k), split),
      .cacheTraffic = real((std::min(m, rows) + std::min(n, columns)) * k *
                           product.inputBytes),
      .resultBytes = real(std::min(m, rows) * std::min(n, columns) *
                          (split > 1 ? sumBytes : product.inputBytes)),
      .memoryBytes = real(batch) *
                     (real(rows + columns) * real(rounds * length) +
                      real(rows) * real(columns)) *
                     real(product.inputBytes),
      .split = split};
  // Each load of a thread is a store between the barriers.
  cost.stalls =
      1 + stallPerLoad * (real(copied / 16) / real(threads) - usualLoads);
  // Memory moves more than a short row at once.
  cost.memoryBytes *=
      1 + real(sectorBytes) / real(std::min(n, k) * product.inputBytes);
  if (hasEdges(product, schedule.tile))
    cost.registers += edgeRegisters;
  // Rows that are not aligned are loaded element by element, each into a
  // register.
  if (length * product.inputBytes % 16 != 0 || product.isSmall)
    cost.registers += (m + n) * k / threads - copied / 4 / threads;
  if (product.window < length) {
    int64_t loads = std::max(m, n) * k * product.inputBytes / 16;
    cost.registers += edgeRegisters + gatherRegistersPerLoad * loads / threads;
    cost.laneOperations = real(2 * gatherInstructions * loads);
    cost.memoryBytes *= real(product.window) / real(length);
  }

  double operations = 2 * real(m * n * k);
  if (const MatrixShape *shape =
          schedule.kernel.matrices ? product.matrixShape(target, schedule.tile)
                                   : nullptr) {
    int64_t subgroups = threads / lanes,
            copies = target.hardware.matrixOperandCopies;
    auto [down, across] = shareOf(m / shape->m, n / shape->n, subgroups);
    int64_t sides = down * shape->m + across * shape->n;
    int64_t rowOfMatrices = shape->m * across * shape->n / lanes;
    cost.registers +=
        sides * shape->k * product.inputBytes / 4 * copies / lanes;
    // Drivers keep about half a row of matrices of each of the epilogue's
    // operands, in the registers that the loop has left.
    cost.registers =
        down * rowOfMatrices +
        std::max(cost.registers,
                 baseRegisters + product.epilogueOperands * rowOfMatrices / 2);
    // The rate is that of 16-bit factors.
    cost.matrixOperations = operations * real(product.inputBytes) / 2;
    cost.workgroupTraffic =
        real(copied + subgroups * sides * k * product.inputBytes * copies);
    return cost;
  }
  bool byDots =
      product.inputBytes == 1 && target.has(Feature::IntegerDotProduct);
  int64_t terms = byDots ? 4 : 1;
  auto [down, across] = shareOf(m, n, threads);
  cost.registers +=
      (down * across + (byDots ? 4 : 1) * (down + across)) * sumBytes / 4;
  // Lanes that share a sum combine their parts in each step.
  constexpr int64_t shuffleInstructions = 10;
  int64_t loads =
      threads * (down + across) *
      std::max<int64_t>(k * m * n / std::max(m * n, threads) / terms, 1);
  cost.laneOperations +=
      operations / real(terms) + real(2 * loads) / 4 +
      real(m * n < threads ? 2 * shuffleInstructions * threads : 0);
  // Each element is also copied, and each thread runs the loop.
  constexpr int64_t copyInstructions = 2, loopInstructions = 40;
  cost.laneOperations += real(2 * (copyInstructions * (m + n) * k / terms +
                                   loopInstructions * threads));
  // Neighbouring lanes share about half of what they load.
  cost.workgroupTraffic = real(cost.workgroupBytes + loads * sumBytes / 2);
  return cost;
}

ScheduleOverrides ProductSchedule::asOverrides(int64_t parts) const {
  return {.staging = kernel.staging,
          .matrices = kernel.matrices,
          .prefetch = kernel.prefetch,
          .tile = tile,
          .threads = kernel.threads,
          .split = parts};
}

FailureOr<ProductSchedule> scheduleProduct(const Product &product,
                                           const Target &target,
                                           const ScheduleOverrides &user,
                                           Location loc) {
  ProductScheduler scheduler(product, target, user);
  if (std::string fault = scheduler.fault(); !fault.empty())
    return emitError(loc) << fault;
  return scheduler.result();
}

SmallVector<std::string> explainMatrices(const Product &product,
                                         const ProductSchedule &schedule,
                                         const Target &target) {
  if (target.matrices.empty())
    return {};
  const MatrixShape *shape = product.matrixShape(target);
  if (!shape) {
    const MatrixShape &other = target.matrices.front();
    return {"this device has no matrices for " +
            (product.input.empty() ? "mixed types" : product.input) + " into " +
            product.accumulator + "; " + other.input +
            " inputs would use them"};
  }
  if (!schedule.kernel.matrices)
    return {target.has(Quirk::SlowMatrices)
                ? "this device's matrices are slower than its lanes; "
                  "--schedule matrices=on uses them anyway"
                : "the schedule turns matrices off, or they do not divide its "
                  "tile"};
  SmallVector<std::string> notes;
  for (auto [name, size, unit] :
       llvm::zip_equal(StringRef("MNK"), product.sizes,
                       ProductSizes{shape->m, shape->n, shape->k}))
    if (size.isExact() && !size.isMultipleOf(unit))
      notes.push_back((Twine(name) + " is " + Twine(size.most) +
                       "; this device's matrices need a multiple of " +
                       Twine(unit) +
                       ", so edges are padded in workgroup memory")
                          .str());
  return notes;
}

SmallVector<ScheduleOverrides, 0>
productCandidates(const Product &product, const ProductSchedule &chosen,
                  const Target &target, int64_t split) {
  const KernelSchedule &kernel = chosen.kernel;
  SmallVector<ScheduleOverrides, 0> wishes;
  // Doubling and halving one size, or two in opposite ways.
  constexpr std::array<std::array<int, 3>, 9> shifts = {{{1, 0, 0},
                                                         {0, 1, 0},
                                                         {-1, 0, 0},
                                                         {0, -1, 0},
                                                         {0, 0, 1},
                                                         {0, 0, -1},
                                                         {1, -1, 0},
                                                         {-1, 1, 0},
                                                         {-1, -1, 0}}};
  for (const std::array<int, 3> &shift : shifts) {
    ProductSizes tile = chosen.tile;
    bool useful = true;
    for (auto [size, by, bound] : llvm::zip_equal(tile, shift, product.sizes)) {
      useful &= by == 0 || (by < 0 ? size % 2 == 0 : size < bound.most);
      size = by < 0 ? size / 2 : size << by;
    }
    if (useful)
      wishes.push_back({.tile = tile});
  }
  for (int64_t threads : {kernel.threads / 2, kernel.threads * 2})
    if (threads >= fewestThreads(target) && threads <= target.maxThreads)
      wishes.push_back({.tile = chosen.tile, .threads = threads});
  wishes.push_back({.staging = !kernel.staging});
  wishes.push_back({.matrices = !kernel.matrices});
  if (kernel.staging)
    wishes.push_back({.prefetch = !kernel.prefetch});
  constexpr int64_t shortestToSplit = 512;
  if (product.sizes[2].most >= shortestToSplit)
    wishes.push_back({.split = split == 1 ? 4 : split / 2});
  llvm::erase_if(wishes, [&](const ScheduleOverrides &wish) {
    return !ProductScheduler(product, target, wish).fault().empty();
  });
  return wishes;
}

} // namespace lanewise
