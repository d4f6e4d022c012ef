#include "Tile/Schedule.h"

#include "lanewise/Program.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr StringLiteral scheduleAttr = "lanewise.schedule";
/// Beyond these, drivers take minutes to compile a kernel.
constexpr int64_t maxResultsPerThread = 512, maxProductsPerThread = 16384;

constexpr int64_t enoughTiles = 64;

int64_t powerOfTwoAbove(int64_t value) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(std::max<int64_t>(value, 1)));
}

std::optional<ProductSizes> parseTile(StringRef text) {
  SmallVector<StringRef> parts;
  text.split(parts, 'x');
  ProductSizes tile{};
  if (parts.size() != tile.size())
    return std::nullopt;
  for (auto [part, size] : llvm::zip_equal(parts, tile))
    if (!llvm::to_integer(part, size, 10) || size < 1 || size > 4096)
      return std::nullopt;
  return tile;
}

const MatrixShape *largestShape(const Product &product, const Target &target,
                                const ScheduleOverrides &user) {
  const MatrixShape *best = nullptr;
  for (const MatrixShape &shape : target.matrices) {
    bool divides = !user.tile || ((*user.tile)[0] % shape.m == 0 &&
                                  (*user.tile)[1] % shape.n == 0 &&
                                  (*user.tile)[2] % shape.k == 0);
    if (shape.input == product.input &&
        shape.accumulator == product.accumulator && divides &&
        (!best || shape.m * shape.n * shape.k > best->m * best->n * best->k))
      best = &shape;
  }
  return best;
}

bool isKnownLarge(const Product &product) {
  auto [m, n, k] = product.sizes;
  return std::max({m, n, k}) < maxDimension &&
         m * n >= (int64_t{1} << 26) / std::max<int64_t>(k, 1);
}

/// The tile for a large product, and how many of its results a thread holds.
std::pair<ProductSizes, int64_t> idealTile(const Product &product,
                                           const Target &target,
                                           const KernelSchedule &kernel,
                                           const MatrixShape *shape) {
  int64_t lanes = target.subgroupSize;

  if (target.has(Quirk::CheapUniformLoads)) {
    // Such a driver compiles a kernel in seconds, and more for a larger tile,
    // which only a product that is known to be long earns back.
    int64_t scale = isKnownLarge(product) ? 2 : 1;
    if (shape)
      return {{2 * scale * shape->m, 2 * scale * shape->n, shape->k},
              16 * shape->m * shape->n / lanes};
    if (kernel.staging)
      return {{64, 64, 8}, 128};
    int64_t rows =
        std::clamp<int64_t>(powerOfTwoAbove(product.sizes[2]) / 8, 8, 32);
    return {{rows, 4 * scale * lanes, 4}, 128 * scale};
  }
  if (shape)
    return {{128, 128, 2 * shape->k}, 128};
  if (target.maxThreads < 256)
    return {{64, 64, 16}, 32};
  return {{128, 128, std::max<int64_t>(16 / product.inputBytes, 8)}, 64};
}

int64_t workgroupBytesOf(const Product &product,
                         const ProductSchedule &schedule,
                         const MatrixShape *shape, int64_t lanes) {
  auto [m, n, k] = schedule.tile;
  int64_t bytes = shape ? product.inputBytes
                        : std::max<int64_t>(product.accumulatorBytes, 4);
  int64_t staged =
      (m * stagedRowLength(k, bytes) + k * stagedRowLength(n, bytes)) * bytes;
  int64_t exchange = exchangeReserve(schedule.kernel.threads);
  if (shape) {
    // Matrices at an edge leave through one row of them from each subgroup.
    int64_t subgroups = schedule.kernel.threads / lanes, down = 1;
    for (int64_t across = 1; down * across < subgroups;)
      (m / down > n / across ? down : across) *= 2;
    exchange =
        std::max({exchange, down * shape->m * n * product.accumulatorBytes,
                  down * shape->m * k * bytes, shape->k * n * bytes});
  }
  return (schedule.kernel.staging ? staged : 0) + exchange;
}

} // namespace

