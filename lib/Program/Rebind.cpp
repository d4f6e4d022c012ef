#include "Program/Rebind.h"

#include "Program/Functions.h"
#include "Program/Signature.h"
#include "Support/Khronos.h"
#include "Target/Profile.h"

#include <spirv/unified1/spirv.hpp11>

#include <algorithm>
#include <map>
#include <utility>

using namespace lanewise;
using enum spv::Op;
using spv::Decoration;
using spv::StorageClass;

namespace {

using Id = uint32_t;

constexpr size_t headerWords = 5, boundWord = 3;
constexpr auto opMatrixLoad = spv::Op(khr::opMatrixLoad),
               opMatrixStore = spv::Op(khr::opMatrixStore);

struct Instruction {
  template <typename... Operands>
  explicit Instruction(spv::Op op, Operands... all)
      : op(op), operands{static_cast<uint32_t>(all)...} {}

  /// Whether operand `i` exists and is `value`.
  template <typename T>
  bool has(size_t i, T value) const {
    return i < operands.size() && operands[i] == static_cast<uint32_t>(value);
  }

  spv::Op op;
  std::vector<uint32_t> operands;
};

using Instructions = std::vector<Instruction>;

/// A module that has been checked to be whole.
struct SpirvCode {
  explicit SpirvCode(std::span<const uint32_t> words)
      : header(words.begin(), words.begin() + headerWords) {
    for (words = words.subspan(headerWords); !words.empty();
         words = words.subspan(words[0] >> spv::WordCountShift))
      code.emplace_back(spv::Op(words[0] & spv::OpCodeMask))
          .operands.assign(words.begin() + 1,
                           words.begin() + (words[0] >> spv::WordCountShift));
  }

  std::vector<uint32_t> words() const {
    std::vector<uint32_t> all = header;
    for (const auto &[op, operands] : code) {
      all.push_back((operands.size() + 1) << spv::WordCountShift |
                    static_cast<uint32_t>(op));
      all.insert(all.end(), operands.begin(), operands.end());
    }
    return all;
  }

  Id newId() { return header[boundWord]++; }

  /// Puts `more` before the first instruction with `op`.
  void insertBefore(spv::Op op, const Instructions &more) {
    code.insert(std::ranges::find(code, op, &Instruction::op), more.begin(),
                more.end());
  }

  /// The operands of each type, by its id.
  std::map<Id, Instruction> types() const {
    std::map<Id, Instruction> found;
    for (const Instruction &each : code)
      if (each.op >= OpTypeVoid && each.op <= OpTypeFunction)
        found.emplace(each.operands.at(0), each);
    return found;
  }

  /// The ids with that decoration, each with its first literal or 0.
  std::map<Id, uint32_t> decorated(Decoration decoration) const {
    std::map<Id, uint32_t> found;
    for (const Instruction &each : code)
      if (each.op == OpDecorate && each.has(1, decoration))
        found[each.operands[0]] =
            each.operands.size() > 2 ? each.operands[2] : 0;
    return found;
  }

  std::vector<uint32_t> header;
  Instructions code;
};

/// The variable of a binding becomes a block that holds a pointer to its old
/// block. A function loads that first, and its access chains start there.
class AddressPasser {
public:
  explicit AddressPasser(SpirvCode &module)
      : module(module), types(module.types()),
        strides(module.decorated(Decoration::ArrayStride)) {}

  void run(std::span<const int64_t> bindings);

private:
  struct Array {
    Id pointerType;
    uint32_t stride;
    /// In the function that is being rewritten, or 0 if it has not used it.
    Id pointer = 0;
  };

  Id pointerTo(StorageClass storage, Id pointee);
  void replaceVariable(const Instruction &variable, bool isCoherent);
  Id pointerIn(Id variable);
  void rewriteAccess(Instruction &access);
  void rewriteFunctions();

  SpirvCode &module;
  std::map<Id, Instruction> types;
  std::map<Id, uint32_t> strides;
  Instructions decorations, declarations, prologue;
  std::map<std::pair<StorageClass, Id>, Id> pointerTypes;
  Id zero = 0;
  std::set<Id> coherentBlocks;
  /// By the variable.
  std::map<Id, Array> arrays;
  /// In bytes, by the pointer that an access chain gives.
  std::map<Id, uint32_t> alignments;
};

} // namespace

Id AddressPasser::pointerTo(StorageClass storage, Id pointee) {
  Id &type = pointerTypes[{storage, pointee}];
  if (!type)
    declarations.emplace_back(OpTypePointer, type = module.newId(), storage,
                              pointee);
  return type;
}

