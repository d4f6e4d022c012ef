// The `arith`, `math` and `vector` ops that are left after legalization.

#include "Emit/KernelEmitter.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <spirv/unified1/GLSL.std.450.h>

using namespace mlir;
using enum spv::Op;

namespace lanewise {
namespace {

/// An instruction that takes an op's operands as they are.
struct Instruction {
  spv::Op core = OpExtInst;
  /// What stands for the op on `i1`, if anything does.
  spv::Op logical = OpNop;
  GLSLstd450 glsl = GLSLstd450Bad;
};

template <typename Op>
std::pair<TypeID, Instruction> core(spv::Op opcode, spv::Op logical = OpNop) {
  return {TypeID::get<Op>(), {opcode, logical}};
}

template <typename Op>
std::pair<TypeID, Instruction> glsl(GLSLstd450 instruction) {
  return {TypeID::get<Op>(), {.glsl = instruction}};
}

const DenseMap<TypeID, Instruction> &instructions() {
  static const auto rows = {
      core<arith::AddIOp>(OpIAdd),
      core<arith::SubIOp>(OpISub),
      core<arith::MulIOp>(OpIMul),
      core<arith::DivSIOp>(OpSDiv),
      core<arith::DivUIOp>(OpUDiv),
      core<arith::RemUIOp>(OpUMod),
      core<arith::AndIOp>(OpBitwiseAnd, OpLogicalAnd),
      core<arith::OrIOp>(OpBitwiseOr, OpLogicalOr),
      core<arith::XOrIOp>(OpBitwiseXor, OpLogicalNotEqual),
      core<arith::ShLIOp>(OpShiftLeftLogical),
      core<arith::ShRSIOp>(OpShiftRightArithmetic),
      core<arith::ShRUIOp>(OpShiftRightLogical),
      glsl<arith::MinSIOp>(GLSLstd450SMin),
      glsl<arith::MaxSIOp>(GLSLstd450SMax),
      glsl<arith::MinUIOp>(GLSLstd450UMin),
      glsl<arith::MaxUIOp>(GLSLstd450UMax),
      core<arith::AddFOp>(OpFAdd),
      core<arith::SubFOp>(OpFSub),
      core<arith::MulFOp>(OpFMul),
      core<arith::DivFOp>(OpFDiv),
      core<arith::NegFOp>(OpFNegate),
      glsl<arith::MinNumFOp>(GLSLstd450NMin),
      glsl<arith::MaxNumFOp>(GLSLstd450NMax),
      core<arith::ExtFOp>(OpFConvert),
      core<arith::TruncFOp>(OpFConvert),
      core<arith::SIToFPOp>(OpConvertSToF),
      core<arith::UIToFPOp>(OpConvertUToF),
      core<arith::FPToSIOp>(OpConvertFToS),
      core<arith::FPToUIOp>(OpConvertFToU),
      glsl<math::AbsFOp>(GLSLstd450FAbs),
      glsl<math::AbsIOp>(GLSLstd450SAbs),
      glsl<math::FloorOp>(GLSLstd450Floor),
      glsl<math::CeilOp>(GLSLstd450Ceil),
      glsl<math::TruncOp>(GLSLstd450Trunc),
      glsl<math::RoundEvenOp>(GLSLstd450RoundEven),
      glsl<math::SqrtOp>(GLSLstd450Sqrt),
      glsl<math::RsqrtOp>(GLSLstd450InverseSqrt),
      glsl<math::Exp2Op>(GLSLstd450Exp2),
      glsl<math::Log2Op>(GLSLstd450Log2),
      glsl<math::SinOp>(GLSLstd450Sin),
      glsl<math::CosOp>(GLSLstd450Cos),
      glsl<math::FmaOp>(GLSLstd450Fma),
      core<math::IsNaNOp>(OpIsNan, OpIsNan),
      core<math::IsInfOp>(OpIsInf, OpIsInf),
      core<math::CtPopOp>(OpBitCount),
      glsl<vector::FMAOp>(GLSLstd450Fma),
      core<vector::FromElementsOp>(OpCompositeConstruct, OpCompositeConstruct),
  };
  static const DenseMap<TypeID, Instruction> table(rows.begin(), rows.end());
  return table;
}

bool isBoolean(Type type) { return getElementTypeOrSelf(type).isInteger(1); }

bool touchesBoolean(Operation *op) {
  return isBoolean(op->getResult(0).getType()) ||
         isBoolean(op->getOperand(0).getType());
}

bool mustRoundAlone(Operation *op) {
  // Mesa would merge these with a conversion that follows.
  if (isa<arith::TruncFOp>(op))
    return getElementTypeOrSelf(op->getOperand(0)).isF64();
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op)) {
    auto result = cast<FloatType>(getElementTypeOrSelf(op->getResult(0)));
    return getElementTypeOrSelf(op->getOperand(0)).getIntOrFloatBitWidth() >
           result.getFPMantissaWidth();
  }
  return isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
             math::FmaOp>(op) &&
         !bitEnumContainsAll(cast<arith::ArithFastMathInterface>(op)
                                 .getFastMathFlagsAttr()
                                 .getValue(),
                             arith::FastMathFlags::contract);
}