FailureOr<ScheduleOverrides> parseSchedule(StringRef text, const Target &target,
                                           Location loc) {
  ScheduleOverrides user;
  SmallVector<StringRef> entries;
  text.split(entries, ',', -1, /*KeepEmpty=*/false);
  for (StringRef entry : entries) {
    auto [key, value] = entry.trim().split('=');
    auto refuse = [&] {
      return emitError(loc) << "schedule '" << entry << "': ";
    };
    if (key == "staging" || key == "matrices") {
      if (value != "on" && value != "off")
        return refuse() << "write " << key << "=on or " << key << "=off";
      (key == "staging" ? user.staging : user.matrices) = value == "on";
    } else if (key == "tile") {
      user.tile = parseTile(value);
      if (!user.tile)
        return refuse()
               << "write three sizes from 1 to 4096, as in tile=64x64x16";
    } else if (int64_t threads = 0; key == "threads") {
      if (!llvm::to_integer(value, threads, 10) ||
          !llvm::isPowerOf2_64(threads) || threads < target.subgroupSize ||
          threads > target.maxThreads || threads > target.maxWorkgroupSize[0])
        return refuse() << "the target '" << target.name
                        << "' takes a power of two from " << target.subgroupSize
                        << " to " << target.maxThreads;
      user.threads = threads;
    } else {
      return refuse() << "the keys are staging, matrices, tile and threads";
    }
  }
  if (user.matrices.value_or(false) && target.matrices.empty())
    return emitError(loc) << "schedule 'matrices=on': the target '"
                          << target.name
                          << "' has no cooperative matrices; use matrices=off";
  return user;
}

KernelSchedule KernelSchedule::defaults(const Target &target,
                                        const ScheduleOverrides &user) {
  return {user.threads.value_or(0),
          user.staging.value_or(!target.has(Quirk::CheapUniformLoads)),
          user.matrices.value_or(!target.has(Quirk::SlowMatrices))};
}

std::optional<KernelSchedule> KernelSchedule::of(Operation *op) {
  auto record = op->getAttrOfType<DictionaryAttr>(scheduleAttr);
  if (!record)
    return std::nullopt;
  auto threads = record.getAs<IntegerAttr>("threads");
  return KernelSchedule{threads ? threads.getInt() : 0,
                        record.contains("staging"), record.contains("matrices"),
                        record.contains("bounded")};
}

void KernelSchedule::record(Operation *op) const {
  Builder builder(op);
  NamedAttrList record;
  record.set("threads", builder.getI64IntegerAttr(threads));
  for (auto [name, on] : {std::pair{"staging", staging},
                          {"matrices", matrices},
                          {"bounded", bounded}})
    if (on)
      record.set(name, builder.getUnitAttr());
  op->setAttr(scheduleAttr, builder.getDictionaryAttr(record));
}

