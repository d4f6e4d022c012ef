// What the instructions that work element by element give.

#include "Simulator/Shader.h"
#include "lanewise/Error.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <bit>
#include <cmath>

namespace lanewise::cpu {

using enum spv::Op;

double toDouble(uint64_t value, unsigned bits) {
  if (bits == 16)
    return std::bit_cast<_Float16>(static_cast<uint16_t>(value));
  return bits == 32 ? std::bit_cast<float>(static_cast<uint32_t>(value))
                    : std::bit_cast<double>(value);
}

/// A template, so that a 64-bit integer is rounded only once.
template <typename Number>
static uint64_t round(Number value, unsigned bits) {
  if (bits == 16)
    return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  return bits == 32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                    : std::bit_cast<uint64_t>(static_cast<double>(value));
}

uint64_t fromDouble(double value, unsigned bits) { return round(value, bits); }

static uint64_t computeFloat(spv::Op op, const Scalars &operands) {
  double x = toDouble(operands.a, operands.bits);
  double y = toDouble(operands.b, operands.bits);
  unsigned bits = operands.resultBits;
  // NOLINTBEGIN(bugprone-branch-clone)
  // clang-format off
  switch (op) {
  case OpFAdd: return round(x + y, bits);
  case OpFSub: return round(x - y, bits);
  case OpFMul: return round(x * y, bits);
  case OpFDiv: return round(x / y, bits);
  case OpFNegate: return round(-x, bits);
  case OpFConvert: return round(x, bits);
  case OpIsNan: return std::isnan(x);
  case OpIsInf: return std::isinf(x);
  case OpFOrdEqual: return x == y;
  case OpFOrdNotEqual: return std::islessgreater(x, y);
  case OpFOrdLessThan: return x < y;
  case OpFOrdLessThanEqual: return x <= y;
  case OpFOrdGreaterThan: return x > y;
  case OpFOrdGreaterThanEqual: return x >= y;
  case OpFUnordEqual: return !std::islessgreater(x, y);
  case OpFUnordNotEqual: return x != y;
  case OpFUnordLessThan: return !(x >= y);
  case OpFUnordLessThanEqual: return !(x > y);
  case OpFUnordGreaterThan: return !(x <= y);
  case OpFUnordGreaterThanEqual: return !(x < y);
  // clang-format on
  // NOLINTEND(bugprone-branch-clone)
  case OpConvertFToS:
    y = std::ldexp(1, static_cast<int>(bits) - 1);
    return std::trunc(x) >= -y && x < y ? static_cast<int64_t>(x) : garbage;
  case OpConvertFToU:
    y = std::ldexp(1, static_cast<int>(bits));
    return x > -1 && x < y ? static_cast<uint64_t>(x) : garbage;
  default:
    throw Error("cannot simulate opcode ", static_cast<uint32_t>(op));
  }
}

static uint64_t dotOfBytes(uint64_t a, uint64_t b, bool aIsSigned,
                           bool bIsSigned) {
  auto byte = [](uint64_t word, bool isSigned) {
    return isSigned ? toSigned(word, 8) : lowBits(word, 8);
  };
  uint64_t sum = 0;
  for (unsigned shift = 0; shift < 32; shift += 8)
    sum += byte(a >> shift, aIsSigned) * byte(b >> shift, bIsSigned);
  return sum;
}

uint64_t computeCore(spv::Op op, const Scalars &operands) {
  auto [a, b, c, bits, resultBits] = operands;
  int64_t x = toSigned(a, bits), y = toSigned(b, bits);
  // clang-format off
  switch (op) {
  case OpIAdd: return a + b;
  case OpISub: return a - b;
  case OpIMul: return a * b;
  case OpSNegate: return -a;
  case OpSDiv: return y == 0 ? garbage : y == -1 ? -a : x / y;
  case OpUDiv: return b == 0 ? garbage : a / b;
  case OpUMod: return b == 0 ? garbage : a % b;
  case OpBitwiseAnd: case OpLogicalAnd: return a & b;
  case OpBitwiseOr: case OpLogicalOr: return a | b;
  case OpBitwiseXor: case OpLogicalNotEqual: return a ^ b;
  case OpLogicalNot: return ~a;
  case OpShiftLeftLogical: return b < bits ? a << b : garbage;
  case OpShiftRightLogical: return b < bits ? a >> b : garbage;
  case OpShiftRightArithmetic: return b < bits ? x >> b : garbage;
  case OpBitCount: return std::popcount(a);
  case OpIEqual: case OpLogicalEqual: return a == b;
  case OpINotEqual: return a != b;
  case OpSLessThan: return x < y;
  case OpSLessThanEqual: return x <= y;
  case OpSGreaterThan: return x > y;
  case OpSGreaterThanEqual: return x >= y;
  case OpULessThan: return a < b;
  case OpULessThanEqual: return a <= b;
  case OpUGreaterThan: return a > b;
  case OpUGreaterThanEqual: return a >= b;
  case OpSelect: return a ? b : c;
  case OpSDot: case OpUDot: case OpSUDot: return dotOfBytes(a, b, op != OpUDot, op == OpSDot);
  case OpSConvert: return x;
  case OpUConvert: return a;
  case OpConvertSToF: return round(x, resultBits);
  case OpConvertUToF: return round(a, resultBits);
  default: return computeFloat(op, operands);
  }
  // clang-format on
}

uint64_t combineLanes(spv::Op op, const Scalars &operands) {
  // clang-format off
  switch (op) {
  case OpGroupNonUniformIAdd: return computeCore(OpIAdd, operands);
  case OpGroupNonUniformFAdd: return computeCore(OpFAdd, operands);
  case OpGroupNonUniformIMul: return computeCore(OpIMul, operands);
  case OpGroupNonUniformFMul: return computeCore(OpFMul, operands);
  case OpGroupNonUniformSMin: return computeGlsl(GLSLstd450SMin, operands);
  case OpGroupNonUniformUMin: return computeGlsl(GLSLstd450UMin, operands);
  case OpGroupNonUniformSMax: return computeGlsl(GLSLstd450SMax, operands);
  case OpGroupNonUniformUMax: return computeGlsl(GLSLstd450UMax, operands);
  case OpGroupNonUniformBitwiseAnd: return computeCore(OpBitwiseAnd, operands);
  case OpGroupNonUniformBitwiseOr: return computeCore(OpBitwiseOr, operands);
  case OpGroupNonUniformBitwiseXor: return computeCore(OpBitwiseXor, operands);
  default: throw Error("cannot simulate opcode ", static_cast<uint32_t>(op));
  }
  // clang-format on
}

uint64_t computeGlsl(uint32_t instruction, const Scalars &operands) {
  auto [a, b, c, bits, resultBits] = operands;
  int64_t i = toSigned(a, bits), j = toSigned(b, bits);
  double x = toDouble(a, bits), y = toDouble(b, bits), z = toDouble(c, bits);
  // clang-format off
  switch (instruction) {
  case GLSLstd450SMin: return std::min(i, j);
  case GLSLstd450SMax: return std::max(i, j);
  case GLSLstd450UMin: return std::min(a, b);
  case GLSLstd450UMax: return std::max(a, b);
  case GLSLstd450SAbs: return i < 0 ? -a : a;
  case GLSLstd450FindUMsb: return std::bit_width(a) - 1;
  case GLSLstd450NMin: return round(std::fmin(x, y), bits);
  case GLSLstd450NMax: return round(std::fmax(x, y), bits);
  case GLSLstd450FAbs: return round(std::abs(x), bits);
  case GLSLstd450Floor: return round(std::floor(x), bits);
  case GLSLstd450Ceil: return round(std::ceil(x), bits);
  case GLSLstd450Trunc: return round(std::trunc(x), bits);
  case GLSLstd450RoundEven: return round(std::nearbyint(x), bits);
  case GLSLstd450Sqrt: return round(std::sqrt(x), bits);
  case GLSLstd450InverseSqrt: return round(1 / std::sqrt(x), bits);
  case GLSLstd450Exp2: return round(std::exp2(x), bits);
  case GLSLstd450Log2: return round(std::log2(x), bits);
  case GLSLstd450Sin: return round(std::sin(x), bits);
  case GLSLstd450Cos: return round(std::cos(x), bits);
  case GLSLstd450Fma: return round(std::fma(x, y, z), bits);
  default: throw Error("cannot simulate GLSL instruction ", instruction);
  }
  // clang-format on
}

} // namespace lanewise::cpu
