// Index arithmetic folds by what it knows of ranges and alignment. Random
// expressions show that it never folds to a wrong value.

#include "Analysis/Index.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

#include <gtest/gtest.h>

#include <random>

using namespace lanewise;
using namespace mlir;

namespace {

class IndexTest : public testing::Test {
protected:
  IndexTest()
      : builder(&context), index(builder, builder.getUnknownLoc(), facts) {
    context.loadDialect<arith::ArithDialect>();
    builder.setInsertionPointToEnd(&block);
  }

  Index variable(const Facts &known, int64_t value) {
    Value word = block.addArgument(builder.getI64Type(), index.loc);
    auto cast = arith::IndexCastOp::create(builder, index.loc,
                                           builder.getIndexType(), word);
    assumeFacts(cast, known);
    values[cast] = value;
    return Index(cast);
  }

  int64_t evaluate(Value value) {
    if (auto known = values.find(value); known != values.end())
      return known->second;
    Operation *op = value.getDefiningOp();
    SmallVector<int64_t> in = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return evaluate(operand); });
    int64_t result =
        TypeSwitch<Operation *, int64_t>(op)
            .Case([](arith::ConstantOp c) {
              return cast<IntegerAttr>(c.getValue()).getInt();
            })
            .Case([&](arith::AddIOp) { return in[0] + in[1]; })
            .Case([&](arith::SubIOp) { return in[0] - in[1]; })
            .Case([&](arith::MulIOp) { return in[0] * in[1]; })
            .Case([&](arith::DivUIOp) {
              return static_cast<uint64_t>(in[0]) / in[1];
            })
            .Case([&](arith::RemUIOp) {
              return static_cast<uint64_t>(in[0]) % in[1];
            })
            .Case([&](arith::RemSIOp) { return in[0] % in[1]; })
            .Case([&](arith::FloorDivSIOp) {
              return llvm::divideFloorSigned(in[0], in[1]);
            })
            .Case([&](arith::MinSIOp) { return std::min(in[0], in[1]); })
            .Case([&](arith::MaxSIOp) { return std::max(in[0], in[1]); })
            .Case([&](arith::SelectOp) { return in[0] ? in[1] : in[2]; })
            .Case([&](arith::CmpIOp cmp) {
              return cmp.getPredicate() == arith::CmpIPredicate::eq
                         ? in[0] == in[1]
                         : in[0] < in[1];
            })
            .Default([](Operation *other) {
              ADD_FAILURE() << other->getName().getStringRef().str();
              return 0;
            });
    return values[value] = result;
  }

  MLIRContext context;
  Block block;
  OpBuilder builder;
  FactCache facts;
  IndexBuilder index;
  DenseMap<Value, int64_t> values;
};

TEST_F(IndexTest, RandomExpressionsKeepTheirValuesAndFacts) {
  std::mt19937 random(11);
  auto between = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  using Pair = std::pair<Index, int64_t>;
  for (int round = 0; round < 400; ++round) {
    std::vector<Pair> pool = {{5, 5}, {-8, -8}};
    for (int64_t multiple : {1, 4, 16}) {
      int64_t low = between(-3, 3), high = low + between(1, 20);
      int64_t value = between(low, high) * multiple;
      pool.emplace_back(
          variable({low * multiple, high * multiple, multiple}, value), value);
    }
    for (int step = 0; step < 12; ++step) {
      auto [a, x] = pool[random() % pool.size()];
      auto [b, y] = pool[random() % pool.size()];
      int64_t c = between(1, 12);
      std::vector<Pair> options = {
          {a + b * c, x + y * c},
          {a - b + c, x - y + c},
          {index.floorDiv(a, c), llvm::divideFloorSigned(x, c)},
          {index.ceilDiv(a, c), llvm::divideCeilSigned(x, c)},
          {index.mod(a, c), llvm::mod(x, c)},
          {index.mul(index.mod(a, 7), b), llvm::mod(x, 7) * y},
          {index.min(a, b), std::min(x, y)},
          {index.max(a, b), std::max(x, y)},
          {index.select(index.less(a + c, b), a, c), x + c < y ? x : c},
          {index.select(index.equal(a, b), 1, b), x == y ? 1 : y}};
      for (const auto &[result, expected] : options) {
        ASSERT_EQ(evaluate(index.emit(result)), expected);
        for (const Facts &known :
             {index.facts(result), facts.of(index.emit(result))}) {
          ASSERT_LE(known.min, expected);
          ASSERT_GE(known.max, expected);
          ASSERT_EQ(expected % known.multiple, 0);
        }
      }
      pool.push_back(options[random() % options.size()]);
    }
  }
}

TEST_F(IndexTest, AlignedNeighboursShareOneCondition) {
  Index start = variable({0, 1024, 4}, 0);
  EXPECT_EQ(index.less(start, 100), index.less(start + 3, 100));
  EXPECT_NE(index.less(start, 101), index.less(start + 3, 101));
}

TEST_F(IndexTest, DigitsComeApartWithoutDivision) {
  Index lane = variable({0, 31}, 0), subgroup = variable({0, 7}, 0);
  EXPECT_EQ(index.floorDiv(subgroup * 32 + lane, 32), subgroup);
  EXPECT_EQ(index.mod(subgroup * 32 + lane, 32), lane);
}

} // namespace
