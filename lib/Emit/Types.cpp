// Types and constants. Every integer is declared unsigned: instructions carry
// the signs, as MLIR's ops do.

#include "Emit/KernelEmitter.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {

bool KernelEmitter::use(Feature feature) {
  if (target.has(feature))
    module.require(feature);
  return target.has(feature);
}

Id KernelEmitter::type(Type type) {
  if (Id known = types.lookup(type))
    return known;
  Id declared = declareType(type);
  types[type] = declared;
  return declared;
}

Id KernelEmitter::declareType(Type type) {
  if (type.isIndex())
    return uintType();
  if (auto integer = dyn_cast<IntegerType>(type))
    return declareInteger(integer.getWidth());
  if (auto real = dyn_cast<FloatType>(type))
    return declareFloat(real);
  if (auto matrix = dyn_cast<MatrixType>(type))
    return declareMatrix(matrix);
  auto vector = dyn_cast<VectorType>(type);
  if (!vector || vector.getRank() != 1 || vector.isScalable() ||
      vector.getDimSize(0) < 2 || vector.getDimSize(0) > 4)
    return 0;
  Id element = this->type(vector.getElementType());
  auto count = static_cast<uint32_t>(vector.getDimSize(0));
  return element ? module.intern(spv::Op::OpTypeVector, {element, count}) : 0;
}

Id KernelEmitter::declareInteger(unsigned width) {
  if (width == 1)
    return module.intern(spv::Op::OpTypeBool, {});
  bool exists = width == 32 || (width == 64 && use(Feature::Int64)) ||
                (width == 8 && use(Feature::Int8));
  return exists ? module.intern(spv::Op::OpTypeInt, {width, 0}) : 0;
}

Id KernelEmitter::declareFloat(FloatType type) {
  if (type.isF32())
    use(Feature::PreserveFloat32);
  else if (type.isF16() && use(Feature::Float16))
    use(Feature::PreserveFloat16);
  else if (type.isF64() && use(Feature::Float64))
    use(Feature::PreserveFloat64);
  else
    return 0;
  return module.intern(spv::Op::OpTypeFloat, type.getWidth());
}

Id KernelEmitter::declareMatrix(MatrixType type) {
  constexpr uint32_t bf16Width = 16;
  Id element = type.getElementType().isBF16() && use(Feature::BFloat16Matrices)
                   ? module.intern(spv::Op::OpTypeFloat,
                                   {bf16Width, khr::bfloat16Encoding})
                   : this->type(type.getElementType());
  if (!element || !use(Feature::CooperativeMatrix))
    return 0;
  return module.intern(spv::Op{khr::opTypeMatrix},
                       {element, subgroupScope(), uint(type.getRows()),
                        uint(type.getColumns()), uint(word(type.getUse()))});
}

Id KernelEmitter::uint(uint32_t value) {
  return module.intern(spv::Op::OpConstant, value, uintType());
}

Id KernelEmitter::scalarConstant(Type scalar, const APInt &bits) {
  if (scalar.isInteger(1))
    return module.intern(bits.isZero() ? spv::Op::OpConstantFalse
                                       : spv::Op::OpConstantTrue,
                         {}, type(scalar));
  Words words = {llvm::Lo_32(bits.getZExtValue())};
  if (!scalar.isIndex() && bits.getBitWidth() == 64)
    words.push_back(llvm::Hi_32(bits.getZExtValue()));
  return module.intern(spv::Op::OpConstant, words, type(scalar));
}

Id KernelEmitter::splatConstant(Type shaped, uint64_t value) {
  Type scalar = getElementTypeOrSelf(shaped);
  Id element =
      scalarConstant(scalar, APInt(scalar.getIntOrFloatBitWidth(), value));
  auto vector = dyn_cast<VectorType>(shaped);
  if (!vector)
    return element;
  return module.intern(spv::Op::OpConstantComposite,
                       Words(vector.getNumElements(), element), type(vector));
}

Id KernelEmitter::constant(TypedAttr value) {
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return scalarConstant(value.getType(), integer.getValue());
  if (auto real = dyn_cast<FloatAttr>(value))
    return scalarConstant(value.getType(), real.getValue().bitcastToAPInt());
  auto dense = dyn_cast<DenseElementsAttr>(value);
  if (!dense)
    return 0;
  Words elements;
  for (Attribute element : dense.getValues<Attribute>())
    elements.push_back(constant(cast<TypedAttr>(element)));
  return module.intern(spv::Op::OpConstantComposite, elements,
                       type(value.getType()));
}

} // namespace lanewise
