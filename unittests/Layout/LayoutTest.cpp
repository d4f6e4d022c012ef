// The layout algebra, checked by enumerating every thread and register.

#include "Layout/Layout.h"

#include "llvm/ADT/STLExtras.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <vector>

using namespace lanewise;

namespace {

using Coords = std::vector<int64_t>;

Coords coordsOf(const Layout &layout, int64_t thread, int64_t reg) {
  Coords coords;
  for (auto [a, b] :
       llvm::zip_equal(layout.threadOffset(thread), layout.registerOffset(reg)))
    coords.push_back(a + b);
  return coords;
}

/// Row-major, or -1 for padding.
int64_t positionOf(const Layout &layout, int64_t thread, int64_t reg) {
  int64_t position = 0;
  for (auto [coord, size] :
       llvm::zip_equal(coordsOf(layout, thread, reg), layout.shape())) {
    if (coord >= size)
      return -1;
    position = position * size + coord;
  }
  return position;
}

struct Sample {
  Layout layout;
  int64_t threads;
};

std::vector<Sample> samples() {
  std::mt19937 random(7);
  auto oneOf = [&](std::initializer_list<int64_t> options) {
    return options.begin()[random() % options.size()];
  };
  std::vector<Sample> all;
  while (all.size() < 300) {
    Shape shape(random() % 4);
    for (int64_t &size : shape)
      size = oneOf({1, 2, 3, 4, 5, 7, 8, 13, 16, 24, 33, 96});
    int64_t threads = oneOf({1, 4, 32, 256}), run = oneOf({1, 4, 8});
    if (llvm::product_of(shape) <= 4096)
      all.push_back(
          {blockedLayout(shape, run, oneOf({8, 32}), threads), threads});
  }
  return all;
}

TEST(Layout, PlacesTheExampleOfItsHeader) {
  Layout layout(Layout::Dim{90, {{3}, {8, 1}, {4}}});
  Layout::Place place = layout.locate({41});
  EXPECT_EQ(place.thread, 2);
  EXPECT_EQ(place.reg, 5);
  EXPECT_EQ(layout.numRegisters(), 12);
  EXPECT_EQ(positionOf(layout, 7, 11), -1);
}

TEST(Layout, GivesEveryElementExactlyOnePlace) {
  for (const auto &[layout, threads] : samples()) {
    ASSERT_LT(layout.threadMask(), threads);
    std::vector<int> holders(llvm::product_of(layout.shape()));
    for (int64_t thread = 0; thread < threads; ++thread)
      for (int64_t reg = 0; reg < layout.numRegisters(); ++reg) {
        int64_t position = positionOf(layout, thread, reg);
        if (position < 0)
          continue;
        Layout::Place place = layout.locate(coordsOf(layout, thread, reg));
        ASSERT_EQ(place.thread, thread & layout.threadMask());
        ASSERT_EQ(place.reg, reg);
        holders[position] += place.thread == thread;
      }
    EXPECT_EQ(holders, std::vector<int>(holders.size(), 1));
  }
}

TEST(Layout, ReadsItsOwnText) {
  EXPECT_EQ(Layout(Layout::Dim{90, {{3}, {8, 1}, {4}}}).text(),
            "90 = 3 * 8@1 * 4");
  for (const Sample &sample : samples())
    EXPECT_EQ(Layout::parse(sample.layout.text()), sample.layout);
  Layout grid = matrixGrid(8, 4, {.rows = 16, .columns = 8}, 32, 128, false);
  EXPECT_EQ(Layout::parse(grid.text()), grid);
  for (const char *broken :
       {"8", "8 = ", "8 = 2@", "8 = 2 * 2", "8 = 8; 16x16 up"})
    EXPECT_FALSE(Layout::parse(broken)) << broken;
}

TEST(Layout, RenumberingMovesWholeThreads) {
  for (const auto &[layout, threads] : samples()) {
    Layout renumbered = layout.renumberThreads({1, 2, 0});
    for (int64_t thread = 0; thread < threads; ++thread) {
      int64_t moved = (thread & ~7) | (thread & 3) << 1 | (thread >> 2 & 1);
      ASSERT_EQ(renumbered.threadOffset(moved), layout.threadOffset(thread));
    }
  }
}

TEST(Layout, ProjectionKeepsElementsInTheirThreads) {
  for (const auto &[layout, threads] : samples()) {
    if (layout.dims().size() < 2)
      continue;
    DimMap map = {static_cast<int>(layout.dims().size()) - 1, noDim, 0};
    Layout projected = layout.project(map);
    auto registers = layout.projectRegisters(map);
    for (int64_t thread = 0; thread < threads; ++thread)
      for (int64_t reg = 0; reg < layout.numRegisters(); ++reg) {
        Coords whole = coordsOf(layout, thread, reg);
        ASSERT_EQ(coordsOf(projected, thread, registers[reg]),
                  (Coords{whole.back(), 0, whole.front()}));
      }
  }
}

TEST(Layout, ReshapeMovesNothing) {
  int reshaped = 0;
  for (const auto &[layout, threads] : samples()) {
    int64_t count = llvm::product_of(layout.shape());
    for (int64_t row : {1, 2, 3, 8, 12}) {
      std::optional<Layout> other =
          count % row == 0 ? layout.reshape({count / row, row}) : std::nullopt;
      if (!other)
        continue;
      ++reshaped;
      ASSERT_EQ(other->numRegisters(), layout.numRegisters());
      for (int64_t thread = 0; thread < threads; ++thread)
        for (int64_t reg = 0; reg < layout.numRegisters(); ++reg)
          ASSERT_EQ(positionOf(*other, thread, reg),
                    positionOf(layout, thread, reg));
    }
  }
  EXPECT_GT(reshaped, 200);
}

TEST(Layout, BlockedLayoutsUseEveryThreadAndPadLittle) {
  for (const Shape &shape :
       {Shape{96, 200}, Shape{257, 129}, Shape{4099}, Shape{33, 5, 31}}) {
    Layout layout = blockedLayout(shape, 1, 32, 256);
    EXPECT_EQ(layout.threadMask(), 255);
    EXPECT_LT(layout.numRegisters() * 256, llvm::product_of(shape) * 8 / 5);
  }
}

} // namespace
