#include "Simulator/Shader.h"

using namespace lanewise::cpu;
using enum spv::Op;

Shader::Shader(const Kernel &kernel)
    : kernel(kernel), lanes(kernel.subgroupSize ? kernel.subgroupSize : 32),
      ids(kernel.spirv.at(3)) {
  constexpr size_t headerWords = 5;
  for (auto rest = std::span(kernel.spirv).subspan(headerWords);
       !rest.empty();) {
    auto op = static_cast<spv::Op>(rest[0] & spv::OpCodeMask);
    auto words = rest.subspan(1, (rest[0] >> spv::WordCountShift) - 1);
    rest = rest.subspan(words.size() + 1);
    bool hasResult = false, hasType = false;
    spv::HasResultAndType(op, &hasResult, &hasType);
    if (declareType(op, words))
      continue;
    if (op == OpDecorate) {
      if (spv::Decoration{words[1]} == spv::Decoration::Binding)
        ids[words[0]].binding = words[2];
      if (spv::Decoration{words[1]} == spv::Decoration::BuiltIn)
        ids[words[0]].builtIn = spv::BuiltIn{words[2]};
    } else if (op == OpLabel) {
      ids[words[0]].place = code.size();
      code.push_back({op, words[0], {}});
    } else if (op == OpLoopMerge) {
      ids[words[0]].endsLoop = true;
    } else if (op == OpFunction) {
      ids[words[1]].place = code.size();
    } else if (hasType || op == opMatrixLoad || op == opMatrixMulAdd ||
               op == opMatrixLength || op == opMatrixConvertUse ||
               op == opMatrixReduce || op == opMatrixPerElement) {
      define(op, words);
    } else if (!code.empty() && op != OpSelectionMerge) {
      code.push_back({op, 0, words});
    }
  }
}

bool Shader::declareType(spv::Op op, std::span<const uint32_t> words) {
  auto constant = [&](size_t i) { return registers[ids[words[i]].place]; };
  auto repeated = [&](uint64_t times) {
    Type type = ids[words[1]].type;
    type.count *= times;
    type.bytes *= times;
    type.element = words[1];
    return type;
  };
  Type type;
  if (op == OpTypeBool) {
    type = {.bits = 1};
  } else if (op == OpTypeInt || op == OpTypeFloat) {
    type = {words[1], op == OpTypeFloat, 1, words[1] / 8};
    type.isBFloat16 = type.isFloat && words.size() > 2;
  } else if (op == OpTypeVector) {
    type = repeated(words[2]);
  } else if (op == OpTypeArray) {
    type = repeated(constant(2));
  } else if (op == OpTypeRuntimeArray || op == OpTypeStruct) {
    // The members of a structure are always alike.
    type = repeated(words.size() - 1);
  } else if (op == OpTypePointer) {
    type = {.bits = 64, .element = words[2]};
  } else if (op == opTypeMatrix) {
    type = repeated(constant(3) * constant(4) / lanes);
    type.rows = constant(3);
    type.columns = constant(4);
  } else {
    return false;
  }
  ids[words[0]].type = type;
  return true;
}

void Shader::define(spv::Op op, std::span<const uint32_t> words) {
  Definition &value = ids[words[1]];
  value.type = ids[words[0]].type;
  value.place = registers.size();
  registers.resize(value.place + value.type.count);
  auto operands = words.subspan(2);
  uint64_t *first = &registers[value.place];
  if (op == OpConstant) {
    for (size_t i = 0; i < operands.size(); ++i)
      *first |= uint64_t{operands[i]} << (32 * i);
  } else if (op == OpConstantTrue) {
    *first = 1;
  } else if (op == OpConstantComposite) {
    for (size_t i = 0; i < value.type.count; ++i)
      first[i] = registers[ids[operands[i % operands.size()]].place];
  } else if (op == OpVariable) {
    *first = variables.size() << offsetBits;
    variables.push_back({words[1], spv::StorageClass{operands[0]}});
  } else if (!code.empty()) {
    value.source = code.size();
    code.push_back({op, words[1], operands});
  }
}
