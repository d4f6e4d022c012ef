#include "Schedule/AttentionSchedule.h"

#include "Layout/Layout.h"

#include <cmath>

namespace lanewise {
namespace {

/// A deeper score is summed in a loop of its own, `depthStep` at a time.
constexpr int64_t deepestInOneStep = 256, depthStep = 16;
constexpr int64_t longestKeyStep = 128, mostRows = 128, mostParts = 256;
/// The instructions that a softmax spends on each score, with the device's
/// `exp` and with an exact one.
constexpr int64_t fastSoftmax = 8, exactSoftmax = 26;
/// And on each row in a step, summed over lanes, to reduce it and keep its
/// statistics.
constexpr int64_t instructionsPerRow = 160;
/// The registers for addresses, counters and the factor being loaded.
constexpr int64_t baseRegisters = 32;
/// And for the positions that a mask compares, where those are matrices too.
constexpr int64_t maskRegisters = 32;
/// The maximum, the total and the factor that rescales.
constexpr int64_t statistics = 3;
/// The multiply-adds of a lane in a step beyond which a kernel compiles slowly.
constexpr int64_t usualLaneProducts = 2048;

double real(int64_t count) { return static_cast<double>(count); }

/// A multiple of any matrix's sides, or of a native vector.
int64_t whole(int64_t size, const KernelSchedule &kernel) {
  return static_cast<int64_t>(llvm::alignTo(size, kernel.matrices ? 16 : 4));
}

/// `items` counts the results, or else the scores, that a thread holds.
int64_t rowsFor(int64_t items, int64_t threads, int64_t columns, int64_t step,
                int64_t queries) {
  return std::min(powerOfTwoBelow(threads * items / std::max(columns, step)),
                  powerOfTwoAbove(queries));
}

/// Lanes lie along the queries, so that all read the same keys and values.
/// These sizes were found by measuring.
void chooseForCpu(AttentionSchedule &schedule, const Attention &attention,
                  const Target &target, const ScheduleOverrides &user) {
  constexpr int64_t usualItems = 256, deepest = 128;
  KernelSchedule &kernel = schedule.kernel;
  auto [queries, width, keys] = attention.product.mostSizes();
  kernel.threads = user.threads.value_or(fewestThreads(target));
  int64_t columns = whole(width, kernel), step = kernel.matrices ? 32 : 4;
  int64_t rows = std::clamp(
      rowsFor(user.items.value_or(usualItems), kernel.threads, columns, step,
              queries),
      kernel.threads, (user.wantsShortCode(target) ? 1 : 4) * kernel.threads);
  schedule.tile = {kernel.matrices ? whole(rows, kernel) : rows, columns,
                   std::min(step, whole(keys, kernel))};
  schedule.depth = attention.depth.most <= deepest
                       ? whole(attention.depth.most, kernel)
                       : depthStep;
}

/// With one query there is no matrix product, only sums along and across rows.
AttentionSchedule scheduleOneQuery(const Attention &attention,
                                   const Target &target,
                                   const ScheduleOverrides &user) {
  constexpr int64_t usualItems = 32, longestDepth = 256;
  auto [queries, width, keys] = attention.product.mostSizes();
  AttentionSchedule schedule{{{}, KernelSchedule::defaults(target, user)},
                             std::min(attention.depth.most, longestDepth)};
  KernelSchedule &kernel = schedule.kernel;
  kernel.matrices = kernel.staging = kernel.prefetch = false;
  kernel.bounded = kernel.masksEveryTile = true;
  kernel.threads = user.threads.value_or(policyOf(target).threads(target));
  int64_t elements = kernel.threads * user.items.value_or(usualItems);
  schedule.tile = {
      1, width,
      std::clamp<int64_t>(
          powerOfTwoBelow(elements / std::max(width, schedule.depth)), 2,
          std::max<int64_t>(powerOfTwoAbove(keys), 2))};
  return schedule;
}

std::vector<int64_t> rowsToTry(const AttentionSchedule &schedule,
                               const Attention &attention, const Target &target,
                               const ScheduleOverrides &user) {
  const KernelSchedule &kernel = schedule.kernel;
  int64_t queries = attention.product.likelySizes()[0];
  if (user.items) {
    int64_t rows =
        rowsFor(*user.items, kernel.threads, schedule.tile[1], 1, queries);
    return {kernel.matrices ? whole(rows, kernel) : rows};
  }
  // One row of matrices a subgroup has beaten two wherever it was measured.
  if (kernel.matrices)
    return {whole(kernel.threads / target.subgroupSize *
                      attention.product.matrixShape(target)->m,
                  kernel)};
  return doublings(1, std::min(mostRows, powerOfTwoAbove(queries)));
}

void search(AttentionSchedule &schedule, const Attention &attention,
            const Target &target, const ScheduleOverrides &user) {
  // A schedule that breaks a rule is taken only if there is no other.
  constexpr double unwise = 1e3;
  KernelSchedule &kernel = schedule.kernel;
  auto [queries, width, keys] = attention.product.likelySizes();
  auto &[rows, columns, step] = schedule.tile;
  columns = whole(width, kernel);
  std::vector<int64_t> depths = {attention.depth.most <= deepestInOneStep
                                     ? whole(attention.depth.most, kernel)
                                     : depthStep};
  if (depths.front() > depthStep && !kernel.matrices)
    depths.push_back(depthStep);
  Cheapest<AttentionSchedule> cheapest;
  auto consider = [&] {
    KernelCost cost = costOf(attention, schedule, target);
    double handicap = std::max(
        real(cost.workgroupBytes + exchangeReserve(kernel.threads)) /
            real(target.workgroupBytes),
        kernel.matrices
            ? 0
            : real(rows * step *
                   (columns + attention.scoreProducts * schedule.depth)) /
                  real(usualLaneProducts * kernel.threads));
    cheapest.offer(schedule, (handicap > 1 ? unwise * handicap : 1) *
                                 estimateNanoseconds(cost, target));
  };
  for (int64_t threads : doublings(user.threads.value_or(fewestThreads(target)),
                                   user.threads.value_or(usualThreads(target))))
    for (int64_t keysInStep :
         doublings(whole(std::min(keys, depthStep), kernel),
                   std::min(longestKeyStep, powerOfTwoAbove(keys)))) {
      std::tie(kernel.threads, step) = std::pair(threads, keysInStep);
      int64_t most = std::min(mostParts, keys / step / 2);
      for (int64_t each : rowsToTry(schedule, attention, target, user))
        for (int64_t depth : depths)
          for (int64_t parts : attention.product.maySplit
                                   ? doublings(user.split.value_or(1),
                                               user.split.value_or(most))
                                   : doublings(1, 1)) {
            std::tie(rows, schedule.depth, schedule.split) =
                std::tuple(each, depth, parts);
            consider();
          }
    }
  schedule = cheapest.best;
}

} // namespace

KernelCost costOf(const Attention &attention, const AttentionSchedule &schedule,
                  const Target &target) {
  const Product &product = attention.product;
  auto [rows, columns, step] = schedule.tile;
  auto [queries, width, keys] = product.likelySizes();
  int64_t threads = schedule.kernel.threads,
          split = std::max<int64_t>(schedule.split, 1);
  int64_t batch = product.batch.likelyAtLeast();
  int64_t depth = attention.depth.likely() * attention.scoreProducts,
          held = schedule.depth * attention.scoreProducts;
  int64_t bytes = schedule.kernel.matrices
                      ? product.inputBytes
                      : std::max<int64_t>(product.accumulatorBytes, 4);
  int64_t scores = rows * step,
          loaded = step * (depth + columns) * product.inputBytes;
  auto tileBytes = [](int64_t height, int64_t length, int64_t element) {
    return height * paddedRowLength(length, element) * element;
  };
  KernelCost cost{
      .workgroups = batch * llvm::divideCeilSigned(queries, rows) * split,
      .threads = threads,
      .registers =
          baseRegisters + (rows * columns + attention.scoreProducts * scores +
                           step * (held + columns) * product.inputBytes / 4) /
                              threads,
      .workgroupBytes =
          std::max(tileBytes(step, held, bytes), tileBytes(held, step, bytes)) +
          tileBytes(step, columns, bytes),
      .steps = llvm::divideCeilSigned(keys, step * split),
      .cacheTraffic = real(loaded),
      .serialOperations = real(
          2 * scores * (product.inputBytes < 4 ? fastSoftmax : exactSoftmax)),
      .stalls = real(llvm::divideCeilSigned(depth, held)),
      .resultBytes = real(std::min(rows, queries) * columns *
                          (split > 1 ? 4 : product.inputBytes)),
      .memoryBytes = real(batch) * real(queries + keys) *
                     real((depth + width) * product.inputBytes),
      .split = split};
  if (attention.masksKeys && !target.has(Feature::CooperativeMatrix2))
    cost.registers += maskRegisters;
  cost.serialOperations += real(2 * rows * (columns + instructionsPerRow));
  double operations = 2 * real(scores * (depth + columns));
  if (!schedule.kernel.matrices) {
    // The queries are staged too, and the weights on their way to the second
    // product.
    cost.workgroupBytes +=
        tileBytes(held, rows, bytes) + tileBytes(rows, step, bytes);
    cost.stalls += 1;
    cost.laneOperations = operations;
    // A lane with r results loads 2 / sqrt(r) factors for each multiply-add,
    // and shares half.
    auto loads = [&](int64_t results) {
      return 1 / std::sqrt(std::max(real(results) / real(threads), 1.0));
    };
    cost.workgroupTraffic =
        real(scores * bytes) *
        (real(depth) * loads(scores) + real(columns) * loads(rows * columns));
    if (held < depth)
      cost.cacheTraffic += real(rows * depth * product.inputBytes);
    return cost;
  }
  int64_t copies = target.hardware.matrixOperandCopies,
          matrixColumns = product.matrixShape(target)->n;
  cost.matrixOperations = operations;
  cost.workgroupTraffic =
      real(loaded * (1 + threads / target.subgroupSize * copies));
  cost.registers += (rows * (held + step) * bytes / 4 * copies +
                     statistics * rows * matrixColumns) /
                    threads;
  if (!target.has(Feature::CooperativeMatrix2)) {
    // Scores pass to lanes, and weights and the factor that rescales pass back.
    constexpr int64_t exchanges = 3;
    cost.workgroupBytes += tileBytes(rows, step, 4);
    cost.workgroupTraffic += real(2 * scores * (4 + bytes));
    cost.registers += scores / threads;
    cost.stalls += exchanges;
  }
  return cost;
}

AttentionSchedule scheduleAttention(const Attention &attention,
                                    const Target &target,
                                    const ScheduleOverrides &user) {
  if (attention.hasOneQuery)
    return scheduleOneQuery(attention, target, user);
  AttentionSchedule schedule{{.kernel = KernelSchedule::defaults(target, user)},
                             1};
  KernelSchedule &kernel = schedule.kernel;
  kernel.matrices &= attention.product.matrixShape(target) != nullptr;
  kernel.prefetch &= kernel.staging;
  kernel.bounded = true;
  // Its loop is long, and drivers would compile three copies of it.
  kernel.masksEveryTile = true;
  (policyOf(target).isModelled ? search : chooseForCpu)(schedule, attention,
                                                        target, user);
  return schedule;
}

llvm::SmallVector<ScheduleOverrides, 0>
attentionCandidates(const AttentionSchedule &chosen, const Target &target) {
  llvm::SmallVector<ScheduleOverrides, 0> wishes;
  for (int64_t items : {16, 32, 64, 128, 256})
    wishes.push_back({.items = items});
  for (int64_t threads : {chosen.kernel.threads / 2, 2 * chosen.kernel.threads})
    if (threads >= fewestThreads(target) && threads <= target.maxThreads)
      wishes.push_back({.threads = threads});
  return wishes;
}

} // namespace lanewise
