// Thread and workgroup ids, shuffles, and subgroup arithmetic.

#include "Emit/KernelEmitter.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using enum spv::Op;
using spv::BuiltIn;

namespace lanewise {

Id KernelEmitter::loadBuiltIn(BuiltIn builtIn, Id type) {
  Id &variable = builtIns[builtIn];
  if (!variable) {
    variable = module.variable(spv::StorageClass::Input, type);
    module.decorate(variable, spv::Decoration::BuiltIn, word(builtIn));
  }
  return module.compute(OpLoad, type, variable);
}

void KernelEmitter::emitCoordinate(Operation *op, BuiltIn builtIn,
                                   gpu::Dimension dimension) {
  Id all = loadBuiltIn(builtIn, module.intern(OpTypeVector, {uintType(), 3}));
  define(op, OpCompositeExtract, {all, word(dimension)});
}

Id KernelEmitter::subgroupScope() {
  module.require(Feature::Subgroups);
  return uint(word(spv::Scope::Subgroup));
}

void KernelEmitter::emitShuffle(gpu::ShuffleOp op) {
  bool byXor = op.getMode() == gpu::ShuffleMode::XOR;
  if (!op.getValid().use_empty() ||
      (!byXor && op.getMode() != gpu::ShuffleMode::IDX))
    return refuse(op, "only plain 'xor' and 'idx' shuffles are instructions");
  module.require(spv::Capability::GroupNonUniformShuffle);
  define(op, byXor ? OpGroupNonUniformShuffleXor : OpGroupNonUniformShuffle,
         {subgroupScope(), id(op.getValue()), id(op.getOffset())});
}

void KernelEmitter::emitReduction(ReduceLanesOp op) {
  using enum arith::AtomicRMWKind;
  static const std::map<arith::AtomicRMWKind, spv::Op> opcodes = {
      {addf, OpGroupNonUniformFAdd},       {addi, OpGroupNonUniformIAdd},
      {mulf, OpGroupNonUniformFMul},       {muli, OpGroupNonUniformIMul},
      {mins, OpGroupNonUniformSMin},       {minu, OpGroupNonUniformUMin},
      {maxs, OpGroupNonUniformSMax},       {maxu, OpGroupNonUniformUMax},
      {andi, OpGroupNonUniformBitwiseAnd}, {ori, OpGroupNonUniformBitwiseOr},
      {xori, OpGroupNonUniformBitwiseXor}};
  if (!opcodes.contains(op.getKind()) || !use(Feature::SubgroupArithmetic))
    return refuse(op, "the target has no such subgroup arithmetic");
  Words operands = {subgroupScope(), word(spv::GroupOperation::Reduce),
                    id(op.getValue())};
  if (std::cmp_less(op.getCluster(), target.subgroupSize)) {
    module.require(spv::Capability::GroupNonUniformClustered);
    operands[1] = word(spv::GroupOperation::ClusteredReduce);
    operands.push_back(uint(op.getCluster()));
  }
  define(op, opcodes.at(op.getKind()), operands);
}

bool KernelEmitter::tryThreads(Operation *op) {
  auto emitSubgroupId = [&](BuiltIn builtIn) {
    module.require(Feature::Subgroups);
    define(op->getResult(0), loadBuiltIn(builtIn, uintType()));
  };
  bool known = true;
  TypeSwitch<Operation *>(op)
      .Case([&](gpu::ThreadIdOp op) {
        emitCoordinate(op, BuiltIn::LocalInvocationId, op.getDimension());
      })
      .Case([&](gpu::BlockIdOp op) {
        emitCoordinate(op, BuiltIn::WorkgroupId, op.getDimension());
      })
      .Case([&](gpu::GridDimOp op) {
        emitCoordinate(op, BuiltIn::NumWorkgroups, op.getDimension());
      })
      .Case([&](gpu::LaneIdOp) {
        emitSubgroupId(BuiltIn::SubgroupLocalInvocationId);
      })
      .Case([&](gpu::SubgroupIdOp) { emitSubgroupId(BuiltIn::SubgroupId); })
      .Case([&](gpu::ShuffleOp op) { emitShuffle(op); })
      .Case([&](ReduceLanesOp op) { emitReduction(op); })
      .Case([&](ActiveLanesOp op) {
        module.require(spv::Capability::GroupNonUniformBallot);
        define(op, OpGroupNonUniformBallot,
               {subgroupScope(),
                splatConstant(IntegerType::get(op.getContext(), 1), 1)});
      })
      .Default([&](Operation *) { known = false; });
  return known;
}

} // namespace lanewise
