// Tiles, threads and split-K for a matrix product (GEMM).

#ifndef LANEWISE_SCHEDULE_PRODUCTSCHEDULE_H
#define LANEWISE_SCHEDULE_PRODUCTSCHEDULE_H

#include "Schedule/CostModel.h"
#include "Schedule/Extent.h"
#include "Schedule/Schedule.h"

namespace lanewise {

/// With fewer multiply-adds, a driver that is slow to compile gets small tiles.
constexpr int64_t shortProduct = 1 << 22;

struct Product {
  /// `M`, `N` and `K`.
  std::array<Extent, 3> sizes;
  /// Whether it is known to be short, or to have few tiles, whatever its
  /// bounds.
  bool isSmall = false;
  /// How many such products there are.
  Extent batch;
  /// How often the sum runs over `K`, since it has loops that `K` leaves out.
  Extent rounds;
  /// The length of the innermost of the loops that make up `K`.
  int64_t window = 1;
  /// As `MatrixShape` spells them; `input` is empty if the two differ.
  std::string input, accumulator;
  int64_t inputBytes = 1, accumulatorBytes = 1;
  /// How many arrays are read after the sum, like a bias or a residual.
  int64_t epilogueOperands = 0;
  /// Whether a factor's address is no linear function of the loops.
  bool gathers = false;
  /// For a pair of products that share a factor: 0 if each has rows of its own,
  /// and 1 if columns.
  std::optional<size_t> pairedSide;
  /// Whether the sum may be split among workgroups.
  bool maySplit = false;

  ProductSizes mostSizes() const {
    return {sizes[0].most, sizes[1].most, sizes[2].most};
  }
  ProductSizes likelySizes() const;
  int64_t likelyRounds() const;
  /// The largest of the target's shapes that has these types and divides
  /// `tile`.
  const MatrixShape *matrixShape(const Target &target,
                                 const ProductSizes &tile = {}) const;
};

struct ProductSchedule {
  ProductSizes tile;
  KernelSchedule kernel;
  /// With fewer results, a large product's tiles would leave cores idle.
  int64_t fewResults = 0;

  /// Among how many workgroups to split the sum. 0 leaves that to the caller,
  /// on a device that the cost model does not describe.
  int64_t split = 0;

  ScheduleOverrides asOverrides(int64_t parts) const;
};

mlir::FailureOr<ProductSchedule> scheduleProduct(const Product &product,
                                                 const Target &target,
                                                 const ScheduleOverrides &user,
                                                 mlir::Location loc);

/// What the cost model is told of a product under a schedule.
KernelCost costOf(const Product &product, const ProductSchedule &schedule,
                  const Target &target);

/// Why the product does not use cooperative matrices, or not at their best.
llvm::SmallVector<std::string> explainMatrices(const Product &product,
                                               const ProductSchedule &schedule,
                                               const Target &target);

/// The schedules near `chosen`, for the tuner.
llvm::SmallVector<ScheduleOverrides, 0>
productCandidates(const Product &product, const ProductSchedule &chosen,
                  const Target &target, int64_t split);

} // namespace lanewise

#endif // LANEWISE_SCHEDULE_PRODUCTSCHEDULE_H
