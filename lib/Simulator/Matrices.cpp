// Cooperative matrices in registers. Their elements are dealt out to the lanes
// in turn, row by row.

#include "Simulator/Subgroup.h"

#include <algorithm>
#include <bit>

using namespace lanewise::cpu;

/// The bits that a `bf16` lacks of an `f32`.
constexpr unsigned bf16Shift = 16;

static double realOf(uint64_t value, const Type &type) {
  return type.isBFloat16 ? toDouble(value << bf16Shift, 32)
                         : toDouble(value, type.bits);
}

void Subgroup::multiplyMatrices(const Instruction &instruction) {
  requireAllLanes("a product of matrices");
  const auto &[op, result, operands] = instruction;
  const Type &type = typeOf(result);
  bool isSigned = operands.size() > 3;
  auto numbersOf = [&](uint32_t matrix) {
    const Type &own = typeOf(matrix);
    std::vector<double> numbers(own.rows * own.columns);
    std::transform(row(matrix), row(matrix) + numbers.size(), numbers.begin(),
                   [&](uint64_t value) {
                     return own.isFloat ? realOf(value, own)
                                        : static_cast<double>(toSigned(
                                              value, isSigned ? own.bits : 64));
                   });
    return numbers;
  };
  std::vector<double> left = numbersOf(operands[0]),
                      right = numbersOf(operands[1]),
                      sums = numbersOf(operands[2]);
  uint64_t depth = typeOf(operands[0]).columns;
  for (uint64_t i = 0; i < type.rows; ++i)
    for (uint64_t k = 0; k < depth; ++k)
      for (uint64_t j = 0; j < type.columns; ++j)
        sums[i * type.columns + j] +=
            left[i * depth + k] * right[k * type.columns + j];
  std::ranges::transform(sums, row(result), [&](double sum) {
    return type.isFloat ? fromDouble(sum, type.bits)
                        : lowBits(static_cast<int64_t>(sum), type.bits);
  });
}

void Subgroup::convertMatrix(const Instruction &instruction) {
  requireAllLanes("a conversion of a matrix");
  uint32_t source = instruction.operands[0];
  const Type &from = typeOf(source), &to = typeOf(instruction.result);
  // Vulkan lets a device round to `bf16` towards zero.
  std::transform(row(source), row(source) + to.rows * to.columns,
                 row(instruction.result), [&](uint64_t value) {
                   return to.isBFloat16
                              ? fromDouble(realOf(value, from), 32) >> bf16Shift
                              : fromDouble(realOf(value, from), to.bits);
                 });
}

void Subgroup::mapMatrix(const Instruction &instruction) {
  requireAllLanes("a function of a matrix's elements");
  const auto &[op, result, operands] = instruction;
  const Type &type = typeOf(result);
  uint32_t function = operands[1];
  for (unsigned i = 0; i < type.count; ++i) {
    for (Lane lane : active) {
      uint64_t position = i * shader.lanes + lane;
      row(parameter(function, 0))[lane] = position / type.columns;
      row(parameter(function, 1))[lane] = position % type.columns;
    }
    move(parameter(function, 2), 0, operands[0], i, 1);
    for (size_t n = 2; n < operands.size(); ++n) {
      uint32_t given = operands[n], taken = parameter(function, n + 1);
      move(taken, 0, given, typeOf(given).rows > 0 ? i : 0,
           typeOf(taken).count);
    }
    move(result, i, call(function), 0, 1);
  }
}

/// Each lane totals one line at a time.
void Subgroup::reduceMatrix(const Instruction &instruction) {
  requireAllLanes("a reduction of a matrix");
  const auto &[op, result, operands] = instruction;
  const Type &type = typeOf(result);
  bool down = operands[1] == khr::reduceColumns;
  uint64_t lines = down ? type.columns : type.rows,
           length = down ? type.rows : type.columns;
  auto at = [&](uint64_t line, uint64_t i) {
    line %= lines;
    return down ? i * type.columns + line : line * type.columns + i;
  };
  uint32_t function = operands[2], total = parameter(function, 0);
  for (uint64_t first = 0; first < lines; first += shader.lanes) {
    for (uint64_t i = 0; i < length; ++i) {
      for (Lane lane : active)
        row(parameter(function, i == 0 ? 0 : 1))[lane] =
            row(operands[0])[at(first + lane, i)];
      if (i > 0)
        move(total, 0, call(function), 0, 1);
    }
    for (Lane lane : active)
      for (uint64_t i = 0; i < length; ++i)
        row(result)[at(first + lane, i)] = row(total)[lane];
  }
}
