// Rounding, poison, 8-bit floats and complex numbers in the reference.

#include "Interpreted.h"

using namespace lanewise;
using testing::HasSubstr;

TEST(Numbers, EachConversionRoundsOnce) {
  // Just past a tie of bf16, and exactly on it once rounded to f32.
  EXPECT_EQ(interpreted(R"(
    func.func @main() -> (i16, i16, i32) {
      %x = arith.constant 0x40400001 : i32
      %single = arith.sitofp %x : i32 to f32
      %twice = arith.truncf %single : f32 to bf16
      %once = arith.sitofp %x : i32 to bf16
      %a = arith.bitcast %twice : bf16 to i16
      %b = arith.bitcast %once : bf16 to i16
      %long = arith.constant 0x4000004000000001 : i64
      %rounded = arith.uitofp %long : i64 to f32
      %c = arith.bitcast %rounded : f32 to i32
      return %a, %b, %c : i16, i16, i32
    })"),
            "i16=20096; i16=20097; i32=1585446913");
}

TEST(Numbers, RoundingModes) {
  auto rounded = [](const std::string &mode) {
    return interpreted(R"(func.func @main() -> vector<3xf16> {
      %x = arith.constant dense<[2049.0, -2049.5, 1.0e6]> : vector<3xf32>
      %y = arith.truncf %x )" +
                       mode + R"( : vector<3xf32> to vector<3xf16>
      return %y : vector<3xf16> })");
  };
  EXPECT_EQ(rounded(""), "3xf16=2048 -2050 inf");
  EXPECT_EQ(rounded("toward_zero"), "3xf16=2048 -2048 65504");
  EXPECT_EQ(rounded("upward"), "3xf16=2050 -2048 inf");
  EXPECT_EQ(rounded("to_nearest_away"), "3xf16=2050 -2050 inf");
}

TEST(Numbers, EightBitFloats) {
  auto through = [](const std::string &type) {
    return interpreted("!small = vector<5x" + type + R"(>
      func.func @main() -> (vector<5xf32>, vector<5xi8>) {
        %x = arith.constant dense<[1.0625, 1.2, 448.0, 1.0e5, 0.001]> : vector<5xf32>
        %y = arith.truncf %x : vector<5xf32> to !small
        %z = arith.extf %y : !small to vector<5xf32>
        %bits = arith.bitcast %y : !small to vector<5xi8>
        return %z, %bits : vector<5xf32>, vector<5xi8>
      })");
  };
  EXPECT_EQ(through("f8E4M3FN"),
            "5xf32=1 1.25 448 nan 0.001953125; 5xi8=56 58 126 127 1");
  EXPECT_EQ(through("f8E5M2"),
            "5xf32=1 1.25 448 inf 0.0009765625; 5xi8=60 61 95 124 20");
}

TEST(Numbers, ASignalingNaNKeepsItsBits) {
  EXPECT_EQ(interpreted(R"(
    func.func @main() -> (vector<2xi16>, i32) {
      %bits = arith.constant dense<0x7f817c01> : vector<1xi32>
      %halves = vector.bitcast %bits : vector<1xi32> to vector<2xf16>
      %back = arith.bitcast %halves : vector<2xf16> to vector<2xi16>
      %single = arith.constant 0x7f800001 : f32
      %whole = arith.bitcast %single : f32 to i32
      return %back, %whole : vector<2xi16>, i32
    })"),
            "2xi16=31745 32641; i32=2139095041");
}

TEST(Numbers, NarrowSumsRunWideButLoopsRoundEachStep) {
  EXPECT_EQ(interpreted(R"(
    func.func @main() -> (tensor<bf16>, bf16, bf16) {
      %ones = arith.constant dense<1.0> : tensor<1000xbf16>
      %start = arith.constant dense<0.0> : tensor<bf16>
      %dot = linalg.dot ins(%ones, %ones : tensor<1000xbf16>, tensor<1000xbf16>)
                        outs(%start : tensor<bf16>) -> tensor<bf16>
      %lanes = arith.constant dense<1.0> : vector<1000xbf16>
      %sum = vector.reduction <add>, %lanes : vector<1000xbf16> into bf16
      %one = arith.constant 1.0 : bf16
      %stuck = affine.for %i = 1 to 1000 iter_args(%x = %one) -> bf16 {
        %y = arith.addf %x, %one : bf16
        affine.yield %y : bf16
      }
      return %dot, %sum, %stuck : tensor<bf16>, bf16, bf16
    })"),
            "bf16=1000; bf16=1000; bf16=256");
}

TEST(Numbers, PoisonMatchesAnythingUnlessASelectDropsIt) {
  auto check = [](const std::string &poison, int64_t second) {
    Array any = Array::zeros({ElementType::Kind::Int, 8}, {}), kept = any;
    any.setBits(0, 77);
    kept.setBits(0, second);
    return checkOutputs({"test", R"(func.func @main() -> (i8, i8) {
      %big = arith.constant 100 : i8
      %zero = arith.constant 0 : i8
      %huge = arith.constant 1.0e3 : f32
      %poison = )" + poison + R"(
      %more = arith.xori %poison, %big : i8
      %true = arith.constant true
      %kept = arith.select %true, %big, %poison : i8
      return %more, %kept : i8, i8 })"},
                        {}, {}, {{any, kept}, {}});
  };
  for (const char *poison :
       {"ub.poison : i8", "arith.addi %big, %big overflow<nsw> : i8",
        "arith.subi %zero, %big overflow<nuw> : i8",
        "arith.shli %big, %big : i8", "arith.divsi %big, %zero : i8",
        "arith.fptosi %huge : f32 to i8"}) {
    EXPECT_THAT(check(poison, 100).message,
                HasSubstr("1 of 2 elements were not"))
        << poison;
    EXPECT_EQ(check(poison, 99).kind, Verdict::Kind::Differs) << poison;
  }
  EXPECT_EQ(check("arith.addi %big, %big overflow<nuw> : i8", 100).kind,
            Verdict::Kind::Differs);
}

TEST(Numbers, ComplexNumbersInTensors) {
  EXPECT_EQ(interpreted(R"(
    !c = complex<f32>
    func.func @main() -> (f32, f32, f32, i1, i64) {
      %x = arith.constant dense<[(1.0, 2.0), (3.0, -1.0)]> : tensor<2x!c>
      %start = complex.constant [6.0 : f32, 0.0 : f32] : !c
      %out = tensor.from_elements %start : tensor<!c>
      %dot = linalg.dot ins(%x, %x : tensor<2x!c>, tensor<2x!c>)
                        outs(%out : tensor<!c>) -> tensor<!c>
      %z = tensor.extract %dot[] : tensor<!c>
      %c0 = arith.constant 0 : index
      %first = tensor.extract %x[%c0] : tensor<2x!c>
      %w = complex.div %z, %first : !c
      %re = complex.re %w : !c
      %im = complex.im %w : !c
      %square = complex.mul %first, %first : !c
      %length = complex.abs %square : !c
      %root = complex.sqrt %square : !c
      %same = complex.eq %root, %first : !c
      %bits = complex.bitcast %start : !c to i64
      return %re, %im, %length, %same, %bits : f32, f32, f32, i1, i64
    })"),
            "f32=1.4; f32=-4.8; f32=5; i1=1; i64=1086324736");
}
