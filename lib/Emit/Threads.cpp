// Thread and workgroup ids, shuffles, and cooperative matrices in registers.

#include "Emit/KernelEmitter.h"
#include "Legalize/Threads/MatrixShapes.h"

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
      .Case([&](ActiveLanesOp op) {
        module.require(spv::Capability::GroupNonUniformBallot);
        define(op, OpGroupNonUniformBallot,
               {subgroupScope(),
                splatConstant(IntegerType::get(op.getContext(), 1), 1)});
      })
      .Default([&](Operation *) { known = false; });
  return known;
}

void KernelEmitter::emitMulAdd(gpu::SubgroupMmaComputeOp op) {
  std::optional<MatrixShape> shape = shapeOf(op);
  if (!shape || !llvm::is_contained(target.matrices, *shape))
    return refuse(op, "the target does not list its shape");
  if (!llvm::is_contained(program.matrices, *shape))
    program.matrices.push_back(*shape);
  Words operands = ids(op.getOperands());
  if (shape->input == "i8")
    operands.push_back(khr::signedA | khr::signedB | khr::signedAccumulators);
  define(op, spv::Op{khr::opMatrixMulAdd}, operands);
}

void KernelEmitter::emitElementwise(gpu::SubgroupMmaElementwiseOp op) {
  using enum gpu::MMAElementwiseOp;
  static const std::map<gpu::MMAElementwiseOp, spv::Op> opcodes = {
      {ADDF, OpFAdd},       {MULF, OpFMul},       {SUBF, OpFSub},
      {DIVF, OpFDiv},       {ADDI, OpIAdd},       {MULI, OpIMul},
      {SUBI, OpISub},       {DIVS, OpSDiv},       {DIVU, OpUDiv},
      {NEGATEF, OpFNegate}, {NEGATES, OpSNegate}, {EXTF, OpFConvert}};
  if (!opcodes.contains(op.getOpType()))
    return refuse(op, "matrices have no such instruction");
  define(op, opcodes.at(op.getOpType()), ids(op.getArgs()));
}

/// Only memory can be indexed by a value. Returns the variable that now holds
/// the matrix, and a pointer to the element.
std::pair<Id, Id> KernelEmitter::spillMatrix(Value matrix, ValueRange indices) {
  constexpr auto storage = spv::StorageClass::Function;
  auto matrixType = cast<gpu::MMAMatrixType>(matrix.getType());
  Id &variable = matrixVariables[matrixType];
  if (!variable)
    variable = module.variable(storage, type(matrixType));
  module.statement(OpStore, {variable, id(matrix)});
  Id element = module.pointerType(storage, type(matrixType.getElementType()));
  Id index = indices.empty() ? uint(0) : id(indices.back());
  return {variable, module.compute(OpAccessChain, element, {variable, index})};
}

bool KernelEmitter::tryMatrix(Operation *op) {
  bool known = true;
  TypeSwitch<Operation *>(op)
      .Case([&](gpu::SubgroupMmaComputeOp op) { emitMulAdd(op); })
      .Case([&](gpu::SubgroupMmaElementwiseOp op) { emitElementwise(op); })
      .Case([&](gpu::SubgroupMmaConstantMatrixOp op) {
        define(op, OpCompositeConstruct, id(op.getValue()));
      })
      .Case([&](gpu::SubgroupMmaExtractThreadLocalOp op) {
        define(op, OpLoad, spillMatrix(op.getMatrix(), op.getIndices()).second);
      })
      .Case([&](gpu::SubgroupMmaInsertThreadLocalOp op) {
        auto [matrix, element] = spillMatrix(op.getMatrix(), op.getIndices());
        module.statement(OpStore, {element, id(op.getValue())});
        define(op, OpLoad, matrix);
      })
      .Case([&](MatrixLengthOp op) {
        known =
            define(op, spv::Op{khr::opMatrixLength}, type(op.getMatrix())) &&
            type(op.getMatrix());
      })
      .Default([&](Operation *) { known = false; });
  return known;
}

} // namespace lanewise
