// A compiled program: SPIR-V kernels and the plan that launches them. This is
// `manifest.json` in memory (docs/manifest.md). Free of LLVM and Vulkan.

#ifndef LANEWISE_PROGRAM_H
#define LANEWISE_PROGRAM_H

#include "lanewise/SharedBytes.h"
#include "lanewise/Target.h"

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <variant>
#include <vector>

namespace lanewise {

/// A wrapping 64-bit integer expression that the host evaluates.
struct Expr {
  enum class Kind : uint8_t {
    Constant,
    Variable,
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    DivUnsigned,
    RemUnsigned,
    FloorDiv,
    CeilDiv,
    Min,
    Max,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
    /// Comparisons give 0 or 1.
    Equal,
    Less,
    LessUnsigned,
    /// The second operand if the first is not 0, else the third.
    Select,
  };

  Kind kind = Kind::Constant;
  int64_t value = 0;
  std::string name;
  std::vector<Expr> operands;
};

struct Step;
using Steps = std::vector<Step>;

/// Gives a variable a value.
struct SetStep {
  std::string variable;
  Expr value;
};
/// Gives a temporary buffer room for `bytes`, with undefined contents.
struct AllocateStep {
  int64_t buffer = 0;
  Expr bytes;
};
/// Runs a kernel. `buffers[i]` goes to binding `i` of set 0, and the low 32
/// bits of `pushConstants[i]` to byte `4 * i`. An empty grid runs nothing.
struct DispatchStep {
  int64_t kernel = 0;
  std::array<Expr, 3> workgroups;
  std::vector<int64_t> buffers;
  std::vector<Expr> pushConstants;
  /// What it came from, such as a PyTorch module and op. Either may be empty.
  std::string layer, op;
};
/// Copies between buffers. Offsets are in bytes.
struct CopyStep {
  int64_t from = 0, to = 0;
  Expr fromOffset, toOffset, bytes;
};
/// Writes the low 32 bits of `value` at a byte offset that is a multiple of 4.
struct WriteStep {
  int64_t buffer = 0;
  Expr offset, value;
};
/// Waits for the device and reads a signed integer of 1, 2, 4 or 8 bytes.
struct ReadStep {
  std::string variable;
  int64_t buffer = 0;
  Expr offset;
  int64_t bytes = 0;
};
/// Fails the call if `condition` is 0, with `values[N]` for `{N}` in `message`.
struct AssertStep {
  Expr condition;
  std::string message;
  std::vector<Expr> values;
};
struct IfStep {
  Expr condition;
  Steps then, otherwise;
};
/// Runs `before`, stops if `condition` is 0, runs `body`, and starts over.
struct LoopStep {
  Steps before;
  Expr condition;
  Steps body;
};

struct Step {
  std::variant<SetStep, AllocateStep, DispatchStep, CopyStep, WriteStep,
               ReadStep, AssertStep, IfStep, LoopStep>
      action;
  /// Whether a dispatch, copy or write must wait for all that came before.
  bool barrier = true;
};

/// Every buffer's size is rounded up to a non-zero multiple of 16 bytes.
/// Elements are row-major and take 1, 2, 4 or 8 bytes: `i1` is 0 or 1, `bf16`
/// takes 2, `index` 8, and an odd width is sign-extended to the next size.
struct Buffer {
  enum class Kind : uint8_t { Argument, Temporary, Global };
  Kind kind = Kind::Temporary;
  /// A position in `Program::globals`.
  int64_t global = 0;
};

/// An array that lasts from call to call, and that all functions share: a
/// constant, a weight or state.
struct Global {
  /// What it holds before the first call, and after a reset.
  enum class Start : uint8_t {
    Data,
    Zeros,
    /// The weight of its name, without which the program cannot run.
    Weight,
    /// The weight of its name if one is given, else zeros.
    WeightOrZeros,
  };

  Start start = Start::Data;
  int64_t bytes = 0;
  SharedBytes data;
  bool isMutable = false;
  /// These are empty for a constant that the source spells out.
  std::string name, element;
  std::vector<int64_t> shape;
  /// The name of its weight. Only a resource's differs from the global's own.
  std::string weight;
};

/// No dimension may be larger, which lets kernels index with 32 bits.
constexpr int64_t maxDimension = int64_t{1} << 30;

enum class ValueKind : uint8_t { Scalar, Tensor, Memref, Vector };

/// Argument N defines the variable `argN` if it is a scalar (a float as its
/// bits, an integer sign-extended, so `true` is -1), else `argN.dimD`.
struct Argument {
  ValueKind kind = ValueKind::Tensor;
  /// As MLIR spells it.
  std::string element;
  /// -1 for a dynamic size.
  std::vector<int64_t> shape;
  /// -1 for a scalar.
  int64_t buffer = -1;
  /// Whether the call may overwrite this tensor, and leave a result in it.
  bool isDonated = false;
};

/// Every result, a scalar too, lies at the start of a buffer.
struct Result {
  ValueKind kind = ValueKind::Tensor;
  std::string element;
  std::vector<Expr> shape;
  int64_t buffer = 0;
};

struct Kernel {
  /// Also names its file, `NAME.spv`. The entry point is `main`.
  std::string name;
  std::vector<uint32_t> spirv;
  std::array<int64_t, 3> workgroupSize = {1, 1, 1};
  /// The size of the full subgroups that it needs, or 0 if any will do.
  int64_t subgroupSize = 0;
  int64_t workgroupBytes = 0;
  int64_t pushConstantWords = 0;
  /// For each binding, whether the kernel writes to it.
  std::vector<bool> writes;
  /// A rough count of those that one thread runs, or 0.
  int64_t instructions = 0;
  /// The bindings that hold their array's device address, and not the array.
  std::vector<int64_t> byAddress;
};

struct Function {
  /// Its name.
  std::string entry;
  std::vector<Argument> arguments;
  std::vector<Result> results;
  std::vector<Buffer> buffers;
  Steps plan;
};

/// Its first function, any others, and what they share.
struct Program : Function {
  std::string target;
  std::set<Feature> features;
  std::vector<MatrixShape> matrices;
  /// Whether kernels report a loop that `Quirk::LoopLimit` cuts short, or have
  /// none long enough. Such a device runs no other program.
  bool safeUnderLoopLimit = false;
  std::vector<Kernel> kernels;
  std::vector<Global> globals;
  std::vector<Function> moreFunctions;

  std::vector<const Function *> functions() const;
  /// Throws `Error` if there is none of that name.
  const Function &function(const std::string &name) const;
  /// Makes `function(name)` the first.
  void putFirst(const std::string &name);
};

} // namespace lanewise

#endif // LANEWISE_PROGRAM_H
