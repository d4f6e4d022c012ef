#include "Emit/ConstantData.h"

#include "Analysis/View.h"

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

constexpr int64_t dataAlignment = 16;

static bool fitsBuffer(MemRefType type, const Target &target) {
  return type.getNumElements() <=
         target.maxBufferBytes / storageBytes(type.getElementType());
}

void reserveConstants(ModuleOp module, const Target &target,
                      std::vector<uint8_t> &data) {
  int64_t total = 0;
  for (auto global : module.getOps<memref::GlobalOp>())
    if (MemRefType type = global.getType();
        !global.isUninitialized() && fitsBuffer(type, target))
      total += type.getNumElements() * storageBytes(type.getElementType()) +
               dataAlignment;
  data.reserve(total);
}

FailureOr<Buffer> appendConstant(memref::GlobalOp global, const Target &target,
                                 std::vector<uint8_t> &data) {
  MemRefType type = global.getType();
  int64_t bytes = storageBytes(type.getElementType());
  if (!fitsBuffer(type, target))
    return global.emitError()
           << "this constant of type " << type << " is larger than the "
           << target.maxBufferBytes << " bytes that target '" << target.name
           << "' can bind; split it";

  data.resize(llvm::alignTo(data.size(), dataAlignment));
  Buffer buffer = {Buffer::Kind::Constant, std::ssize(data),
                   type.getNumElements() * bytes};
  Attribute value = global.getInitialValueAttr();
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value)) {
    appendDense(dense, bytes, data);
    return buffer;
  }
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  if (!resource || failed(appendResource(resource, bytes, data)))
    return global.emitError()
           << "the file does not hold this constant's " << buffer.dataBytes
           << " bytes; give it a dense value, or print the program without "
              "eliding its resources";
  return buffer;
}

} // namespace lanewise
