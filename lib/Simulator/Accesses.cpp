// Loads, stores and atomics, each held to its variable's bounds and told to
// `Races`.

#include "Simulator/Subgroup.h"
#include "lanewise/Error.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <algorithm>
#include <cstring>

using namespace lanewise::cpu;
using enum spv::Op;

void Subgroup::offsetPointer(const Instruction &instruction) {
  uint32_t base = instruction.operands[0];
  move(instruction.result, 0, base, 0, 1);
  const Type *type = &typeOf(typeOf(base).element);
  uint64_t *pointer = row(instruction.result);
  for (uint32_t index : instruction.operands.subspan(1)) {
    type = &typeOf(type->element);
    for (Lane lane : active)
      pointer[lane] += row(index)[lane] * type->bytes;
  }
}

uint8_t *Subgroup::locate(Lane lane, uint64_t pointer, unsigned bytes) {
  const Memory &memory = workgroup.memories[pointer >> offsetBits];
  uint64_t offset = lowBits(pointer, offsetBits);
  uint32_t thread = number * shader.lanes + lane;
  if (!memory.start && workgroup.tally)
    return reinterpret_cast<uint8_t *>(&(nothing = 0));
  if (offset + bytes > memory.bytes) {
    bool isBuffer = shader.variables[pointer >> offsetBits].storage ==
                    spv::StorageClass::StorageBuffer;
    throw Error("in ", shader.kernel.name, ", thread ", thread,
                " of workgroup ", workgroup.number, " reaches byte ", offset,
                " of ", isBuffer ? "a buffer" : "an array", " of ",
                memory.bytes, " bytes");
  }
  return memory.start + thread * memory.threadStride + offset;
}

void Subgroup::watch(Lane lane, uint64_t pointer, uint64_t mask,
                     const auto &visit) {
  const Memory &memory = workgroup.memories[pointer >> offsetBits];
  if (!memory.watched || !workgroup.races)
    return;
  Moment moment = {workgroup.number, number, number * shader.lanes + lane,
                   workgroup.barriers, barriers};
  uint64_t offset = lowBits(pointer, offsetBits);
  // Only a 64-bit scalar has two words, and it is aligned.
  for (unsigned word = 0; word < 2; ++word)
    if (auto part =
            static_cast<uint32_t>(mask << 8 * (offset % 4) >> 32 * word))
      visit(Touch{moment, *memory.watched, offset + 4 * word, part}, 32 * word);
}

void Subgroup::transferScalar(Lane lane, uint64_t pointer, unsigned bytes,
                              uint64_t &value, bool stores) {
  uint8_t *place = locate(lane, pointer, bytes);
  uint64_t mask = lowBits(UINT64_MAX, 8 * bytes), inWord = 8 * (pointer % 4);
  if (stores) {
    std::memcpy(place, &value, bytes);
    watch(lane, pointer, mask, [&](const Touch &touch, unsigned shift) {
      workgroup.races->write(touch, value << inWord >> shift, /*atomic=*/false);
    });
    return;
  }
  value = 0;
  std::memcpy(&value, place, bytes);
  watch(lane, pointer, mask, [&](const Touch &touch, unsigned shift) {
    value ^= uint64_t{workgroup.races->read(touch)} << shift >> inWord;
  });
}

/// Workgroup memory serves 128 bytes at once.
constexpr unsigned bytesAtOnce = 128;

void Subgroup::countAccess(uint32_t pointer, unsigned bytes) {
  if (!workgroup.tally)
    return;
  std::vector<Span> spans(shader.lanes);
  for (Lane lane : active)
    spans[lane] = {lowBits(row(pointer)[lane], offsetBits), bytes};
  workgroup.tally->countAccess(
      shader.variables[row(pointer)[active.front()] >> offsetBits], spans,
      bytesAtOnce / std::clamp(bytes, 4U, bytesAtOnce));
}

void Subgroup::transfer(uint32_t value, uint32_t pointer, bool stores) {
  unsigned bytes = typeOf(value).bits / 8;
  countAccess(pointer, bytes * typeOf(value).count);
  for (unsigned i = 0; i < typeOf(value).count; ++i)
    for (Lane lane : active)
      transferScalar(lane, row(pointer)[lane] + i * bytes, bytes,
                     row(value, i)[lane], stores);
}

