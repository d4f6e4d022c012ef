#include "Program/Plan.h"
#include "Throws.h"
#include "lanewise/Values.h"

#include <cmath>

using namespace lanewise;
using enum Expr::Kind;

static int64_t compute(Expr::Kind kind, int64_t a, int64_t b) {
  return evaluate({.kind = kind, .operands = {{.value = a}, {.value = b}}}, {});
}

TEST(Expr, DividesWithEachRounding) {
  for (int64_t a = -9; a <= 9; ++a)
    for (int64_t b : {-4, -1, 1, 3}) {
      double exact = static_cast<double>(a) / static_cast<double>(b);
      EXPECT_EQ(compute(FloorDiv, a, b), std::floor(exact));
      EXPECT_EQ(compute(CeilDiv, a, b), std::ceil(exact));
      EXPECT_EQ(compute(Div, a, b), std::trunc(exact));
      EXPECT_EQ(compute(Rem, a, b), a % b);
    }
  EXPECT_EQ(compute(DivUnsigned, -1, 2), INT64_MAX);
  EXPECT_EQ(compute(RemUnsigned, -1, 10), 5);
  EXPECT_ERROR(compute(Rem, 1, 0), "divides by zero");
}

TEST(Expr, Wraps) {
  EXPECT_EQ(compute(Add, INT64_MAX, 1), INT64_MIN);
  EXPECT_EQ(compute(Div, INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(compute(Rem, INT64_MIN, -1), 0);
  EXPECT_EQ(compute(ShiftLeft, 3, 63), INT64_MIN);
  EXPECT_EQ(compute(ShiftRight, -8, 2), -2);
  EXPECT_EQ(compute(ShiftRightUnsigned, -8, 62), 3);
  EXPECT_EQ(compute(Less, -1, 0), 1);
  EXPECT_EQ(compute(LessUnsigned, -1, 0), 0);
}

TEST(Expr, EvaluatesOnlyTheSelectedOperand) {
  Expr unset{.kind = Variable, .name = "unset"};
  EXPECT_EQ(
      evaluate({.kind = Select, .operands = {{}, unset, {.value = 7}}}, {}), 7);
  EXPECT_ERROR(evaluate(unset, {}), "'unset' before it has a value");
}

TEST(Plan, BindsScalarsAndSizes) {
  Function function{.arguments = {{ValueKind::Scalar, "i1"},
                                  {ValueKind::Scalar, "f32"},
                                  {ValueKind::Scalar, "i8"},
                                  {ValueKind::Memref, "f32", {-1, 3}}}};
  std::vector<std::string> texts = {"true", "1", "200", "2x3xf32"};
  EXPECT_EQ(bindArguments(function, parseArguments(function, texts)),
            (Variables{{"arg0", -1},
                       {"arg1", 0x3f800000},
                       {"arg2", -56},
                       {"arg3.dim0", 2},
                       {"arg3.dim1", 3}}));
}