/// A poison position may stand for any element.
uint32_t component(int64_t position) { return std::max<int64_t>(position, 0); }

} // namespace

bool KernelEmitter::tryArithmetic(Operation *op) {
  auto row = instructions().find(op->getName().getTypeID());
  if (row == instructions().end())
    return tryIrregularArithmetic(op);
  const Instruction &instruction = row->second;
  spv::Op opcode = touchesBoolean(op) ? instruction.logical : instruction.core;
  if (opcode == OpNop)
    return false;
  Value result = op->getResult(0);
  Words operands = ids(op->getOperands());
  if (opcode == OpExtInst)
    define(result, module.computeGlsl(instruction.glsl, type(result.getType()),
                                      operands));
  else
    define(op, opcode, operands);
  if (isa<arith::TruncFOp>(op) && getElementTypeOrSelf(result).isF16())
    use(Feature::RoundFloat16);
  if (mustRoundAlone(op))
    module.decorate(id(result), spv::Decoration::NoContraction);
  return true;
}

bool KernelEmitter::tryIrregularArithmetic(Operation *op) {
  bool known = true;
  TypeSwitch<Operation *>(op)
      .Case([&](arith::ConstantOp op) {
        define(op.getResult(), constant(op.getValue()));
        known = id(op) != 0;
      })
      .Case([&](ub::PoisonOp op) {
        known = type(op.getType()) != 0;
        if (known)
          define(op.getResult(),
                 module.intern(OpConstantNull, {}, type(op.getType())));
      })
      .Case<arith::ExtSIOp, arith::IndexCastOp>(
          [&](auto) { emitConversion(op, OpSConvert); })
      .Case<arith::ExtUIOp, arith::TruncIOp, arith::IndexCastUIOp>(
          [&](auto) { emitConversion(op, OpUConvert); })
      .Case<arith::BitcastOp, vector::BitCastOp>(
          [&](auto) { emitConversion(op, OpBitcast); })
      .Case<arith::CmpIOp, arith::CmpFOp>([&](auto op) { emitCompare(op); })
      .Case([&](arith::SelectOp op) { emitSelect(op); })
      .Case([&](DotOp op) { emitDot(op); })
      .Case([&](arith::MulUIExtendedOp op) { emitWideProduct(op); })
      .Case([&](math::CountLeadingZerosOp op) {
        Id highest = module.computeGlsl(GLSLstd450FindUMsb, type(op.getType()),
                                        id(op.getOperand()));
        define(op, OpISub, {splatConstant(op.getType(), 31), highest});
      })
      .Default([&](Operation *) { known = false; });
  return known;
}

bool KernelEmitter::tryVector(Operation *op) {
  if (auto extract = dyn_cast<vector::ExtractOp>(op)) {
    if (extract.hasDynamicPosition() || extract.getNumIndices() != 1)
      return false;
    define(
        op, OpCompositeExtract,
        {id(extract.getSource()), component(extract.getStaticPosition()[0])});
  } else if (auto insert = dyn_cast<vector::InsertOp>(op)) {
    if (insert.hasDynamicPosition() || insert.getNumIndices() != 1)
      return false;
    define(op, OpCompositeInsert,
           {id(insert.getValueToStore()), id(insert.getDest()),
            component(insert.getStaticPosition()[0])});
  } else if (auto broadcast = dyn_cast<vector::BroadcastOp>(op)) {
    if (isa<VectorType>(broadcast.getSourceType()))
      return false;
    define(op, OpCompositeConstruct,
           Words(broadcast.getResultVectorType().getNumElements(),
                 id(broadcast.getSource())));
  } else if (auto shuffle = dyn_cast<vector::ShuffleOp>(op)) {
    Words operands = ids(op->getOperands());
    llvm::append_range(operands, llvm::map_range(shuffle.getMask(), component));
    define(op, OpVectorShuffle, operands);
  } else {
    return false;
  }
  return true;
}