void Subgroup::transferMatrix(uint32_t value, uint32_t pointer, uint32_t layout,
                              uint32_t stride, bool stores) {
  requireAllLanes("an access to a matrix");
  const Type &type = typeOf(value);
  unsigned bytes = type.bits / 8;
  bool byColumns = *row(layout);
  uint64_t start = *row(pointer);
  uint64_t pitch = *row(stride) * typeOf(typeOf(pointer).element).bytes;
  uint64_t alignment =
      std::min<uint64_t>(16, bytes * (byColumns ? type.rows : type.columns));
  if (start % alignment || pitch % alignment)
    throw Error("in ", shader.kernel.name, ", a matrix is not aligned");
  if (workgroup.tally) {
    // A device takes 16 bytes from each of eight lines at once.
    std::vector<Span> spans;
    for (uint64_t part = 0;
         part < bytes * (byColumns ? type.rows : type.columns);
         part += alignment)
      for (uint64_t line = 0; line < (byColumns ? type.columns : type.rows);
           ++line)
        spans.push_back(
            {lowBits(start, offsetBits) + line * pitch + part, alignment});
    workgroup.tally->countAccess(shader.variables[start >> offsetBits], spans,
                                 bytesAtOnce / alignment);
  }
  for (uint64_t at = 0; at < type.rows * type.columns; ++at) {
    Lane lane = at % shader.lanes;
    if (row(pointer)[lane] != start)
      throw Error("in ", shader.kernel.name, ", lanes name different matrices");
    uint64_t outer = at / type.columns, inner = at % type.columns;
    if (byColumns)
      std::swap(outer, inner);
    transferScalar(lane, start + outer * pitch + inner * bytes, bytes,
                   row(value)[at], stores);
  }
}

static uint64_t combine(spv::Op op, const Scalars &both) {
  // clang-format off
  switch (op) {
  case OpAtomicIAdd: return both.a + both.b;
  case OpAtomicAnd: return both.a & both.b;
  case OpAtomicOr: return both.a | both.b;
  case OpAtomicXor: return both.a ^ both.b;
  case OpAtomicSMin: return computeGlsl(GLSLstd450SMin, both);
  case OpAtomicSMax: return computeGlsl(GLSLstd450SMax, both);
  case OpAtomicUMin: return computeGlsl(GLSLstd450UMin, both);
  case OpAtomicUMax: return computeGlsl(GLSLstd450UMax, both);
  case OpAtomicCompareExchange: return both.a == both.c ? both.b : both.a;
  default: return both.b;
  }
  // clang-format on
}

/// 0xFF for each byte that is not 0.
static uint64_t wholeBytes(uint64_t bits) {
  uint64_t mask = 0;
  for (uint64_t byte = 0xFF; byte; byte <<= 8)
    mask |= bits & byte ? byte : 0;
  return mask;
}

void Subgroup::atomic(const Instruction &instruction) {
  const auto &[op, result, operands] = instruction;
  unsigned bits = typeOf(result).bits;
  countAccess(operands[0], bits / 8);
  for (Lane lane : active) {
    uint64_t pointer = row(operands[0])[lane], old = 0;
    uint64_t value = row(operands[op == OpAtomicCompareExchange ? 4 : 3])[lane];
    uint8_t *place = locate(lane, pointer, bits / 8);
    std::memcpy(&old, place, bits / 8);
    uint64_t now =
        combine(op, {old, value, row(operands.back())[lane], bits, bits});
    std::memcpy(place, &now, bits / 8);
    row(result)[lane] = old;

    // These three stand for stores of narrow elements, and spare the others.
    uint64_t changed = op == OpAtomicAnd               ? ~value
                       : op == OpAtomicOr              ? value
                       : op == OpAtomicCompareExchange ? old ^ now
                                                       : UINT64_MAX;
    watch(lane, pointer, wholeBytes(lowBits(changed, bits)),
          [&](const Touch &touch, unsigned shift) {
            workgroup.races->write(touch, now >> shift, /*atomic=*/true);
          });
  }
}
