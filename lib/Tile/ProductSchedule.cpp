#include "Tile/ProductSchedule.h"

#include "Vectors/Matrices.h"
#include "lanewise/Program.h"

#include "mlir/IR/Diagnostics.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Fewer tiles than this leave a GPU's cores idle.
constexpr int64_t fewTiles = 64;
/// Beyond these, drivers take minutes to compile a kernel.
constexpr int64_t maxResultsPerThread = 512, maxProductsPerThread = 16384;

/// The largest that has the product's types and divides `tile`.
const MatrixShape *matrixFor(const Product &product, const Target &target,
                             const std::optional<ProductSizes> &tile = {}) {
  return findMatrixShape(
      target.matrices, product.input,
      product.accumulator.ends_with("f16") ? "f32" : product.accumulator,
      tile.value_or(ProductSizes{}));
}

bool hasEdges(const Product &product, const MatrixShape &shape) {
  auto [m, n, k] = product.sizes;
  return m % shape.m || n % shape.n || k % shape.k ||
         llvm::is_contained(product.sizes, maxDimension);
}

class ProductScheduler {
public:
  ProductScheduler(const Product &product, const Target &target,
                   const ScheduleOverrides &user)
      : product(product), target(target), user(user),
        kernel(KernelSchedule::defaults(target, user)),
        shape(kernel.matrices ? matrixFor(product, target, user.tile)
                              : nullptr),
        least(shape ? ProductSizes{shape->m, shape->n, shape->k}
                    : ProductSizes{1, 1, 1}) {
    kernel.matrices = shape != nullptr;
    kernel.bounded = true;
    // Matrices cannot be masked, so edges pass through workgroup memory anyway.
    if (shape && hasEdges(product, *shape))
      kernel.staging = user.staging.value_or(true);
    kernel.prefetch &= kernel.staging;
    kernel.masksEveryTile = isShort();
    chooseIdeal();
    idealResults = tile[0] * tile[1];
    user.tile ? adopt(*user.tile) : fitToProblem();
    chooseThreads();
    while (!user.tile && tile != least &&
           workgroupBytes() > target.workgroupBytes) {
      halveLargest();
      chooseThreads();
    }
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
               results * tile[2] > maxProductsPerThread) {
      describe()
          << "does not fit in registers; use a smaller tile or more threads";
    }
    return text;
  }

  ProductSchedule result() const {
    return {tile, kernel, fewTiles * idealResults};
  }

private:
  bool isShort() const {
    auto work = static_cast<double>(product.batch);
    for (int64_t size : product.sizes)
      work *= static_cast<double>(size);
    return product.isSmall || work < shortProduct;
  }

  /// The tile for a large product, and how many of its results a thread holds.
  void chooseIdeal() {
    auto set = [&](ProductSizes sizes, int64_t results) {
      tile = sizes;
      perThread = results;
    };
    int64_t lanes = target.subgroupSize;
    if (!target.hardware.loadsLaneByLane()) {
      if (shape)
        return set({128, 128, 2 * shape->k}, 128);
      if (target.maxThreads < 256)
        return set({64, 64, 16}, 32);
      return set({128, 128, std::max<int64_t>(16 / product.inputBytes, 8)}, 64);
    }
    // Such a driver compiles a kernel in seconds, and more for a larger tile,
    // which only a long product earns back.
    int64_t scale = isShort() ? 1 : 2;
    if (shape)
      return set({2 * scale * shape->m, 2 * scale * shape->n, shape->k},
                 16 * shape->m * shape->n / lanes);
    if (kernel.staging)
      return set({64, 64, 8}, 128);
    // Neighbouring pixels share their loads within one row of a window.
    bool isWindow = product.window % 2 == 1 && product.window < 8;
    set({scale == 2 ? 32 : 8, 4 * lanes, isWindow ? product.window : 4}, 128);
  }

  void fitToProblem() {
    bool isGpu = !target.hardware.loadsLaneByLane();
    int64_t narrowest = isGpu && !shape ? tile[0] / 2 : 64;
    if (isGpu && !shape && isShort())
      tile[2] = std::max<int64_t>(16 / product.inputBytes, 8);
    for (auto [size, bound, smallest] :
         llvm::zip_equal(tile, product.sizes, least))
      size = std::max(smallest, std::min(size, powerOfTwoAbove(bound)));
    // Large tiles save loads only while there are enough of them for all cores.
    auto count = [&](size_t dim) {
      return llvm::divideCeilSigned(product.sizes[dim], tile[dim]);
    };
    while ((product.isSmall ||
            count(0) * count(1) <
                fewTiles / std::max<int64_t>(product.batch, 1)) &&
           std::max(tile[0], tile[1]) > narrowest) {
      tile[tile[1] > tile[0]] /= 2;
      perThread = std::max<int64_t>(perThread / 2, 8);
    }
    // A product with few results spreads its sums over the lanes instead.
    int64_t lanes = std::max<int64_t>(target.subgroupSize, 8);
    if (!shape && tile[0] * tile[1] < lanes)
      tile[2] = std::min(powerOfTwoAbove(product.sizes[2]), 32 * lanes);
  }

  /// A longer step than ours gets more threads, so that none has more code.
  void adopt(const ProductSizes &given) {
    perThread =
        std::clamp<int64_t>(perThread * tile[2] / given[2], 16, perThread);
    tile = given;
  }

  void chooseThreads() {
    kernel.threads = user.threads.value_or(
        std::clamp(powerOfTwoAbove(tile[0] * tile[1] / perThread),
                   fewestThreads(target), usualThreads(target)));
  }

  void halveLargest() {
    auto room = [&](size_t dim) {
      return tile[dim] > least[dim] ? tile[dim] : 0;
    };
    tile[std::max({1, 0, 2},
                  [&](size_t a, size_t b) { return room(a) < room(b); })] /= 2;
  }

  int64_t workgroupBytes() const {
    auto [m, n, k] = tile;
    int64_t bytes = shape ? product.inputBytes
                          : std::max<int64_t>(product.accumulatorBytes, 4);
    int64_t staged =
        (m * stagedRowLength(k, bytes) + k * stagedRowLength(n, bytes)) * bytes;
    int64_t exchange = exchangeReserve(kernel.threads);
    if (shape)
      exchange = std::max(
          exchange,
          matrixExchangeBytes(
              *shape, tile,
              matrixGrid(*shape, tile, target.subgroupSize, kernel.threads),
              bytes, std::max<int64_t>(product.accumulatorBytes, 4)));
    return (kernel.staging ? staged : 0) + exchange;
  }

  const Product &product;
  const Target &target;
  const ScheduleOverrides &user;
  KernelSchedule kernel;
  const MatrixShape *shape;
  ProductSizes least, tile{};
  int64_t perThread = 1, idealResults = 1;
};

} // namespace

