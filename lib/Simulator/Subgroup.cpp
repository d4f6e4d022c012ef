#include "Simulator/Subgroup.h"

#include "lanewise/Error.h"

#include <algorithm>
#include <utility>

using namespace lanewise::cpu;
using enum spv::Op;

Subgroup::Subgroup(Workgroup &workgroup, uint32_t number, unsigned lanes)
    : workgroup(workgroup), shader(workgroup.shader), number(number),
      next(lanes), block(lanes), cameFrom(lanes) {
  registers.reserve(shader.registers.size() * shader.lanes);
  for (uint64_t value : shader.registers)
    registers.insert(registers.end(), shader.lanes, value);
}

void Subgroup::restart() { std::ranges::fill(next, 0); }

void Subgroup::requireAllLanes(const char *what) const {
  if (active.size() != next.size())
    throw Error("in ", shader.kernel.name, ", only some lanes reach ", what);
}

uint32_t Subgroup::run() {
  if (workgroup.tally)
    workgroup.tally->switchTo(number);
  for (uint32_t at = 0; (at = std::ranges::min(next)) != finished;) {
    if (--workgroup.fuel < 0)
      throw Error(shader.kernel.name, " does not end");
    active.clear();
    for (Lane lane = 0; lane < next.size(); ++lane)
      if (next[lane] == at)
        active.push_back(lane);
    if (shader.code[at].op == OpLabel)
      at = enterBlock(at);
    for (;; ++at) {
      const auto &[op, result, operands] = shader.code[at];
      if (op == OpBranch || op == OpBranchConditional || op == OpReturn ||
          op == OpReturnValue)
        break;
      if (op != OpControlBarrier) {
        execute(shader.code[at]);
      } else if (spv::Scope(*row(operands[0])) == spv::Scope::Subgroup) {
        ++barriers;
      } else {
        requireAllLanes("a barrier");
        if (workgroup.tally)
          workgroup.tally->countBarrier();
        std::ranges::fill(next, at + 1);
        return at;
      }
    }
    branch(shader.code[at]);
  }
  return finished;
}

void Subgroup::branch(const Instruction &instruction) {
  const auto &[op, result, operands] = instruction;
  if (op == OpReturnValue)
    returned = operands[0];
  bool isCutShort = workgroup.tally && op == OpBranchConditional &&
                    shader.ids[operands[2]].endsLoop &&
                    !mayStartStep(instruction);
  for (Lane lane : active) {
    size_t taken = op != OpBranchConditional ? 0
                   : isCutShort              ? 2
                                             : 2 - row(operands[0])[lane];
    next[lane] = op == OpReturn || op == OpReturnValue
                     ? finished
                     : shader.ids[operands[taken]].place;
  }
}

/// A counted loop compares a phi, to which each step adds the same, with its
/// bound.
bool Subgroup::mayStartStep(const Instruction &test) {
  auto sourceOf = [&](uint32_t id) -> const Instruction & {
    return shader.code[shader.ids[id].source];
  };
  auto lane = std::ranges::find_if(
      active, [&](Lane each) { return row(test.operands[0])[each] != 0; });
  int64_t steps = 0;
  if (const Instruction &compare = sourceOf(test.operands[0]);
      lane != active.end() &&
      (compare.op == OpSLessThan || compare.op == OpULessThan))
    if (const Instruction &counter = sourceOf(compare.operands[0]);
        counter.op == OpPhi)
      if (const Instruction &advance = sourceOf(counter.operands[2]);
          advance.op == OpIAdd && advance.operands[0] == counter.result) {
        auto number = [&](uint32_t id) {
          return toSigned(row(id)[*lane], typeOf(id).bits);
        };
        int64_t stride = std::max<int64_t>(number(advance.operands[1]), 1);
        steps = (number(compare.operands[1]) - number(counter.result) + stride -
                 1) /
                stride;
      }
  if (lane != active.end() &&
      workgroup.tally->startStep(test.operands[2], steps))
    return true;
  workgroup.tally->leaveLoop(test.operands[2]);
  return false;
}

