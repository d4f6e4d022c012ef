// Cooperative matrices in registers, and the functions that run on their
// elements.

#include "Emit/KernelEmitter.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using enum spv::Op;

namespace lanewise {

/// What a region uses from outside that no function could name by itself, as it
/// can constants and buffers.
static SmallVector<Value> capturedBy(Region &region) {
  SetVector<Value> used;
  getUsedValuesDefinedAbove(region, used);
  return llvm::filter_to_vector(used, [](Value value) {
    return !isa<MemRefType>(value.getType()) &&
           !value.getDefiningOp<arith::ConstantOp>();
  });
}

/// Equal for regions that compute the same from their arguments and `captured`.
static std::vector<const void *> fingerprintOf(Region &region,
                                               ArrayRef<Value> captured) {
  std::vector<const void *> print;
  Builder builder(region.getContext());
  DenseMap<Value, Attribute> numbers;
  auto declare = [&](ValueRange values) {
    for (Value value : values) {
      numbers.try_emplace(value, builder.getIndexAttr(numbers.size()));
      print.push_back(value.getType().getAsOpaquePointer());
    }
  };
  declare(captured);
  region.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op == &op->getBlock()->front())
      declare(op->getBlock()->getArguments());
    print.push_back(op->getName().getAsOpaquePointer());
    print.push_back(op->getAttrDictionary().getAsOpaquePointer());
    for (Value operand : op->getOperands())
      print.push_back(numbers.contains(operand)
                          ? numbers[operand].getAsOpaquePointer()
                          : operand.getAsOpaquePointer());
    declare(op->getResults());
  });
  return print;
}

Id KernelEmitter::emitFunction(Region &region, ArrayRef<Value> captured) {
  Id &known = functions[fingerprintOf(region, captured)];
  if (known)
    return known;
  SmallVector<Value> parameters(region.getArguments());
  llvm::append_range(parameters, captured);
  Words outside = ids(captured), parameterTypes;
  for (Value parameter : parameters)
    parameterTypes.push_back(type(parameter.getType()));
  Value result = region.front().getTerminator()->getOperand(0);
  known = module.function(type(result.getType()), parameterTypes,
                          [&](ArrayRef<Id> given) {
                            define(parameters, given);
                            emitBlock(region.front());
                            return id(result);
                          });
  define(captured, outside);
  return known;
}

void KernelEmitter::useMatrices2(Operation *op, uint32_t capability) {
  if (!use(Feature::CooperativeMatrix2))
    refuse(op, "it needs VK_NV_cooperative_matrix2");
  module.require(spv::Capability{capability});
}

void KernelEmitter::emitMap(MapMatrixOp op) {
  useMatrices2(op, khr::matrixPerElementOperations);
  SmallVector<Value> captured = capturedBy(op.getBody());
  Words operands = ids(op.getMatrices());
  operands.insert(operands.begin() + 1, emitFunction(op.getBody(), captured));
  operands.append(ids(captured));
  define(op, spv::Op{khr::opMatrixPerElement}, operands);
}

void KernelEmitter::emitReduction(ReduceMatrixOp op) {
  useMatrices2(op, khr::matrixReductions);
  define(op, spv::Op{khr::opMatrixReduce},
         {id(op.getSource()),
          op.getDownColumns() ? khr::reduceColumns : khr::reduceRows,
          emitFunction(op.getBody(), {})});
}

void KernelEmitter::emitConversion(ConvertMatrixOp op) {
  MatrixType from = op.getSource().getType(), to = op.getType();
  if (from == to)
    return define(op.getResult(), id(op.getSource()));
  if (from.getUse() != to.getUse())
    useMatrices2(op, khr::matrixConversions);
  if (to.getElementType().isF16())
    use(Feature::RoundFloat16);
  define(op,
         from.getElementType() == to.getElementType()
             ? spv::Op{khr::opMatrixConvertUse}
             : OpFConvert,
         id(op.getSource()));
}

void KernelEmitter::emitMulAdd(MultiplyAddOp op) {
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

void KernelEmitter::emitArithmetic(MatrixArithmeticOp op) {
  using enum gpu::MMAElementwiseOp;
  static const std::map<gpu::MMAElementwiseOp, spv::Op> opcodes = {
      {ADDF, OpFAdd}, {MULF, OpFMul},       {SUBF, OpFSub},      {DIVF, OpFDiv},
      {ADDI, OpIAdd}, {MULI, OpIMul},       {SUBI, OpISub},      {DIVS, OpSDiv},
      {DIVU, OpUDiv}, {NEGATEF, OpFNegate}, {NEGATES, OpSNegate}};
  auto found =
      opcodes.find(cast<gpu::MMAElementwiseOpAttr>(op.getKind()).getValue());
  if (found == opcodes.end())
    return refuse(op, "matrices have no such instruction");
  define(op, found->second, ids(op.getMatrices()));
  if (llvm::is_contained({ADDF, SUBF, MULF, DIVF}, found->first))
    module.decorate(id(op.getResult()), spv::Decoration::NoContraction);
}

/// Only memory can be indexed by a value. Returns the variable that now holds
/// the matrix, and a pointer to the element.
std::pair<Id, Id> KernelEmitter::spillMatrix(Value matrix, Value position) {
  constexpr auto storage = spv::StorageClass::Function;
  auto matrixType = cast<MatrixType>(matrix.getType());
  Id &variable = matrixVariables[matrixType];
  if (!variable)
    variable = module.variable(storage, type(matrixType));
  module.statement(OpStore, {variable, id(matrix)});
  Id element = module.pointerType(storage, type(matrixType.getElementType()));
  return {variable,
          module.compute(OpAccessChain, element, {variable, id(position)})};
}

bool KernelEmitter::tryMatrix(Operation *op) {
  bool known = true;
  TypeSwitch<Operation *>(op)
      .Case([&](MultiplyAddOp op) { emitMulAdd(op); })
      .Case([&](MatrixArithmeticOp op) { emitArithmetic(op); })
      .Case([&](ConvertMatrixOp op) { emitConversion(op); })
      .Case([&](MapMatrixOp op) { emitMap(op); })
      .Case([&](ReduceMatrixOp op) { emitReduction(op); })
      .Case([&](SplatMatrixOp op) {
        define(op, OpCompositeConstruct, id(op.getValue()));
      })
      .Case([&](ExtractElementOp op) {
        define(op, OpLoad,
               spillMatrix(op.getMatrix(), op.getPosition()).second);
      })
      .Case([&](InsertElementOp op) {
        auto [matrix, element] = spillMatrix(op.getMatrix(), op.getPosition());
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
