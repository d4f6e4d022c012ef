// Tile sizes for products and for attention, from the target's record.

#ifndef LANEWISE_TILE_PRODUCTSCHEDULE_H
#define LANEWISE_TILE_PRODUCTSCHEDULE_H

#include "Schedule/Schedule.h"

namespace lanewise {

/// With fewer multiply-adds, a driver that is slow to compile gets small tiles.
constexpr int64_t shortProduct = 1 << 22;

struct Product {
  /// Upper bounds, `maxDimension` where none is known.
  ProductSizes sizes{};
  /// Whether it is known to be short, or to have few tiles, whatever its
  /// bounds.
  bool isSmall = false;
  /// How many such products there are.
  int64_t batch = 1;
  /// The length of the innermost of the loops that make up `K`.
  int64_t window = 1;
  /// As `MatrixShape` spells them; `input` is empty if the two differ.
  std::string input, accumulator;
  int64_t inputBytes = 1, accumulatorBytes = 1;
};

struct ProductSchedule {
  ProductSizes tile;
  KernelSchedule kernel;
  /// With fewer results, a large product's tiles would leave cores idle.
  int64_t fewResults = 0;

  ScheduleOverrides asOverrides(int64_t split) const;
};

mlir::FailureOr<ProductSchedule> scheduleProduct(const Product &product,
                                                 const Target &target,
                                                 const ScheduleOverrides &user,
                                                 mlir::Location loc);

/// Why the product does not use cooperative matrices, or not at their best.
llvm::SmallVector<std::string> explainMatrices(const Product &product,
                                               const ProductSchedule &schedule,
                                               const Target &target);

/// The schedules near `chosen`, for the tuner.
llvm::SmallVector<ScheduleOverrides, 0>
productCandidates(const Product &product, const ProductSchedule &chosen,
                  const Target &target, int64_t split);

struct Attention {
  /// Weights times values: queries, the width of a value, and keys.
  Product product;
  /// The length of the sum that makes a score.
  int64_t depth;
};

struct AttentionSchedule : ProductSchedule {
  int64_t depth;
};

AttentionSchedule scheduleAttention(const Attention &attention,
                                    const Target &target,
                                    const ScheduleOverrides &user);
llvm::SmallVector<ScheduleOverrides, 0>
attentionCandidates(const AttentionSchedule &chosen, const Target &target);

} // namespace lanewise

#endif // LANEWISE_TILE_PRODUCTSCHEDULE_H
