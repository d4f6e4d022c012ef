// How a kernel is cut into tiles, as data: a heuristic fills it in from the
// target, and a tuning file or the user can override any part.

#ifndef LANEWISE_SCHEDULE_SCHEDULE_H
#define LANEWISE_SCHEDULE_SCHEDULE_H

#include "Dialect/Attributes.h"
#include "Schedule/Policy.h"
#include "lanewise/Target.h"

#include "mlir/IR/Operation.h"

#include <array>
#include <optional>

namespace lanewise {

/// `M`, `N` and `K`.
using ProductSizes = std::array<int64_t, 3>;

/// The keys of docs/schedules.md.
struct ScheduleOverrides {
  std::optional<bool> staging, matrices, prefetch, compact;
  std::optional<ProductSizes> tile;
  std::optional<int64_t> threads, items, split;

  /// These, with what they leave open taken from `other`.
  ScheduleOverrides orElse(const ScheduleOverrides &other) const;
  /// Whether short code counts for more than the last fifth of the speed.
  bool wantsShortCode(const Target &target) const {
    return compact.value_or(false) && target.has(Quirk::SlowCompiler);
  }
  /// As `parseSchedule` reads it.
  std::string text() const;
};

/// Parses `KEY=VALUE,...`, and refuses what the target can meet in no kernel.
mlir::FailureOr<ScheduleOverrides>
parseSchedule(llvm::StringRef text, const Target &target, mlir::Location loc);

/// What `explain` and `tune` are told about a kernel (`KernelReport`).
struct KernelOrigin {
  std::vector<std::string> ops, notes;
  std::string problem, key, chosen;
  std::vector<std::string> candidates;
  std::vector<int64_t> shares;
};

/// What distribution is told about a kernel.
struct KernelSchedule {
  /// 0 leaves the number to distribution.
  int64_t threads = 0;
  bool staging = false, matrices = false, prefetch = false;
  /// Whether the tiles are known to fit registers.
  bool bounded = false;
  /// Whether inner tiles do without code of their own, which keeps a kernel
  /// short.
  bool masksEveryTile = false;
  /// May be null.
  OriginAttr origin;

  static KernelSchedule defaults(const Target &target,
                                 const ScheduleOverrides &user);
  /// As recorded on `op`, if it is.
  static std::optional<KernelSchedule> of(mlir::Operation *op);
  void record(mlir::Operation *op) const;
};

OriginAttr toAttribute(const KernelOrigin &origin, mlir::MLIRContext *context);
/// Empty for null.
KernelOrigin fromAttribute(OriginAttr origin);
std::vector<std::string> stringsIn(mlir::ArrayAttr list);

/// The workgroup memory that is always kept free for exchanges.
int64_t exchangeReserve(int64_t threads);

/// The most threads that a kernel gets unless a schedule asks for more.
int64_t usualThreads(const Target &target);
/// The fewest that use the device well.
int64_t fewestThreads(const Target &target);
/// How many workgroups keep all its cores busy.
int64_t enoughWorkgroups(const Target &target);

int64_t powerOfTwoAbove(int64_t value);
int64_t powerOfTwoBelow(int64_t value);

} // namespace lanewise

#endif // LANEWISE_SCHEDULE_SCHEDULE_H