ScheduleOverrides ProductSchedule::asOverrides(int64_t split) const {
  return {.staging = kernel.staging,
          .matrices = kernel.matrices,
          .prefetch = kernel.prefetch,
          .tile = tile,
          .threads = kernel.threads,
          .split = split};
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
  const MatrixShape *shape = matrixFor(product, target);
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
    if (size % unit != 0)
      notes.push_back((Twine(name) + " is " + Twine(size) +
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
  for (ProductSizes scale : std::initializer_list<ProductSizes>{{4, 2, 2},
                                                                {2, 4, 2},
                                                                {1, 2, 2},
                                                                {2, 1, 2},
                                                                {2, 2, 4},
                                                                {2, 2, 1},
                                                                {4, 1, 2},
                                                                {1, 4, 2},
                                                                {1, 1, 2}}) {
    ProductSizes tile = chosen.tile;
    bool useful = true;
    for (auto [size, by, bound] : llvm::zip_equal(tile, scale, product.sizes)) {
      useful &= by == 2 || (by == 1 ? size % 2 == 0 : size < bound);
      size = size * by / 2;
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
  if (product.sizes[2] >= 512)
    wishes.push_back({.split = split == 1 ? 4 : split / 2});
  llvm::erase_if(wishes, [&](const ScheduleOverrides &wish) {
    return !ProductScheduler(product, target, wish).fault().empty();
  });
  return wishes;
}

AttentionSchedule scheduleAttention(const Attention &attention,
                                    const Target &target,
                                    const ScheduleOverrides &user) {
  const Product &product = attention.product;
  auto [queries, width, keys] = product.sizes;
  AttentionSchedule schedule{{{}, KernelSchedule::defaults(target, user)}, 1};
  KernelSchedule &kernel = schedule.kernel;
  const MatrixShape *shape =
      kernel.matrices ? matrixFor(product, target) : nullptr;
  kernel.matrices = shape != nullptr;
  kernel.bounded = true;
  kernel.prefetch = false;
  // Its loop is long, and drivers would compile three copies of it.
  kernel.masksEveryTile = true;
  auto whole = [&](int64_t size) {
    return static_cast<int64_t>(llvm::alignTo(size, shape ? 16 : 4));
  };
  int64_t columns = whole(width);
  // `items` counts the results, or else the scores, that a thread holds.
  bool uniform = target.hardware.loadsLaneByLane();
  int64_t items = user.items.value_or(uniform ? 256 : shape ? 32 : 16);
  kernel.threads = user.threads.value_or(
      uniform ? fewestThreads(target)
              : std::min<int64_t>(shape ? 128 : 256, usualThreads(target)));
  int64_t step = uniform && !shape ? 4 : 32;
  int64_t rows = std::min(
      powerOfTwoBelow(kernel.threads * items / std::max(columns, step)),
      powerOfTwoAbove(queries));
  if (uniform)
    rows = std::min(std::max(rows, kernel.threads), 4 * kernel.threads);

  schedule.tile = {shape ? whole(rows) : rows, columns,
                   std::min(step, whole(keys))};
  schedule.depth = attention.depth <= (uniform || shape ? 128 : 16)
                       ? whole(attention.depth)
                       : 16;
  return schedule;
}

SmallVector<ScheduleOverrides, 0>
attentionCandidates(const AttentionSchedule &chosen, const Target &target) {
  SmallVector<ScheduleOverrides, 0> wishes;
  for (int64_t items : {16, 32, 64, 128, 256})
    wishes.push_back({.items = items});
  if (2 * chosen.kernel.threads <= target.maxThreads)
    wishes.push_back({.threads = 2 * chosen.kernel.threads});
  return wishes;
}

} // namespace lanewise
