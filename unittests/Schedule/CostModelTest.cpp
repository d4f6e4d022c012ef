// The cost model against hand-written Vulkan kernels that were timed on an
// H200.

#include "Schedule/AttentionSchedule.h"

#include "mlir/IR/MLIRContext.h"

#include <gtest/gtest.h>

using namespace lanewise;

namespace {

constexpr double tolerance = 0.15;

const Target &ampere() {
  static const Target target = loadTarget("nvidia-ampere");
  return target;
}

Product halves(ProductSizes sizes, int64_t batch = 1) {
  return {.sizes = {sizes[0], sizes[1], sizes[2]},
          .batch = batch,
          .window = sizes[2],
          .input = "f16",
          .accumulator = "f32",
          .inputBytes = 2,
          .accumulatorBytes = 4,
          .maySplit = true};
}

Product floats(ProductSizes sizes) {
  Product product = halves(sizes);
  product.input = "f32";
  product.inputBytes = 4;
  return product;
}

ProductSchedule schedule(const Product &product,
                         const ScheduleOverrides &user = {}) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  return scheduleProduct(product, ampere(), user,
                         mlir::UnknownLoc::get(&context))
      .value_or(ProductSchedule{});
}

double teraflops(const Product &product, const KernelCost &cost) {
  auto [m, n, k] = product.mostSizes();
  return 2 * static_cast<double>(product.batch.most * m * n * k) /
         estimateNanoseconds(cost, ampere()) / 1000;
}

double teraflops(const Product &product, const ScheduleOverrides &user) {
  return teraflops(product, costOf(product, schedule(product, user), ampere()));
}

TEST(CostModel, MatchesMeasuredProducts) {
  Product product = halves({4096, 4096, 4096});
  EXPECT_NEAR(teraflops(product, {.tile = {{128, 128, 32}}, .threads = 128}) /
                  296,
              1, tolerance);
  EXPECT_NEAR(teraflops(product, {.tile = {{128, 128, 64}}, .threads = 128}) /
                  248,
              1, tolerance);
  EXPECT_NEAR(teraflops(floats(product.mostSizes()),
                        {.tile = {{128, 128, 16}}, .threads = 256}) /
                  45,
              1, tolerance);
}

TEST(CostModel, KnowsThatDoubleBufferingLoses) {
  Product product = halves({4096, 4096, 4096});
  KernelCost cost = costOf(product, schedule(product), ampere());
  cost.workgroupBytes *= 2;
  EXPECT_NEAR(teraflops(product, cost) / 179, 1, tolerance);
}

TEST(CostModel, PicksTheMeasuredWinners) {
  ProductSchedule matrices = schedule(halves({4096, 4096, 4096})),
                  lanes = schedule(floats({4096, 4096, 4096}));
  EXPECT_EQ(matrices.tile, (ProductSizes{128, 128, 32}));
  EXPECT_EQ(matrices.kernel.threads, 128);
  EXPECT_EQ(lanes.tile, (ProductSizes{128, 128, 16}));
  EXPECT_EQ(lanes.kernel.threads, 256);
}

TEST(CostModel, MatchesMeasuredAttention) {
  for (auto [tokens, depth, heads, keys, measured] :
       {std::array<int64_t, 5>{2048, 64, 64, 128, 232},
        {4096, 128, 32, 64, 223}}) {
    Attention attention{halves({tokens, depth, tokens}, heads), depth};
    AttentionSchedule chosen = scheduleAttention(attention, ampere(), {});
    EXPECT_EQ(chosen.tile, (ProductSizes{128, depth, keys}));
    // Attention is two products.
    double rate =
        2 * teraflops(attention.product, costOf(attention, chosen, ampere()));
    EXPECT_NEAR(rate / static_cast<double>(measured), 1, tolerance);
  }
}

TEST(CostModel, FillsTheDevice) {
  for (const Product &product :
       {halves({1024, 1024, 1024}), halves({16, 4096, 4096}),
        halves({2, 1024, 16384}), halves({128, 128, 65536}),
        halves({100, 100, 64}, 64), floats({512, 512, 4096})})
    EXPECT_GE(costOf(product, schedule(product), ampere()).workgroups,
              ampere().hardware.cores * 3 / 4)
        << product.sizes[0].most;
}

TEST(Extent, KeepsHintsApartFromProofs) {
  Extent tokens(0, 1 << 30, 1, 1024), toy(0, 1 << 30, 1, 8), few(1, 6, 1, 0);
  EXPECT_EQ((tokens * 8).likely(), 8192);
  EXPECT_TRUE((tokens * 8).isUnknown() && (tokens * 8).isMultipleOf(8));
  EXPECT_FALSE(tokens.isMultipleOf(2));
  EXPECT_EQ(toy.likely(), largeSize);
  EXPECT_EQ(toy.likelyAtLeast(), 8);
  EXPECT_EQ(few.likely(), 6);
  EXPECT_EQ((Extent(1 << 20) * (1 << 20)).most, INT32_MAX);
}

} // namespace
