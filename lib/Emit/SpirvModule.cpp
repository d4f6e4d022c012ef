#include "Emit/SpirvModule.h"

#include "llvm/ADT/STLExtras.h"

using llvm::ArrayRef;
using spv::Capability;
using spv::Op;

namespace lanewise {
namespace {

constexpr uint32_t spirv13 = 0x00010300, spirv16 = 0x00010600;

struct Requirement {
  Feature feature;
  Capability capability;
  llvm::StringRef extension;
};

constexpr Requirement requirements[] = {
    {Feature::Float16, Capability::Float16},
    {Feature::Float64, Capability::Float64},
    {Feature::Int8, Capability::Int8},
    {Feature::Int64, Capability::Int64},
    {Feature::Int64Atomics, Capability::Int64Atomics},
    {Feature::Storage8, Capability::StorageBuffer8BitAccess,
     "SPV_KHR_8bit_storage"},
    {Feature::Storage16, Capability::StorageBuffer16BitAccess},
    {Feature::PreserveFloat16, Capability::SignedZeroInfNanPreserve,
     "SPV_KHR_float_controls"},
    {Feature::PreserveFloat32, Capability::SignedZeroInfNanPreserve,
     "SPV_KHR_float_controls"},
    {Feature::PreserveFloat64, Capability::SignedZeroInfNanPreserve,
     "SPV_KHR_float_controls"},
    {Feature::RoundFloat16, Capability::RoundingModeRTE,
     "SPV_KHR_float_controls"},
    {Feature::Subgroups, Capability::GroupNonUniform},
    {Feature::CooperativeMatrix, Capability{khr::cooperativeMatrix},
     "SPV_KHR_cooperative_matrix"},
    {Feature::CooperativeMatrix, Capability::VulkanMemoryModel,
     "SPV_KHR_vulkan_memory_model"},
    {Feature::BFloat16Matrices, Capability{khr::bfloat16Type},
     "SPV_KHR_bfloat16"},
    {Feature::BFloat16Matrices, Capability{khr::bfloat16Matrix}},
    // Its instructions each ask for their own capability.
    {Feature::CooperativeMatrix2, Capability{khr::cooperativeMatrix},
     "SPV_NV_cooperative_matrix2"},
    {Feature::SubgroupArithmetic, Capability::GroupNonUniformArithmetic},
    {Feature::IntegerDotProduct, Capability::DotProduct,
     "SPV_KHR_integer_dot_product"},
    {Feature::IntegerDotProduct, Capability::DotProductInput4x8BitPacked},
};

void append(std::vector<uint32_t> &section, Op op, ArrayRef<uint32_t> first,
            ArrayRef<uint32_t> rest = {}) {
  auto count = static_cast<uint32_t>(1 + first.size() + rest.size());
  section.push_back(count << spv::WordCountShift | word(op));
  llvm::append_range(section, first);
  llvm::append_range(section, rest);
}

Words literal(llvm::StringRef text) {
  Words words(text.size() / 4 + 1, 0);
  for (auto [i, byte] : llvm::enumerate(text.bytes()))
    words[i / 4] |= uint32_t{byte} << i % 4 * 8;
  return words;
}

} // namespace

void SpirvModule::require(Feature feature) {
  if (!required.insert(feature).second)
    return;
  for (const Requirement &requirement : requirements) {
    if (requirement.feature != feature)
      continue;
    require(requirement.capability);
    if (!requirement.extension.empty())
      extensions.insert(requirement.extension);
  }
}

Id SpirvModule::intern(Op op, ArrayRef<uint32_t> operands, Id type) {
  Words key = {word(op), type};
  llvm::append_range(key, operands);
  Id &id = interned[key];
  if (id)
    return id;
  if (!type)
    return id = distinctType(op, operands);
  id = newId();
  append(globals, op, {type, id}, operands);
  return id;
}

Id SpirvModule::distinctType(Op op, ArrayRef<uint32_t> operands) {
  Id id = newId();
  append(globals, op, id, operands);
  return id;
}

Id SpirvModule::pointerType(spv::StorageClass storage, Id pointee) {
  return intern(Op::OpTypePointer, {word(storage), pointee});
}

Id SpirvModule::variable(spv::StorageClass storage, Id pointee) {
  Id type = pointerType(storage, pointee);
  Id id = newId();
  append(storage == spv::StorageClass::Function ? locals : globals,
         Op::OpVariable, {type, id, word(storage)});
  if (storage == spv::StorageClass::Input)
    inputs.push_back(id);
  else if (storage != spv::StorageClass::Function)
    otherGlobals.push_back(id);
  return id;
}

void SpirvModule::decorate(Id target, spv::Decoration decoration,
                           ArrayRef<uint32_t> operands) {
  append(decorations, Op::OpDecorate, {target, word(decoration)}, operands);
}

void SpirvModule::setOffset(Id structType, uint32_t member, uint32_t bytes) {
  append(decorations, Op::OpMemberDecorate,
         {structType, member, word(spv::Decoration::Offset), bytes});
}

void SpirvModule::statement(Op op, ArrayRef<uint32_t> operands) {
  append(body, op, operands);
}

Id SpirvModule::compute(Op op, Id type, ArrayRef<uint32_t> operands) {
  Id id = newId();
  append(body, op, {type, id}, operands);
  return id;
}

Id SpirvModule::computeGlsl(uint32_t instruction, Id type,
                            ArrayRef<Id> operands) {
  Id id = newId();
  append(body, Op::OpExtInst, {type, id, glsl, instruction}, operands);
  return id;
}

void SpirvModule::startBlock(Id label) {
  block = label;
  statement(Op::OpLabel, label);
}

Id SpirvModule::function(Id result, ArrayRef<Id> parameters,
                         llvm::function_ref<Id(ArrayRef<Id>)> emitBody) {
  std::vector<uint32_t> caller = std::exchange(body, {});
  Id callersBlock = block;
  Words signature = {result};
  llvm::append_range(signature, parameters);
  Id id = compute(Op::OpFunction, result,
                  {0, intern(Op::OpTypeFunction, signature)});
  Words given;
  for (Id type : parameters)
    given.push_back(compute(Op::OpFunctionParameter, type, {}));
  startBlock(newId());
  statement(Op::OpReturnValue, emitBody(given));
  statement(Op::OpFunctionEnd, {});
  llvm::append_range(functions, std::exchange(body, std::move(caller)));
  block = callersBlock;
  return id;
}

void SpirvModule::declareRequirements(std::vector<uint32_t> &out) const {
  for (Capability capability : capabilities)
    append(out, Op::OpCapability, word(capability));
  for (llvm::StringRef extension : extensions)
    append(out, Op::OpExtension, literal(extension));
  append(out, Op::OpExtInstImport, glsl, literal("GLSL.std.450"));
  auto model = required.contains(Feature::CooperativeMatrix)
                   ? spv::MemoryModel::Vulkan
                   : spv::MemoryModel::GLSL450;
  append(out, Op::OpMemoryModel,
         {word(spv::AddressingModel::Logical), word(model)});
}

std::vector<uint32_t>
SpirvModule::finish(const std::array<int64_t, 3> &workgroupSize) {
  Id nothing = intern(Op::OpTypeVoid, {});
  Id signature = intern(Op::OpTypeFunction, nothing);
  bool isNewer = required.contains(Feature::CooperativeMatrix2);
  std::vector<uint32_t> out = {spv::MagicNumber, isNewer ? spirv16 : spirv13, 0,
                               bound, 0};
  declareRequirements(out);

  Words interface = literal("main");
  interface.append(inputs);
  if (isNewer)
    interface.append(otherGlobals);
  append(out, Op::OpEntryPoint,
         {word(spv::ExecutionModel::GLCompute), entryPoint}, interface);
  append(out, Op::OpExecutionMode,
         {entryPoint, word(spv::ExecutionMode::LocalSize)},
         Words(workgroupSize.begin(), workgroupSize.end()));
  for (auto [feature, width] : {std::pair(Feature::PreserveFloat16, 16U),
                                std::pair(Feature::PreserveFloat32, 32U),
                                std::pair(Feature::PreserveFloat64, 64U)})
    if (required.contains(feature))
      append(out, Op::OpExecutionMode,
             {entryPoint, word(spv::ExecutionMode::SignedZeroInfNanPreserve),
              width});
  if (required.contains(Feature::RoundFloat16))
    append(out, Op::OpExecutionMode,
           {entryPoint, word(spv::ExecutionMode::RoundingModeRTE), 16});

  llvm::append_range(out, decorations);
  llvm::append_range(out, globals);
  append(out, Op::OpFunction, {nothing, entryPoint, 0, signature});
  append(out, Op::OpLabel, entryBlock);
  llvm::append_range(out, locals);
  llvm::append_range(out, body);
  append(out, Op::OpReturn, {});
  append(out, Op::OpFunctionEnd, {});
  llvm::append_range(out, functions);
  return out;
}

} // namespace lanewise
