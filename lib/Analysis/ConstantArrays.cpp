#include "Analysis/ConstantArrays.h"

#include "Analysis/Evaluate.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace lanewise {

int64_t elementBytes(ShapedType type) {
  return llvm::divideCeilSigned(bitWidth(type.getElementType()), 8);
}

Elements::Elements(ElementsAttr values)
    : dense(dyn_cast<DenseElementsAttr>(values)),
      width(bitWidth(values.getElementType())) {
  if (dense && width > 1)
    bytes = dense.getRawData();
  else if (auto resource = dyn_cast<DenseResourceElementsAttr>(values))
    bytes = resource.getData();
  if (std::ssize(bytes) !=
      values.getNumElements() * elementBytes(values.getShapedType()))
    bytes = {};
}

APInt Elements::operator[](int64_t position) const {
  if (bytes.empty())
    return isa<FloatType>(dense.getElementType())
               ? dense.getValues<APFloat>()[position].bitcastToAPInt()
               : dense.getValues<APInt>()[position];
  uint64_t bits = 0;
  size_t size = llvm::divideCeil(width, 8);
  std::memcpy(&bits, &bytes[position * size], size);
  return APInt(64, bits).trunc(width);
}

NewConstant::NewConstant(ShapedType type)
    : type(type),
      blob(HeapAsmResourceBlob::allocate(
          type.getNumElements() * elementBytes(type), alignof(int64_t))) {
  llvm::fill(blob.getMutableData(), 0);
}

void NewConstant::set(int64_t position, const APInt &bits) {
  std::memcpy(data() + position * elementBytes(type), bits.getRawData(),
              elementBytes(type));
}

TypedAttr NewConstant::finish(int64_t &resources) {
  if (isa<TensorType>(type) && type.getNumElements() > mostDenseElements)
    return DenseResourceElementsAttr::get(
        type, "folded" + std::to_string(resources++), std::move(blob));
  if (bitWidth(type.getElementType()) > 1)
    return DenseElementsAttr::getFromRawBuffer(type, blob.getData());
  return DenseElementsAttr::get(
      type, ArrayRef<bool>(SmallVector<bool>(blob.getData())));
}

/// Calls `visit` with each position, in the order that the strides give.
template <typename Visit>
static void walk(ArrayRef<int64_t> shape, ArrayRef<int64_t> strides,
                 int64_t position, Visit &visit) {
  if (shape.empty())
    return visit(position);
  for (int64_t i = 0; i < shape.front(); ++i)
    walk(shape.drop_front(), strides.drop_front(),
         position + i * strides.front(), visit);
}

TypedAttr rearranged(ElementsAttr values, ShapedType type,
                     ArrayRef<int64_t> strides, int64_t &resources) {
  Elements from(values);
  NewConstant result(type);
  int64_t bytes = elementBytes(type), next = 0;
  auto copy = [&, to = result.data()](int64_t position) {
    if (from.bytes.empty())
      result.set(next++, from[position]);
    else
      std::copy_n(&from.bytes[position * bytes], bytes, to + next++ * bytes);
  };
  walk(type.getShape(), strides, 0, copy);
  return result.finish(resources);
}

TypedAttr withLongerRows(ElementsAttr values, ShapedType type,
                         const APInt &fill, int64_t &resources) {
  Elements from(values);
  NewConstant result(type);
  int64_t length = values.getShapedType().getShape().back(),
          padded = type.getShape().back();
  for (int64_t at = 0, next = 0; at < type.getNumElements(); ++at)
    result.set(at, at % padded < length ? from[next++] : fill);
  return result.finish(resources);
}

} // namespace lanewise