void AddressPasser::replaceVariable(const Instruction &variable,
                                    bool isCoherent) {
  Id id = variable.operands[1],
     block = types.at(variable.operands[0]).operands[2];
  Id pointer = pointerTo(StorageClass::PhysicalStorageBuffer, block);
  Id holder = module.newId();
  decorations.emplace_back(OpDecorate, holder, Decoration::Block);
  decorations.emplace_back(OpMemberDecorate, holder, 0, Decoration::Offset, 0);
  if (isCoherent && coherentBlocks.insert(block).second)
    decorations.emplace_back(OpMemberDecorate, block, 0, Decoration::Coherent);
  declarations.emplace_back(OpTypeStruct, holder, pointer);
  Id toHolder = pointerTo(StorageClass::StorageBuffer, holder);
  declarations.emplace_back(OpVariable, toHolder, id,
                            StorageClass::StorageBuffer);
  arrays[id] = {pointer, strides.at(types.at(block).operands[1])};
}

Id AddressPasser::pointerIn(Id variable) {
  Array &array = arrays.at(variable);
  if (!array.pointer) {
    Id member = module.newId();
    prologue.emplace_back(
        OpAccessChain,
        pointerTo(StorageClass::StorageBuffer, array.pointerType), member,
        variable, zero);
    prologue.emplace_back(OpLoad, array.pointerType,
                          array.pointer = module.newId(), member);
  }
  return array.pointer;
}

void AddressPasser::rewriteAccess(Instruction &access) {
  std::vector<uint32_t> &operands = access.operands;
  if (access.op == OpAccessChain && arrays.contains(operands[2])) {
    uint32_t stride = arrays[operands[2]].stride;
    operands[0] = pointerTo(StorageClass::PhysicalStorageBuffer,
                            types.at(operands[0]).operands[2]);
    operands[2] = pointerIn(operands[2]);
    // After the member and the word, a third index picks one of its components.
    bool isComponent = operands.size() > 5;
    alignments[operands[1]] = isComponent ? sizeof(uint32_t) : stride;
    return;
  }
  struct Positions {
    size_t pointer, mask;
  };
  static const std::map<spv::Op, Positions> accesses = {
      {OpLoad, {2, 3}},
      {OpStore, {0, 2}},
      {opMatrixLoad, {2, 5}},
      {opMatrixStore, {0, 4}}};
  auto found = accesses.find(access.op);
  if (found == accesses.end() ||
      !alignments.contains(operands[found->second.pointer]))
    return;
  auto [pointer, mask] = found->second;
  constexpr auto aligned =
      static_cast<uint32_t>(spv::MemoryAccessMask::Aligned);
  operands.resize(std::max(operands.size(), mask + 1));
  if (!(operands[mask] & aligned))
    operands.insert(operands.begin() + static_cast<int64_t>(mask) + 1,
                    alignments[operands[pointer]]);
  operands[mask] |= aligned;
}

/// A per-element function of matrices may access memory too.
void AddressPasser::rewriteFunctions() {
  Instructions &code = module.code;
  for (int64_t at = 0, start = 0; at < std::ssize(code); ++at) {
    rewriteAccess(code[at]);
    if (code[at].op == OpFunction)
      start = at;
    if (code[at].op != OpFunctionEnd)
      continue;
    auto label = std::ranges::find(code.begin() + start, code.end(), OpLabel,
                                   &Instruction::op);
    auto body = std::find_if(label + 1, code.end(), [](const auto &each) {
      return each.op != OpVariable;
    });
    code.insert(body, prologue.begin(), prologue.end());
    at += std::ssize(std::exchange(prologue, {}));
    for (auto &[variable, array] : arrays)
      array.pointer = 0;
  }
}

static Instruction extension(std::string_view name) {
  Instruction declared(OpExtension);
  declared.operands.resize(name.size() / 4 + 1);
  name.copy(reinterpret_cast<char *>(declared.operands.data()), name.size());
  return declared;
}

void AddressPasser::run(std::span<const int64_t> bindings) {
  Instructions &code = module.code;
  auto word = std::ranges::find_if(code, [](const Instruction &each) {
    return each.op == OpTypeInt && each.has(1, 32);
  });
  declarations.emplace_back(OpConstant, word->operands[0],
                            zero = module.newId(), 0);
  std::map<Id, uint32_t> bound = module.decorated(Decoration::Binding),
                         coherent = module.decorated(Decoration::Coherent);
  std::erase_if(code, [&](const Instruction &each) {
    if (each.op != OpVariable || !bound.contains(each.operands[1]) ||
        std::ranges::count(bindings, bound[each.operands[1]]) == 0)
      return false;
    replaceVariable(each, coherent.contains(each.operands[1]));
    return true;
  });
  rewriteFunctions();
  module.insertBefore(OpFunction, declarations);
  module.insertBefore(OpDecorate, decorations);
  uint32_t &addressing =
      std::ranges::find(code, OpMemoryModel, &Instruction::op)->operands[0];
  constexpr auto physical =
      static_cast<uint32_t>(spv::AddressingModel::PhysicalStorageBuffer64);
  if (std::exchange(addressing, physical) != physical)
    code.insert(std::ranges::find_if(code,
                                     [](const Instruction &each) {
                                       return each.op != OpCapability;
                                     }),
                {Instruction(OpCapability,
                             spv::Capability::PhysicalStorageBufferAddresses),
                 extension("SPV_KHR_physical_storage_buffer")});
}

