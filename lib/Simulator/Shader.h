// A kernel's SPIR-V, decoded for the simulator. It covers what the emit stage
// writes: functions whose blocks follow the nesting of its control flow.

#ifndef LANEWISE_SIMULATOR_SHADER_H
#define LANEWISE_SIMULATOR_SHADER_H

#include "Support/Khronos.h"
#include "lanewise/Program.h"

#define SPV_ENABLE_UTILITY_CODE
#include <spirv/unified1/spirv.hpp11>

#include <span>

namespace lanewise::cpu {

constexpr spv::Op opTypeMatrix{khr::opTypeMatrix},
    opMatrixLoad{khr::opMatrixLoad}, opMatrixStore{khr::opMatrixStore},
    opMatrixMulAdd{khr::opMatrixMulAdd}, opMatrixLength{khr::opMatrixLength},
    opMatrixConvertUse{khr::opMatrixConvertUse},
    opMatrixReduce{khr::opMatrixReduce},
    opMatrixPerElement{khr::opMatrixPerElement};

/// Stands for whatever Vulkan leaves undefined. It is large as any type.
constexpr uint64_t garbage = 0x7B7B7B7B7B7B7B7B;

struct Type {
  /// Of each scalar.
  unsigned bits = 0;
  bool isFloat = false;
  /// The scalars that one lane holds.
  unsigned count = 1;
  uint64_t bytes = 0;
  /// What it points to, or is made of.
  uint32_t element = 0;
  uint64_t rows = 0, columns = 0;
  bool isBFloat16 = false;
};

struct Instruction {
  spv::Op op;
  uint32_t result;
  std::span<const uint32_t> operands;
};

/// What the module says about one id.
struct Definition {
  /// The type that it names, or has.
  Type type;
  /// A value's first register, or the first instruction of a label or a
  /// function.
  uint32_t place = 0;
  /// The instruction that computes a value, if one does.
  uint32_t source = 0;
  /// Whether it is the label after a loop.
  bool endsLoop = false;
  uint32_t binding = 0;
  spv::BuiltIn builtIn = spv::BuiltIn::Max;
};

struct Variable {
  uint32_t id;
  spv::StorageClass storage;
};

/// A pointer is a variable's number, and below it an offset in bytes.
constexpr unsigned offsetBits = 40;

struct Shader {
  explicit Shader(const Kernel &kernel);

  const Kernel &kernel;
  /// The size of a subgroup; a kernel that needs none runs in groups anyway.
  unsigned lanes;
  std::vector<Definition> ids;
  std::vector<Variable> variables;
  std::vector<Instruction> code;
  /// One lane's registers at the start, which hold the constants.
  std::vector<uint64_t> registers;

private:
  bool declareType(spv::Op op, std::span<const uint32_t> words);
  void define(spv::Op op, std::span<const uint32_t> words);
};

double toDouble(uint64_t value, unsigned bits);
uint64_t fromDouble(double value, unsigned bits);

inline uint64_t lowBits(uint64_t value, unsigned bits) {
  return value << (64 - bits) >> (64 - bits);
}
inline int64_t toSigned(uint64_t value, unsigned bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}

/// The scalar operands of an instruction that works element by element.
struct Scalars {
  uint64_t a, b, c;
  /// The widths of `a` and of the result.
  unsigned bits, resultBits;
};

/// These throw for an instruction that they do not know. High bits of the
/// result are arbitrary.
uint64_t computeCore(spv::Op op, const Scalars &operands);
/// One step of a reduction over lanes.
uint64_t combineLanes(spv::Op op, const Scalars &operands);
uint64_t computeGlsl(uint32_t instruction, const Scalars &operands);

} // namespace lanewise::cpu

#endif // LANEWISE_SIMULATOR_SHADER_H