FailureOr<ProductSchedule> scheduleProduct(const Product &product,
                                           const Target &target,
                                           const ScheduleOverrides &user,
                                           Location loc) {
  ProductSchedule schedule{{}, KernelSchedule::defaults(target, user)};
  auto &[tile, kernel] = schedule;
  const MatrixShape *shape =
      kernel.matrices ? largestShape(product, target, user) : nullptr;
  if (!shape && user.matrices.value_or(false)) {
    InFlightDiagnostic error =
        emitError(loc) << "schedule 'matrices=on': no cooperative matrix of '"
                       << target.name << "' fits this product's types"
                       << (user.tile ? " and tile" : "") << "; it has";
    for (const MatrixShape &each : target.matrices)
      error << " " << each.m << "x" << each.n << "x" << each.k << " "
            << each.input << " into " << each.accumulator << ",";
    return error << " so change them or use matrices=off";
  }
  kernel.matrices = shape != nullptr;
  kernel.bounded = true;
  // An operand that each result uses alone gains nothing from staging.
  if (std::min(product.sizes[0], product.sizes[1]) == 1)
    kernel.staging = user.staging.value_or(false);
  // Matrices cannot be masked, so edges pass through workgroup memory anyway.
  if (shape && (product.sizes[0] % shape->m || product.sizes[1] % shape->n ||
                product.sizes[2] % shape->k ||
                llvm::is_contained(product.sizes, maxDimension)))
    kernel.staging = user.staging.value_or(true);

  auto [ideal, perThread] = idealTile(product, target, kernel, shape);
  ProductSizes least = shape ? ProductSizes{shape->m, shape->n, shape->k}
                             : ProductSizes{1, 1, 1};
  for (size_t dim = 0; dim < tile.size(); ++dim)
    tile[dim] = std::max(
        least[dim], std::min(ideal[dim], powerOfTwoAbove(product.sizes[dim])));
  // Large tiles save loads only while there are enough of them for all cores.
  auto count = [&](size_t dim) {
    return llvm::divideCeilSigned(product.sizes[dim], tile[dim]);
  };
  while (!user.tile && count(0) * count(1) < enoughTiles &&
         std::max(tile[0], tile[1]) > 64) {
    tile[tile[1] > tile[0]] /= 2;
    perThread /= 2;
  }
  if (user.tile) {
    // A longer step than ours gets more threads, so that none has more code.
    tile = *user.tile;
    perThread =
        std::clamp<int64_t>(perThread * ideal[2] / tile[2], 16, perThread);
  }
  // A product with few results spreads its sums over the lanes instead.
  int64_t lanes = std::max<int64_t>(target.subgroupSize, 8);
  if (!user.tile && !shape && tile[0] * tile[1] < lanes)
    tile[2] = std::min(powerOfTwoAbove(product.sizes[2]), 32 * lanes);
  auto fits = [&] {
    int64_t fewest = target.subgroupSize > 1 ? target.subgroupSize : 32;
    kernel.threads = user.threads.value_or(
        std::clamp(powerOfTwoAbove(tile[0] * tile[1] / perThread), fewest,
                   std::max(fewest, usualThreads(target))));
    return workgroupBytesOf(product, schedule, shape, target.subgroupSize) <=
           target.workgroupBytes;
  };
  while (!fits() && !user.tile && tile != least) {
    auto room = [&](size_t dim) {
      return tile[dim] > least[dim] ? tile[dim] : 0;
    };
    tile[std::max({1, 0, 2},
                  [&](size_t a, size_t b) { return room(a) < room(b); })] /= 2;
  }

  auto refuse = [&] {
    return emitError(loc) << "schedule: a " << tile[0] << "x" << tile[1] << "x"
                          << tile[2] << " tile on " << kernel.threads
                          << " threads ";
  };
  if (!fits())
    return refuse() << "needs "
                    << workgroupBytesOf(product, schedule, shape,
                                        target.subgroupSize)
                    << " bytes of workgroup memory, but the target '"
                    << target.name << "' has " << target.workgroupBytes
                    << "; use a smaller tile";
  int64_t results = tile[0] * tile[1] / kernel.threads;
  if (results > maxResultsPerThread || results * tile[2] > maxProductsPerThread)
    return refuse()
           << "does not fit in registers; use a smaller tile or more threads";
  return schedule;
}

int64_t stagedRowLength(int64_t columns, int64_t elementBytes) {
  return static_cast<int64_t>(llvm::alignTo(columns * elementBytes, 16) + 16) /
         elementBytes;
}

int64_t exchangeReserve(int64_t threads) {
  return std::max<int64_t>(2048, 8 * threads);
}

int64_t usualThreads(const Target &target) {
  return static_cast<int64_t>(llvm::bit_floor<uint64_t>(
      std::min({int64_t{256}, target.maxThreads, target.maxWorkgroupSize[0]})));
}

} // namespace lanewise