int64_t lanewise::largestArray(const Target &target) {
  return target.has(Feature::BufferAddresses)
             ? std::clamp(target.maxAllocationBytes, target.maxBufferBytes,
                          largestBuffer)
             : target.maxBufferBytes;
}

void lanewise::passByAddress(Kernel &kernel,
                             std::span<const int64_t> bindings) {
  if (bindings.empty())
    return;
  SpirvCode module(kernel.spirv);
  AddressPasser(module).run(bindings);
  kernel.spirv = module.words();
  kernel.byAddress.insert(kernel.byAddress.end(), bindings.begin(),
                          bindings.end());
}

/// For each buffer, the most bytes that it is known to take.
static std::vector<double> constantSizes(const Program &program) {
  std::vector<double> sizes;
  sizes.reserve(program.buffers.size());
  for (const Buffer &buffer : program.buffers)
    sizes.push_back(
        buffer.kind == Buffer::Kind::Global
            ? static_cast<double>(program.globals[buffer.global].bytes)
            : 0);
  for (const Argument &argument : program.arguments)
    if (argument.buffer >= 0) {
      double &bytes = sizes[argument.buffer] =
          static_cast<double>(elementNamed(argument.element).bytes());
      for (int64_t size : argument.shape)
        bytes *= static_cast<double>(std::max<int64_t>(size, 0));
    }
  forEachStep(program.plan, [&](const Step &step) {
    if (const auto *allocate = std::get_if<AllocateStep>(&step.action);
        allocate && allocate->bytes.kind == Expr::Kind::Constant)
      sizes[allocate->buffer] = std::max(
          sizes[allocate->buffer], static_cast<double>(allocate->bytes.value));
  });
  return sizes;
}

void lanewise::passLargeArraysByAddress(Program &program,
                                        const Target &target) {
  if (!target.has(Feature::BufferAddresses))
    return;
  std::vector<double> sizes = constantSizes(program);
  std::map<int64_t, std::set<int64_t>> large;
  forEachStep(program.plan, [&](const Step &step) {
    if (const auto *dispatch = std::get_if<DispatchStep>(&step.action))
      for (int64_t i = 0; i < std::ssize(dispatch->buffers); ++i)
        if (sizes[dispatch->buffers[i]] >
            static_cast<double>(target.maxBufferBytes))
          large[dispatch->kernel].insert(i);
  });
  for (const auto &[kernel, bindings] : large) {
    passByAddress(program.kernels[kernel],
                  std::vector(bindings.begin(), bindings.end()));
    program.features.insert(Feature::BufferAddresses);
  }
}

static bool isPushVariable(const Instruction &instruction) {
  return instruction.op == OpVariable &&
         instruction.has(2, StorageClass::PushConstant);
}

bool lanewise::canLoadScalarsFromBuffer(const Kernel &kernel) {
  SpirvCode module(kernel.spirv);
  auto variable = std::ranges::find_if(module.code, isPushVariable);
  if (variable == module.code.end())
    return false;
  std::map<Id, Instruction> types = module.types();
  const Instruction &block =
      types.at(types.at(variable->operands[0]).operands.at(2));
  return std::ranges::all_of(std::span(block.operands).subspan(1),
                             [&](Id member) {
                               return types.at(member).op == OpTypeInt ||
                                      types.at(member).op == OpTypeFloat;
                             });
}

void lanewise::loadScalarsFromBuffer(Kernel &kernel) {
  SpirvCode module(kernel.spirv);
  constexpr auto uniform = static_cast<uint32_t>(StorageClass::Uniform);
  Instructions decorations;
  for (Instruction &each : module.code) {
    if (each.op == OpTypePointer && each.has(1, StorageClass::PushConstant))
      each.operands[1] = uniform;
    if (!isPushVariable(each))
      continue;
    each.operands[2] = uniform;
    decorations.emplace_back(OpDecorate, each.operands[1],
                             Decoration::DescriptorSet, 0);
    decorations.emplace_back(OpDecorate, each.operands[1], Decoration::Binding,
                             kernel.writes.size());
  }
  module.insertBefore(OpDecorate, decorations);
  kernel.spirv = module.words();
  kernel.pushConstantWords = 0;
}