/// Gives the first instruction after the phis, which all read before any
/// writes.
uint32_t Subgroup::enterBlock(uint32_t label) {
  for (Lane lane : active)
    cameFrom[lane] = std::exchange(block[lane], shader.code[label].result);
  incoming.clear();
  uint32_t end = label + 1;
  for (; shader.code[end].op == OpPhi; ++end) {
    const Instruction &phi = shader.code[end];
    for (Lane lane : active) {
      size_t pair = 0;
      while (phi.operands[pair + 1] != cameFrom[lane])
        pair += 2;
      for (unsigned i = 0; i < typeOf(phi.result).count; ++i)
        incoming.push_back(row(phi.operands[pair], i)[lane]);
    }
  }
  const uint64_t *value = incoming.data();
  for (uint32_t at = label + 1; at < end; ++at)
    for (uint32_t result = shader.code[at].result; Lane lane : active)
      for (unsigned i = 0; i < typeOf(result).count; ++i)
        row(result, i)[lane] = *value++;
  return end;
}

void Subgroup::move(uint32_t to, unsigned first, uint32_t from,
                    unsigned fromFirst, unsigned count) {
  for (unsigned i = 0; i < count; ++i) {
    uint64_t *target = row(to, first + i), *source = row(from, fromFirst + i);
    for (Lane lane : active)
      target[lane] = source[lane];
  }
}

void Subgroup::execute(const Instruction &instruction) {
  const auto &[op, result, operands] = instruction;
  unsigned count = typeOf(result).count;
  if (workgroup.tally)
    workgroup.tally->count(instruction, active.size());
  if (op == OpAccessChain) {
    offsetPointer(instruction);
  } else if (op == OpLoad) {
    transfer(result, operands[0], /*stores=*/false);
  } else if (op == OpStore) {
    transfer(operands[1], operands[0], /*stores=*/true);
  } else if (op == OpCompositeExtract) {
    move(result, 0, operands[0], operands[1] * count, count);
  } else if (op == OpCompositeInsert) {
    move(result, 0, operands[1], 0, count);
    move(result, operands[2], operands[0], 0, 1);
  } else if (op == OpCompositeConstruct) {
    for (unsigned i = 0; i < count; ++i)
      move(result, i, operands[i % operands.size()], 0, 1);
  } else if (op == OpVectorShuffle) {
    for (unsigned i = 0, split = typeOf(operands[0]).count; i < count; ++i) {
      bool second = operands[2 + i] >= split;
      move(result, i, operands[second], operands[2 + i] - second * split, 1);
    }
  } else if (op == OpBitcast) {
    bitcast(result, operands[0]);
  } else if (op == OpUMulExtended) {
    for (unsigned i = 0, bits = typeOf(result).bits; i < count / 2; ++i)
      for (Lane lane : active) {
        auto product = static_cast<__uint128_t>(row(operands[0], i)[lane]) *
                       row(operands[1], i)[lane];
        row(result, i)[lane] = lowBits(product, bits);
        row(result, count / 2 + i)[lane] = product >> bits;
      }
  } else if (op >= OpAtomicExchange && op <= OpAtomicXor) {
    atomic(instruction);
  } else if (op == OpGroupNonUniformShuffle ||
             op == OpGroupNonUniformShuffleXor) {
    shuffle(instruction);
  } else if (op == OpGroupNonUniformBallot) {
    std::array<uint64_t, 4> votes{};
    for (Lane lane : active)
      votes[lane / 32] |= row(operands[1])[lane] << (lane % 32);
    for (Lane lane : active)
      for (unsigned i = 0; i < count; ++i)
        row(result, i)[lane] = votes[i];
  } else if (op == opMatrixLoad) {
    transferMatrix(result, operands[0], operands[1], operands[2], false);
  } else if (op == opMatrixStore) {
    transferMatrix(operands[1], operands[0], operands[2], operands[3], true);
  } else if (op == opMatrixMulAdd) {
    multiplyMatrices(instruction);
  } else if (op >= OpGroupNonUniformIAdd && op <= OpGroupNonUniformBitwiseXor) {
    reduceLanes(instruction);
  } else if (op == opMatrixConvertUse ||
             (op == OpFConvert && typeOf(result).rows > 0)) {
    convertMatrix(instruction);
  } else if (op == opMatrixPerElement) {
    mapMatrix(instruction);
  } else if (op == opMatrixReduce) {
    reduceMatrix(instruction);
  } else if (op == opMatrixLength) {
    std::fill_n(row(result), shader.lanes, typeOf(operands[0]).count);
  } else {
    compute(instruction);
  }
}