void KernelEmitter::emitConversion(Operation *op, spv::Op opcode) {
  Value from = op->getOperand(0), to = op->getResult(0);
  if (type(from.getType()) == type(to.getType()))
    define(to, id(from));
  else if (touchesBoolean(op))
    refuse(op, "a boolean has no bits");
  else
    define(op, opcode, id(from));
}

void KernelEmitter::emitCompare(arith::CmpIOp op) {
  // In the order of `arith::CmpIPredicate`.
  static constexpr spv::Op opcodes[] = {
      OpIEqual,       OpINotEqual,         OpSLessThan, OpSLessThanEqual,
      OpSGreaterThan, OpSGreaterThanEqual, OpULessThan, OpULessThanEqual,
      OpUGreaterThan, OpUGreaterThanEqual};
  spv::Op opcode = opcodes[word(op.getPredicate())];
  if (isBoolean(op.getLhs().getType())) {
    if (opcode != OpIEqual && opcode != OpINotEqual)
      return refuse(op, "booleans have no order");
    opcode = opcode == OpIEqual ? OpLogicalEqual : OpLogicalNotEqual;
  }
  define(op, opcode, ids(op.getOperands()));
}

void KernelEmitter::emitCompare(arith::CmpFOp op) {
  // In the order of `arith::CmpFPredicate`.
  static constexpr spv::Op opcodes[] = {OpConstantFalse,
                                        OpFOrdEqual,
                                        OpFOrdGreaterThan,
                                        OpFOrdGreaterThanEqual,
                                        OpFOrdLessThan,
                                        OpFOrdLessThanEqual,
                                        OpFOrdNotEqual,
                                        OpOrdered,
                                        OpFUnordEqual,
                                        OpFUnordGreaterThan,
                                        OpFUnordGreaterThanEqual,
                                        OpFUnordLessThan,
                                        OpFUnordLessThanEqual,
                                        OpFUnordNotEqual,
                                        OpUnordered,
                                        OpConstantTrue};
  spv::Op opcode = opcodes[word(op.getPredicate())];
  if (opcode == OpConstantFalse || opcode == OpConstantTrue)
    return define(op.getResult(),
                  splatConstant(op.getType(), opcode == OpConstantTrue));
  if (opcode != OpOrdered && opcode != OpUnordered) {
    define(op, opcode, ids(op.getOperands()));
    return;
  }
  // Vulkan has neither of these two instructions.
  Id result = type(op.getType());
  Id unordered = define(op, OpLogicalOr,
                        {module.compute(OpIsNan, result, id(op.getLhs())),
                         module.compute(OpIsNan, result, id(op.getRhs()))});
  if (opcode == OpOrdered)
    define(op, OpLogicalNot, unordered);
}

void KernelEmitter::emitSelect(arith::SelectOp op) {
  if (isa<MatrixType>(op.getType()))
    return refuse(op, "matrices cannot be selected");
  Words operands = ids(op.getOperands());
  Type condition = op.getCondition().getType();
  auto vector = dyn_cast<VectorType>(op.getType());
  if (vector && !isa<VectorType>(condition))
    operands[0] =
        module.compute(OpCompositeConstruct, type(vector.clone(condition)),
                       Words(vector.getNumElements(), operands[0]));
  define(op, OpSelect, operands);
}

void KernelEmitter::emitDot(DotOp op) {
  if (!use(Feature::IntegerDotProduct))
    return refuse(op, "the target has no integer dot products");
  Id first = id(op.getLeft()), second = id(op.getRight());
  spv::Op opcode = op.getUnsignedLeft() != op.getUnsignedRight() ? OpSUDot
                   : op.getUnsignedLeft()                        ? OpUDot
                                                                 : OpSDot;
  if (opcode == OpSUDot && op.getUnsignedLeft())
    std::swap(first, second);
  define(
      op, opcode,
      {first, second, word(spv::PackedVectorFormat::PackedVectorFormat4x8Bit)});
}

void KernelEmitter::emitWideProduct(arith::MulUIExtendedOp op) {
  Id half = type(op.getLow().getType());
  Id both =
      module.compute(OpUMulExtended, module.intern(OpTypeStruct, {half, half}),
                     ids(op.getOperands()));
  define(op.getResults(),
         {module.compute(OpCompositeExtract, half, {both, 0}),
          module.compute(OpCompositeExtract, half, {both, 1})});
}

} // namespace lanewise
