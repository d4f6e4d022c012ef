// What `checkOutputs` lets pass, and what it catches.

#include "lanewise/Reference.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <random>

using namespace lanewise;
using testing::HasSubstr;

namespace {

constexpr int64_t rows = 20, depth = 700;
constexpr ElementType f16{ElementType::Kind::Float, 16};
constexpr ElementType f32{ElementType::Kind::Float, 32};
constexpr ElementType i32{ElementType::Kind::Int, 32};

Array arrayOf(ElementType type, const std::vector<double> &values) {
  Array array = Array::zeros(type, {std::ssize(values)});
  for (int64_t i = 0; i < array.size(); ++i)
    if (type.isFloat())
      array.setFloat(i, values[i]);
    else
      array.setBits(i, static_cast<int64_t>(values[i]));
  return array;
}

/// Checks a result against a function that returns its argument.
Verdict checkCopy(const Array &input, const Array &result) {
  std::string type = "tensor<?x" + input.element.name() + ">";
  return checkOutputs({"copy", "func.func @main(%x: " + type + ") -> " + type +
                                   " { return %x : " + type + " }"},
                      {}, {input}, {{result}, {std::nullopt}});
}

/// Sums rows backwards and in `f32`, leaving out `skipped` terms.
Verdict checkRowSums(ElementType type, int64_t skipped) {
  std::mt19937 engine(static_cast<unsigned>(type.bits));
  Array terms = Array::zeros(type, {rows, depth});
  for (int64_t i = 0; i < terms.size(); ++i)
    terms.setFloat(i, std::ldexp(static_cast<double>(engine()), -31) - 1);
  Array sums = Array::zeros(type, {rows});
  for (int64_t row = 0; row < rows; ++row) {
    float sum = 0;
    for (int64_t k = depth - 1; k >= skipped; --k)
      sum += static_cast<float>(terms.numberAt((row * depth) + k));
    sums.setFloat(row, sum);
  }

  std::string source = "!t = " + type.name() + R"(
    func.func @main(%x: tensor<20x700x!t>) -> tensor<20x!t> {
      %zeros = arith.constant dense<0.0> : tensor<20x!t>
      %sums = linalg.reduce { arith.addf } ins(%x : tensor<20x700x!t>)
                outs(%zeros : tensor<20x!t>) dimensions = [1]
      return %sums : tensor<20x!t>
    })";
  return checkOutputs({"sums", source}, {}, {terms}, {{sums}, {std::nullopt}});
}

} // namespace

TEST(Compare, AllowsAnotherOrderOfSumming) {
  for (ElementType type : {f32, f16}) {
    Verdict verdict = checkRowSums(type, 0);
    EXPECT_EQ(verdict.kind, Verdict::Kind::Agrees) << verdict.message;
  }
}

TEST(Compare, CatchesOneMissingTerm) {
  for (ElementType type : {f32, f16})
    EXPECT_EQ(checkRowSums(type, 1).kind, Verdict::Kind::Differs);
}

TEST(Compare, NamesTheFirstElementThatDiffers) {
  EXPECT_EQ(
      checkCopy(arrayOf(i32, {1, 2, 3, 4}), arrayOf(i32, {1, -2, 3, 5}))
          .message,
      "result0[1] is -2, but the reference has 2 (2 of 4 elements differ)");
}

TEST(Compare, ALargeElementHidesNoSmallOne) {
  Verdict verdict =
      checkCopy(arrayOf(f32, {1e30, 1, 2}), arrayOf(f32, {1e30, 1, 2.001}));
  EXPECT_THAT(verdict.message, HasSubstr("result0[2] is 2.00099993"));
}

TEST(Compare, NaNAndInfinityMustMatch) {
  double nan = std::numeric_limits<double>::quiet_NaN();
  double infinity = std::numeric_limits<double>::infinity();
  Array special = arrayOf(f32, {nan, infinity, 1});
  EXPECT_EQ(checkCopy(special, special).kind, Verdict::Kind::Agrees);
  EXPECT_THAT(checkCopy(special, arrayOf(f32, {0, -infinity, nan})).message,
              HasSubstr("3 of 3"));
}

TEST(Compare, ShapesMustMatch) {
  EXPECT_EQ(checkCopy(arrayOf(f32, {1, 2}), arrayOf(f32, {1})).message,
            "result0 is 1xf32, but the reference has 2xf32");
}

TEST(Compare, DenormalsMayFlush) {
  auto check = [](double result) {
    return checkOutputs({"log", R"(
      func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {
        %y = math.log2 %x : tensor<1xf32>
        return %y : tensor<1xf32>
      })"},
                        {}, {arrayOf(f32, {0x1p-130})},
                        {{arrayOf(f32, {result})}, {std::nullopt}})
        .kind;
  };
  EXPECT_EQ(check(-130), Verdict::Kind::Agrees);
  EXPECT_EQ(check(-INFINITY), Verdict::Kind::Agrees);
  EXPECT_EQ(check(-126), Verdict::Kind::Differs);
}

TEST(Compare, AnOutputMayHaveItsOwnTolerance) {
  auto program =
      Reference::load({"copy", "func.func @main(%x: tensor<1xf32>) -> "
                               "tensor<1xf32> { return %x : tensor<1xf32> }"},
                      {});
  ASSERT_TRUE(program.value);
  auto agrees = [&](double got, const std::map<std::string, double> &given) {
    return program.value
               ->check({arrayOf(f32, {1})},
                       {{arrayOf(f32, {got})}, {std::nullopt}}, given)
               .kind == Verdict::Kind::Agrees;
  };
  EXPECT_TRUE(agrees(1 + 0x1p-23, {}));
  EXPECT_FALSE(agrees(1 + 0x1p-23, {{"result0", 0}}));
  EXPECT_TRUE(agrees(1.25, {{"result0", 0.5}}));
}

TEST(Compare, AFailedAssertionIsADifference) {
  Verdict verdict = checkOutputs({"stop", R"(
    func.func @main() {
      %no = arith.constant false
      cf.assert %no, "never"
      return
    })"},
                                 {}, {}, {});
  EXPECT_EQ(verdict.kind, Verdict::Kind::Differs);
  EXPECT_EQ(verdict.message, "stop:4:7: 'cf.assert' fails: never");
}

TEST(Compare, SaysWhyThereIsNoReference) {
  Verdict verdict = checkOutputs({"open", R"(
    func.func @main() {
      %either = ub.poison : i1
      scf.if %either {}
      return
    })"},
                                 {}, {}, {});
  EXPECT_EQ(verdict.kind, Verdict::Kind::NoReference);
  EXPECT_THAT(verdict.message, HasSubstr("open:4:7: 'scf.if' takes"));
}
