// Polynomials and constants of the math functions. Written by coefficients.py,
// which says how they are derived: do not edit.

#ifndef LANEWISE_LEGALIZE_NUMBERS_COEFFICIENTS_H
#define LANEWISE_LEGALIZE_NUMBERS_COEFFICIENTS_H

#include "Legalize/Numbers/Floats.h"

#include <array>

namespace lanewise::numbers::tables {
// NOLINTBEGIN(modernize-use-std-numbers)

/// The first piece times any exponent is exact.
inline constexpr std::array ln2F32{0.693145752, 1.42860677e-06};
inline constexpr std::array ln2F64{0.69314718056011770,
                                   -1.7239444525614835e-13};
inline constexpr Table ln2{ln2F32, ln2F64};

/// exp(r) = 1 + r + r^2 P(r) for |r| <= ln(2) / 2.
inline constexpr std::array expTailF32{0.500000000, 0.166665763, 0.0416665524,
                                       0.00836323295, 0.00139262504};
inline constexpr std::array expTailF64{
    0.50000000000000011,    0.16666666666666669,    0.041666666666623824,
    0.0083333333333300390,  0.0013888888917367081,  0.00019841269863171557,
    2.4801521057868204e-05, 2.7557268276905696e-06, 2.7620201591031547e-07,
    2.5100472505694996e-08};
inline constexpr Table expTail{expTailF32, expTailF64};

/// erf(x) = x + x P(x^2) for |x| <= 1.
inline constexpr std::array erfNearF32{
    0.128379166,   -0.376126260,    0.112835944,   -0.0268542115,
    0.00518908724, -0.000801686430, 7.87587487e-05};
inline constexpr std::array erfNearF64{
    0.12837916709551256,     -0.37612638903183543,    0.11283791670945006,
    -0.026866170643237770,   0.0052239776071164225,   -0.00085483259753896918,
    0.00012055294904839707,  -1.4924736907419661e-05, 1.6447424703317362e-06,
    -1.6208483801871705e-07, 1.3720064546777686e-08,  -7.7958988270021425e-10};
inline constexpr Table erfNear{erfNearF32, erfNearF64};

/// From here on, erf rounds to 1.
inline constexpr std::array erfEndF32{4.00000000};
inline constexpr std::array erfEndF64{6.0000000000000000};
inline constexpr Table erfEnd{erfEndF32, erfEndF64};

/// erfc(x) = P(x - (1 + end) / 2) from 1 to that end.
inline constexpr std::array erfFarF32{
    0.000406952022,  -0.00217818026,  0.00544570247,   -0.00835182425,
    0.00862251408,   -0.00610891636,  0.00279777893,   -0.000560654385,
    -0.000258999120, 0.000270835997,  -8.09334233e-05, -1.78376249e-05,
    1.56674851e-05,  -4.87990064e-07, -8.83796645e-07};
inline constexpr std::array erfFarF64{
    7.4309837238849267e-07,  -5.3994267773890553e-06, 1.8897993715963915e-05,
    -4.2295509755737256e-05, 6.7717810917285702e-05,  -8.2116282247082271e-05,
    7.7744245813623233e-05,  -5.8192750566111204e-05, 3.4259177508178043e-05,
    -1.5330768458037845e-05, 4.6410131142798114e-06,  -4.4470330026544330e-07,
    -4.4376727681019260e-07, 3.0166920452801948e-07,  -9.2322142555146992e-08,
    5.7315454484511965e-09,  8.2679548008118849e-09,  -4.0349594321212203e-09,
    7.0204871209545127e-10,  1.4170093232357665e-10,  -1.1509658009298600e-10,
    2.5830192333956876e-11,  1.4351594424987984e-12,  -2.6600225771287215e-12,
    7.3430493054061117e-13,  1.5151734911950331e-14,  -7.1154352739576313e-14,
    1.4660965181240058e-14,  2.9071968574595466e-15,  -1.3523389763645144e-15,
    -2.8915297061415233e-17, 6.2841922902934386e-17,  -1.9903667409992776e-18,
    -1.6179554412203788e-18, 5.9989659382056367e-20,  1.8570302162136926e-20};
inline constexpr Table erfFar{erfFarF32, erfFarF64};

/// erfc(x) = 2^(x P(x)) from 1/8 to 4, to a few units of 2^-24.
inline constexpr std::array erfExponentF32{
    -1.62792492,    -0.918221712,    -0.149324730,  0.0300192200,
    -0.00274814595, -0.000292020064, 7.55709480e-05};
inline constexpr std::array erfExponentF64{
    -1.6279248895982115,   -0.91822169944568888,   -0.14932473179362576,
    0.030019219113288354,  -0.0027481459054397557, -0.00029202007702169343,
    7.5570947458255199e-05};
inline constexpr Table erfExponent{erfExponentF32, erfExponentF64};

/// erfc(x) = exp(-x^2) P((x - 3) / (x + 3)) / (1 + 2 x) until it underflows.
inline constexpr std::array erfcScaledF32{
    1.25300801,    -0.135621145,    -0.0475623310,  0.129646763,
    -0.119271658,  0.0682929158,    -0.0237961542,  0.00257585198,
    0.00200407486, -0.000784725358, -0.000272335135};
inline constexpr std::array erfcScaledF64{
    1.2530080582697296,      -0.13562110612458070,    -0.047562294353446007,
    0.12964515870270693,     -0.11927366341554653,    0.068308027345757513,
    -0.023770514913892600,   0.0025293917890060616,   0.0018886903087594607,
    -0.00077983204438507162, -0.00010515947293303080, 0.00012509818579197699,
    4.9480928619534749e-06,  -2.0096744462661272e-05, -7.2748717056549695e-07,
    3.4642371278573679e-06,  3.4890113634653304e-07,  -6.0531448283657597e-07,
    -1.3110966615768804e-07, 9.2085934544872625e-08,  3.2968915158236857e-08,
    -8.5690938519291074e-09, -4.2394279320417433e-09};
inline constexpr Table erfcScaled{erfcScaledF32, erfcScaledF64};

/// 2 atanh(s) = 2 s + s^3 P(s^2) for |s| <= 3 - 2 sqrt(2).
inline constexpr std::array logTailF32{0.666666865, 0.399887592, 0.295809865};
inline constexpr std::array logTailF64{0.66666666666666696, 0.39999999999898889,
                                       0.28571428626253836, 0.22222211089379496,
                                       0.18182892432536871, 0.15331611722055008,
                                       0.14617807153417325};
inline constexpr Table logTail{logTailF32, logTailF64};

/// In two pieces.
inline constexpr std::array twoThirdsF32{0.666666687, -1.98682155e-08};
inline constexpr std::array twoThirdsF64{0.66666666666666663,
                                         3.7007434154171883e-17};
inline constexpr Table twoThirds{twoThirdsF32, twoThirdsF64};

/// As above, 2 s + 2 s^3 / 3 + s^5 P(s^2), with 10 more bits.
inline constexpr std::array logFineTailF32{0.400000006, 0.285715312,
                                           0.222047299, 0.191213295};
inline constexpr std::array logFineTailF64{
    0.40000000000000002, 0.28571428571429369, 0.22222222221652765,
    0.18181818336099848, 0.15384594887007180, 0.13334808798812339,
    0.11706126464563398, 0.11724327060846747};
inline constexpr Table logFineTail{logFineTailF32, logFineTailF64};

/// All pieces but the last times a count below 2^12 or 2^20 are exact.
inline constexpr std::array halfPiF32{1.57080078, -4.45358455e-06,
                                      -8.70613803e-10, 6.22280005e-14,
                                      5.72118892e-18};
inline constexpr std::array halfPiF64{
    1.5707963267341256, 6.0771005063039660e-11, 2.0222662487111665e-21,
    8.4784276603688996e-32};
inline constexpr Table halfPi{halfPiF32, halfPiF64};

/// sin(r) = r + r^3 P(r^2) for |r| <= pi / 4.
inline constexpr std::array sinTailF32{-0.166666642, 0.00833274331,
                                       -0.000195868823};
inline constexpr std::array sinTailF64{
    -0.16666666666666666,   0.0083333333333309011,   -0.00019841269836686008,
    2.7557316064986773e-06, -2.5051124031382081e-08, 1.5917567478906799e-10};
inline constexpr Table sinTail{sinTailF32, sinTailF64};

/// cos(r) = 1 + r^2 P(r^2) for |r| <= pi / 4.
inline constexpr std::array cosTailF32{-0.500000000, 0.0416666493,
                                       -0.00138875784, 2.44624443e-05};
inline constexpr std::array cosTailF64{
    -0.50000000000000000,   0.041666666666666637,    -0.0013888888888880613,
    2.4801587293566486e-05, -2.7557315522324229e-07, 2.0875879775080418e-09,
    -1.1367589022546392e-11};
inline constexpr Table cosTail{cosTailF32, cosTailF64};

/// atan(t) = t + t^3 P(t^2) for |t| <= 1.
inline constexpr std::array atanTailF32{
    -0.333333313, 0.199997395,   -0.142785683, 0.110337645,   -0.0865688026,
    0.0625016913, -0.0358715393, 0.0135077713, -0.00238699722};
inline constexpr std::array atanTailF64{
    -0.33333333333333331,    0.19999999999997531,    -0.14285714285384132,
    0.11111111093490827,     -0.090909085908919343,  0.076922989710332165,
    -0.066665646992891042,   0.058815068777936561,   -0.052579733342841106,
    0.047377495795277787,    -0.042603566326016522,  0.037494868125352472,
    -0.031277189066996385,   0.023696731580048622,   -0.015535152475414177,
    0.0083689311784501622,   -0.0034958859739163094, 0.0010496035084968515,
    -0.00019996189377901382, 1.8061954618612151e-05};
inline constexpr Table atanTail{atanTailF32, atanTailF64};

/// The bits of 2 / pi, of which the first has the weight 2^33.
inline constexpr std::array<uint32_t, 38> twoOverPi{
    0x00000000, 0x28be60db, 0x9391054a, 0x7f09d5f4, 0x7d4d3770, 0x36d8a566,
    0x4f10e410, 0x7f9458ea, 0xf7aef158, 0x6dc91b8e, 0x909374b8, 0x01924bba,
    0x82746487, 0x3f877ac7, 0x2c4a69cf, 0xba208d7d, 0x4baed121, 0x3a671c09,
    0xad17df90, 0x4e64758e, 0x60d4ce7d, 0x272117e2, 0xef7e4a0e, 0xc7fe25ff,
    0xf7816603, 0xfbcbc462, 0xd6829b47, 0xdb4d9fb3, 0xc9f2c26d, 0xd3d18fd9,
    0xa797fa8b, 0x5d49eeb1, 0xfaf97c5e, 0xcf41ce7d, 0xe294a4ba, 0x9afed7ec,
    0x47e35742, 0x1580cc11};

// NOLINTEND(modernize-use-std-numbers)
} // namespace lanewise::numbers::tables

#endif // LANEWISE_LEGALIZE_NUMBERS_COEFFICIENTS_H
