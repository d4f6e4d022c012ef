// Buffers, push constants and arrays, and the ops that access or order them.

#include "Analysis/Effects.h"
#include "Emit/KernelEmitter.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using enum spv::Op;
using spv::Decoration;
using spv::StorageClass;

namespace lanewise {

static StorageClass storageOf(Value root) {
  if (isa<BlockArgument>(root))
    return StorageClass::StorageBuffer;
  return inWorkgroupMemory(root) ? StorageClass::Workgroup
                                 : StorageClass::Function;
}

static spv::Op atomicOpcode(arith::AtomicRMWKind kind) {
  using enum arith::AtomicRMWKind;
  static const std::map<arith::AtomicRMWKind, spv::Op> opcodes = {
      {addi, OpAtomicIAdd}, {andi, OpAtomicAnd},  {assign, OpAtomicExchange},
      {maxs, OpAtomicSMax}, {maxu, OpAtomicUMax}, {mins, OpAtomicSMin},
      {minu, OpAtomicUMin}, {ori, OpAtomicOr},    {xori, OpAtomicXor}};
  return opcodes.contains(kind) ? opcodes.at(kind) : OpNop;
}

static uint32_t layoutOf(bool columnMajor) {
  return columnMajor ? khr::columnMajor : khr::rowMajor;
}

void KernelEmitter::declareArguments() {
  SmallVector<Value> scalars;
  for (BlockArgument argument : function.getArguments()) {
    if (isa<MemRefType>(argument.getType())) {
      bindings[argument] = kernel.writes.size();
      kernel.writes.push_back(isWritten(argument));
    } else if (argument.getType().isInteger(32)) {
      scalars.push_back(argument);
    } else {
      return refuse(function, "an argument is neither a buffer nor an i32");
    }
  }
  kernel.pushConstantWords = std::ssize(scalars);
  if (scalars.empty())
    return;

  Id block =
      module.distinctType(OpTypeStruct, Words(scalars.size(), uintType()));
  module.decorate(block, Decoration::Block);
  Id variable = module.variable(StorageClass::PushConstant, block);
  Id member = module.pointerType(StorageClass::PushConstant, uintType());
  for (auto [i, scalar] : llvm::enumerate(scalars)) {
    module.setOffset(block, i, 4 * i);
    Id place = module.compute(OpAccessChain, member, {variable, uint(i)});
    define(scalar, module.compute(OpLoad, uintType(), place));
  }
}

void KernelEmitter::declareArray(memref::AllocaOp op) {
  MemRefType array = op.getType();
  Id element = type(array.getElementType());
  if (!element || array.getRank() != 1 || !array.hasStaticShape())
    return refuse(op, "it is not an array of words");
  Id arrayType =
      module.intern(OpTypeArray, {element, uint(array.getDimSize(0))});
  define(op.getResult(), module.variable(storageOf(op), arrayType));
  if (inWorkgroupMemory(op.getResult()))
    kernel.workgroupBytes +=
        array.getDimSize(0) * wordBytes(array.getElementType());
}

/// Narrow words exist in buffers alone, so they need no arithmetic feature.
Id KernelEmitter::storedType(Type word) {
  if (!word.isInteger(8) && !word.isInteger(16))
    return type(word);
  module.require(word.isInteger(8) ? Feature::Storage8 : Feature::Storage16);
  return module.intern(OpTypeInt, {word.getIntOrFloatBitWidth(), 0});
}

/// Vulkan has no pointer casts, so a binding has a variable for each word type.
Id KernelEmitter::bufferVariable(BlockArgument root, Type word) {
  Id &variable = bufferVariables[{root, word}];
  if (variable)
    return variable;
  Id &block = bufferTypes[word];
  if (!block) {
    Id array = module.distinctType(OpTypeRuntimeArray, storedType(word));
    module.decorate(array, Decoration::ArrayStride,
                    static_cast<uint32_t>(wordBytes(word)));
    block = module.distinctType(OpTypeStruct, array);
    module.decorate(block, Decoration::Block);
    module.setOffset(block, 0, 0);
  }
  variable = module.variable(StorageClass::StorageBuffer, block);
  uint32_t binding = bindings.lookup(root);
  module.decorate(variable, Decoration::DescriptorSet, 0U);
  module.decorate(variable, Decoration::Binding, binding);
  if (!kernel.writes[binding]) {
    module.decorate(variable, Decoration::NonWritable);
    return variable;
  }
  if (llvm::any_of(root.getUsers(),
                   [&](Operation *user) { return wordType(user) != word; }))
    module.decorate(variable, Decoration::Aliased);
  if (hasBarriers && !hasMatrices && isRead(root))
    module.decorate(variable, Decoration::Coherent);
  return variable;
}

Id KernelEmitter::pointer(Operation *access, Value component) {
  Value root = rootOperand(access).get();
  Type word = wordType(access);
  Words chain = {id(root)};
  if (auto argument = dyn_cast<BlockArgument>(root))
    chain = {bufferVariable(argument, word), uint(0)};
  chain.push_back(id(addressOperand(access).get()));
  if (component)
    chain.push_back(id(component));
  Id pointee = component ? uintType() : storedType(word);
  return module.compute(OpAccessChain,
                        module.pointerType(storageOf(root), pointee), chain);
}

/// In the Vulkan memory model a barrier orders only the accesses that ask.
Words KernelEmitter::withMemoryOperands(Operation *access, Words operands) {
  Value root = rootOperand(access).get();
  bool shared = isa<BlockArgument>(root) ? kernel.writes[bindings.lookup(root)]
                                         : inWorkgroupMemory(root);
  if (hasMatrices && hasBarriers && shared)
    operands.push_back(word(spv::MemoryAccessMask::NonPrivatePointer));
  return operands;
}

void KernelEmitter::emitLoad(LoadWordOp op) {
  Words operands = withMemoryOperands(op, {pointer(op, op.getComponent())});
  if (op.getComponent() || op.getType() == op.getWord())
    define(op, OpLoad, operands);
  else
    define(op, wordBytes(op.getWord()) < 4 ? OpUConvert : OpBitcast,
           {module.compute(OpLoad, storedType(op.getWord()), operands)});
}

void KernelEmitter::emitStore(StoreWordOp op) {
  Id value = id(op.getValue());
  if (!op.getComponent() && op.getValue().getType() != op.getWord())
    value = module.compute(wordBytes(op.getWord()) < 4 ? OpUConvert : OpBitcast,
                           storedType(op.getWord()), value);
  module.statement(
      OpStore, withMemoryOperands(op, {pointer(op, op.getComponent()), value}));
}

/// The Vulkan memory model makes the device scope a feature of its own.
spv::Scope KernelEmitter::deviceScope() const {
  return hasMatrices ? spv::Scope::QueueFamily : spv::Scope::Device;
}

void KernelEmitter::emitAtomic(Operation *op, spv::Op opcode, Words operands) {
  if (opcode == OpNop ||
      (wordType(op).isInteger(64) && !use(Feature::Int64Atomics)))
    return refuse(op, "the target has no such atomic");
  spv::Scope scope = inWorkgroupMemory(rootOperand(op).get())
                         ? spv::Scope::Workgroup
                         : deviceScope();
  Id relaxed = uint(word(spv::MemorySemanticsMask::MaskNone));
  operands.insert(operands.begin(), {pointer(op), uint(word(scope)), relaxed});
  define(op, opcode, operands);
}

void KernelEmitter::emitBarrier(spv::Scope waiting, spv::Scope seeing,
                                bool ordersBuffers) {
  using enum spv::MemorySemanticsMask;
  uint32_t semantics = word(AcquireRelease, WorkgroupMemory);
  if (ordersBuffers)
    semantics |= word(UniformMemory);
  if (hasMatrices)
    semantics |= word(MakeAvailable, MakeVisible);
  if (waiting == spv::Scope::Subgroup)
    module.require(Feature::Subgroups);
  module.statement(OpControlBarrier,
                   {uint(word(waiting)), uint(word(seeing)), uint(semantics)});
}

bool KernelEmitter::tryAccess(Operation *op) {
  bool known = true;
  TypeSwitch<Operation *>(op)
      .Case([&](LoadWordOp op) { emitLoad(op); })
      .Case([&](StoreWordOp op) { emitStore(op); })
      .Case([&](LoadMatrixOp op) {
        define(op, spv::Op{khr::opMatrixLoad},
               withMemoryOperands(op, {pointer(op),
                                       uint(layoutOf(op.getColumnMajor())),
                                       id(op.getStride())}));
      })
      .Case([&](StoreMatrixOp op) {
        module.statement(
            spv::Op{khr::opMatrixStore},
            withMemoryOperands(op, {pointer(op), id(op.getValue()),
                                    uint(layoutOf(op.getColumnMajor())),
                                    id(op.getStride())}));
      })
      .Case([&](AtomicWordOp op) {
        emitAtomic(op, atomicOpcode(op.getKind()), {id(op.getValue())});
      })
      .Case([&](CompareExchangeOp op) {
        emitAtomic(op, OpAtomicCompareExchange,
                   {uint(word(spv::MemorySemanticsMask::MaskNone)),
                    id(op.getValue()), id(op.getExpected())});
      })
      .Case([&](memref::AllocaOp op) { declareArray(op); })
      .Case([&](gpu::BarrierOp) {
        emitBarrier(spv::Scope::Workgroup,
                    op->hasAttr(deviceFenceAttr) ? deviceScope()
                                                 : spv::Scope::Workgroup,
                    !op->hasAttr(workgroupOnlyAttr));
      })
      .Case([&](SubgroupBarrierOp) {
        // Without subgroups a lane has nobody to wait for.
        if (target.has(Feature::Subgroups))
          emitBarrier(spv::Scope::Subgroup, spv::Scope::Subgroup,
                      /*ordersBuffers=*/true);
      })
      .Default([&](Operation *) { known = false; });
  return known;
}

} // namespace lanewise