void Subgroup::compute(const Instruction &instruction) {
  bool isGlsl = instruction.op == OpExtInst;
  auto operands = instruction.operands.subspan(isGlsl ? 2 : 0);
  if (instruction.op >= OpSDot && instruction.op <= OpSUDot)
    operands = operands.first(2);
  const Type &type = typeOf(instruction.result);
  unsigned bits = typeOf(operands[0]).bits;
  for (unsigned i = 0; i < type.count; ++i) {
    auto operand = [&](size_t n) {
      return row(operands[std::min(n, operands.size() - 1)], i);
    };
    const uint64_t *a = operand(0), *b = operand(1), *c = operand(2);
    uint64_t *result = row(instruction.result, i);
    for (Lane lane : active) {
      Scalars scalars = {a[lane], b[lane], c[lane], bits, type.bits};
      result[lane] =
          lowBits(isGlsl ? computeGlsl(instruction.operands[1], scalars)
                         : computeCore(instruction.op, scalars),
                  type.bits);
    }
  }
}

void Subgroup::bitcast(uint32_t to, uint32_t from) {
  unsigned toBits = typeOf(to).bits, fromBits = typeOf(from).bits;
  unsigned step = std::min(toBits, fromBits);
  for (unsigned bit = 0; bit < toBits * typeOf(to).count; bit += step) {
    uint64_t *target = row(to, bit / toBits);
    const uint64_t *source = row(from, bit / fromBits);
    for (Lane lane : active)
      target[lane] = (bit % toBits ? target[lane] : 0) |
                     lowBits(source[lane] >> (bit % fromBits), step)
                         << (bit % toBits);
  }
}

void Subgroup::shuffle(const Instruction &instruction) {
  const auto &[op, result, operands] = instruction;
  for (Lane lane : active) {
    uint64_t source = row(operands[2])[lane];
    if (op == OpGroupNonUniformShuffleXor)
      source ^= lane;
    bool isActive = std::ranges::binary_search(active, source);
    for (unsigned i = 0; i < typeOf(result).count; ++i)
      row(result, i)[lane] = isActive ? row(operands[1], i)[source]
                                      : lowBits(garbage, typeOf(result).bits);
  }
}

void Subgroup::reduceLanes(const Instruction &instruction) {
  requireAllLanes("a reduction over lanes");
  const auto &[op, result, operands] = instruction;
  unsigned bits = typeOf(result).bits;
  size_t cluster = operands.size() > 3 ? *row(operands[3]) : shader.lanes;
  for (size_t first = 0; first < next.size(); first += cluster) {
    const uint64_t *terms = row(operands[2]) + first;
    uint64_t total = terms[0];
    for (size_t i = 1; i < cluster; ++i)
      total = lowBits(combineLanes(op, {total, terms[i], 0, bits, bits}), bits);
    std::fill_n(row(result) + first, cluster, total);
  }
}

uint32_t Subgroup::call(uint32_t function) {
  uint32_t start = shader.ids[function].place;
  while (shader.code[start].op == OpFunctionParameter)
    ++start;
  std::tuple caller(next, block, cameFrom, active);
  std::ranges::fill(next, start);
  run();
  std::tie(next, block, cameFrom, active) = std::move(caller);
  return returned;
}
