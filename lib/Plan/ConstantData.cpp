#include "Plan/ConstantData.h"

#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Program/Rebind.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace lanewise {

static void appendElement(const APInt &bits, int64_t bytes,
                          std::vector<uint8_t> &data) {
  uint64_t value =
      bits.getBitWidth() == 1 ? bits.getZExtValue() : bits.getSExtValue();
  for (int64_t i = 0; i < bytes; ++i)
    data.push_back(static_cast<uint8_t>(value >> 8 * i));
}

static void appendDense(DenseElementsAttr dense, int64_t bytes,
                        std::vector<uint8_t> &data) {
  Type element = dense.getElementType();
  if (!dense.isSplat() &&
      (element.isIndex() || element.getIntOrFloatBitWidth() == 8 * bytes))
    llvm::append_range(data, dense.getRawData());
  else if (isa<FloatType>(element))
    for (const APFloat &value : dense.getValues<APFloat>())
      appendElement(value.bitcastToAPInt(), bytes, data);
  else
    for (const APInt &value : dense.getValues<APInt>())
      appendElement(value, bytes, data);
}

/// A resource gives each element a whole number of bytes.
static LogicalResult appendResource(DenseResourceElementsAttr resource,
                                    int64_t bytes, std::vector<uint8_t> &data) {
  Type element = resource.getElementType();
  unsigned width = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  int64_t given = llvm::divideCeil(width, 8);
  ArrayRef<char> raw = resource.getData();
  if (std::ssize(raw) != resource.getNumElements() * given)
    return failure();
  if (width == 8 * bytes) {
    llvm::append_range(data, raw);
    return success();
  }
  for (; !raw.empty(); raw = raw.drop_front(given)) {
    uint64_t value = 0;
    std::memcpy(&value, raw.data(), given);
    appendElement(APInt(64, value).trunc(width), bytes, data);
  }
  return success();
}

static void appendSparse(SparseElementsAttr sparse, int64_t bytes,
                         std::vector<uint8_t> &data) {
  std::vector<uint8_t> values;
  appendDense(sparse.getValues(), bytes, values);
  data.resize(sparse.getNumElements() * bytes);
  auto indices = sparse.getIndices().getValues<int64_t>().begin();
  for (int64_t at = 0; at < std::ssize(values); at += bytes) {
    int64_t position = 0;
    for (int64_t size : sparse.getType().getShape())
      position = position * size + *indices++;
    std::copy_n(&values[at], bytes, &data[position * bytes]);
  }
}

static bool isAllZeros(Attribute value) {
  auto dense = dyn_cast<DenseElementsAttr>(value);
  return dense && dense.isSplat() &&
         llvm::all_of(dense.getRawData(), [](char byte) { return byte == 0; });
}

static LogicalResult takeValue(memref::GlobalOp op, Global &global) {
  Attribute value = op.getInitialValueAttr();
  // A cache of keys and values would otherwise take room in the data file.
  if (global.isMutable && isAllZeros(value)) {
    global.start = Global::Start::Zeros;
    return success();
  }
  int64_t bytes = storageBytes(op.getType().getElementType());
  std::vector<uint8_t> data;
  data.reserve(global.bytes);
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value))
    appendDense(dense, bytes, data);
  else if (auto sparse = dyn_cast<SparseElementsAttr>(value))
    appendSparse(sparse, bytes, data);
  else if (!resource || failed(appendResource(resource, bytes, data)))
    return emitError(op.getLoc())
           << "the file does not hold this constant's " << global.bytes
           << " bytes; give it a dense value";
  global.data = SharedBytes(std::move(data));
  return success();
}

FailureOr<Global> describeGlobal(memref::GlobalOp op, const Options &options) {
  const Target &target = options.machine();
  MemRefType type = op.getType();
  int64_t elementBytes = storageBytes(type.getElementType());
  if (type.getNumElements() > largestArray(target) / elementBytes)
    return emitError(op.getLoc())
           << "this constant of type " << type << " is larger than the "
           << largestArray(target) << " bytes that target '" << target.name
           << "' can bind; split it";

  Global global = {.bytes = type.getNumElements() * elementBytes,
                   .isMutable = !op.getConstant()};
  bool hasValue = !op.isExternal() && !op.isUninitialized();
  if (global.isMutable || !hasValue) {
    auto weight = op->getAttrOfType<StringAttr>(weightAttr);
    global.weight = weight ? weight.getValue() : op.getName();
    global.name = global.isMutable ? op.getName().str() : global.weight;
    if (auto declared = op->getAttrOfType<TypeAttr>(declaredTypeAttr))
      type = cast<MemRefType>(declared.getValue());
    llvm::raw_string_ostream(global.element) << type.getElementType();
    global.shape = type.getShape();
  }
  if (hasValue)
    return failed(takeValue(op, global)) ? FailureOr<Global>() : global;

  global.start =
      op.isExternal() ? Global::Start::Weight : Global::Start::WeightOrZeros;
  if (options.externalWeights)
    return global;
  if (std::string problem = tryFillWeight(global, options.weights);
      !problem.empty())
    return emitError(op.getLoc()) << problem;
  return global;
}

} // namespace lanewise
