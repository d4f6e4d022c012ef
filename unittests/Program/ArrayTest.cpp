#include "Program/Signature.h"
#include "Throws.h"
#include "lanewise/Values.h"

#include <cmath>

using namespace lanewise;

static Array value(const std::string &text) {
  return parseValue(text, elementNamed("f32"));
}

static std::string reprint(const std::string &text) {
  return summarize(value(text));
}

TEST(ElementType, ParsesOnlyMlirsSpellings) {
  for (const char *name : {"i1", "i7", "si8", "ui64", "index", "f16", "bf16"})
    EXPECT_EQ(elementNamed(name).name(), name);
  for (const char *name : {"", "i", "i0", "i65", "i08", "f8", "bf32", "f32x"})
    EXPECT_FALSE(ElementType::parse(name)) << name;
  EXPECT_EQ(elementNamed("i17").bytes(), 4);
  EXPECT_EQ(elementNamed("i33").bytes(), 8);
}

/// Every value survives a round trip, and the midpoint between two neighbours
/// goes to the even one.
TEST(Array, RoundsEverySixteenBitFloat) {
  for (auto [name, infinity] : {std::pair{"f16", 0x7c00}, {"bf16", 0x7f80}}) {
    Array array = Array::zeros(elementNamed(name), {1});
    auto decode = [&](int bits) {
      array.setBits(0, bits);
      return array.numberAt(0);
    };
    auto encode = [&](double number) {
      array.setFloat(0, number);
      return array.bitsAt(0) & 0xffff;
    };
    for (int bits = 0; bits + 1 < infinity; ++bits) {
      double low = decode(bits), middle = (low + decode(bits + 1)) / 2;
      ASSERT_EQ(encode(-low), bits | 0x8000);
      ASSERT_EQ(encode(middle), bits + bits % 2);
      ASSERT_EQ(encode(std::nextafter(middle, INFINITY)), bits + 1);
    }
    EXPECT_EQ(encode(1e300), infinity);
    EXPECT_TRUE(std::isnan(decode(encode(NAN))));
  }
  EXPECT_EQ(value("f16=65504").bitsAt(0), 0x7bff);
  EXPECT_EQ(value("f16=5.96e-8").bitsAt(0), 1);
  EXPECT_EQ(value("bf16=1.5").bitsAt(0), 0x3fc0);
}

TEST(Array, StoresOddWidthsSignExtended) {
  Array array = value("2xui4=15 7");
  EXPECT_THAT(array.bytes, testing::ElementsAre(0xff, 7));
  EXPECT_THAT(widenForTravel(array).bytes, testing::ElementsAre(15, 7));
  EXPECT_EQ(reprint("2xi4=15 -8"), "2xi4=-1 -8");
}

TEST(Values, ReadsIreesSpelling) {
  EXPECT_EQ(reprint("2x2xf32=[1, 2.5][-inf, +4e2]"), "2x2xf32=1 2.5 -inf 400");
  EXPECT_EQ(reprint("3xindex=-7"), "3xindex=-7 -7 -7");
  EXPECT_EQ(reprint("2xi32"), "2xi32=0 0");
  EXPECT_EQ(reprint("0x3xi8="), "0x3xi8=");
  EXPECT_EQ(reprint("3xi1=true 0 1"), "3xi1=1 0 1");
  EXPECT_EQ(reprint("ui64=0xffffffffffffffff"), "ui64=18446744073709551615");
  EXPECT_EQ(reprint("i64=-9223372036854775808"), "i64=-9223372036854775808");
  EXPECT_EQ(reprint("-0.1"), "f32=-0.1");
  EXPECT_EQ(reprint("100xi8=5"), "100xi8=5 5 5 5 ... 5 5 5 5");
}

TEST(Values, RefusesWhatDoesNotFit) {
  EXPECT_ERROR(value("2x2xf32=1 2 3"), "has 4 elements, but 3");
  for (const char *text : {"i8=256", "i8=-129", "si8=128", "ui8=-1", "i32=1.5",
                           "i64=-9223372036854775809", "f32=one"})
    EXPECT_ERROR(value(text), "is not a value of type");
  EXPECT_ERROR(value("-2xf32=1"), "a dimension of -2");
  EXPECT_ERROR(value("2000000000xi8=1"), "a dimension of 2000000000");
  EXPECT_ERROR(value("1000000x1000000xf32=1"), "4 GiB or more");
  EXPECT_ERROR(value("2x2xf33=1"), "is not a .npy file, a number of type f32");
}

TEST(Signature, ConvertsTheTypesThatValuesTravelAs) {
  auto fit = [](const char *element, const char *text) {
    return summarize(
        fitArgument({ValueKind::Tensor, element, {-1}}, 3, value(text)));
  };
  EXPECT_EQ(fit("bf16", "1xf32=1.004"), "1xbf16=1.0078125");
  EXPECT_EQ(fit("index", "1xi64=-5"), "1xindex=-5");
  EXPECT_EQ(fit("i8", "1xui8=255"), "1xi8=-1");
  EXPECT_EQ(fit("i12", "2xi16=-2048 4095"), "2xi12=-2048 -1");
  EXPECT_ERROR(fit("i4", "2xi8=1 16"), "element 1, 16, does not fit in i4");
  EXPECT_ERROR(fit("f32", "2x2xf32=0"),
               "argument 3 needs tensor<?xf32>, but got 2x2xf32");
  EXPECT_ERROR(fit("f32", "2xf64=0"), ".astype(\"float32\")");
  EXPECT_ERROR(fit("i1", "2xi8=0"), ".astype(\"bool\")");
}

TEST(Values, DrawsTheSameRandomArgumentsEachTime) {
  Function program{.arguments = {{ValueKind::Tensor, "f16", {64}},
                                 {ValueKind::Tensor, "f16", {64}}}};
  std::vector<Array> drawn = randomArguments(program);
  EXPECT_EQ(drawn, randomArguments(program));
  EXPECT_NE(drawn[0], drawn[1]);
  program.arguments[1].shape = {-1};
  EXPECT_ERROR(randomArguments(program), "argument 1 is tensor<?xf16>");
}
