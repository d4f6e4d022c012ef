// A `vector.bitcast` between widths, as shifts and a rearrangement.

#include "Vectors/Decompose.h"
#include "Vectors/Rearrangement.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;

namespace lanewise {
namespace {

unsigned bitsOf(Type element) {
  return element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
}

/// Between element types of one width, of which one is an integer.
Value reinterpret(OpBuilder &builder, Value value, Type element) {
  Type from = getElementTypeOrSelf(value), to = withElement(value, element);
  if (from == element)
    return value;
  if (from.isIndex() || element.isIndex())
    return arith::IndexCastOp::create(builder, value.getLoc(), to, value);
  return arith::BitcastOp::create(builder, value.getLoc(), to, value);
}

/// `0, bits, 2 * bits, ...` along the last dimension.
Value shiftsFor(OpBuilder &builder, Location loc, VectorType type,
                unsigned bits) {
  SmallVector<APInt> amounts;
  for (int64_t part = 0; part < type.getShape().back(); ++part)
    amounts.emplace_back(type.getElementTypeBitWidth(), part * bits);
  Value row = arith::ConstantOp::create(
      builder, loc,
      DenseElementsAttr::get(
          VectorType::get(type.getShape().back(), type.getElementType()),
          amounts));
  return vector::BroadcastOp::create(builder, loc, type, row);
}

/// Cuts the elements of a 1-D vector into pieces of `bits`, lowest first.
Value splitBits(OpBuilder &builder, Value value, unsigned bits) {
  Location loc = value.getLoc();
  int64_t count = numElements(value);
  int64_t parts = bitsOf(getElementTypeOrSelf(value)) / bits;
  if (parts == 1)
    return value;
  Value copies = spread(builder, value, {0}, {count, parts});
  Value shifted = arith::ShRUIOp::create(
      builder, loc, copies,
      shiftsFor(builder, loc, cast<VectorType>(copies.getType()), bits));
  Value pieces = arith::TruncIOp::create(
      builder, loc, withElement(shifted, builder.getIntegerType(bits)),
      shifted);
  return reshape(builder, pieces, count * parts);
}

Value joinBits(OpBuilder &builder, Value value, unsigned bits) {
  Location loc = value.getLoc();
  unsigned narrow = bitsOf(getElementTypeOrSelf(value));
  int64_t parts = bits / narrow, count = numElements(value) / parts;
  if (parts == 1)
    return value;
  auto type = VectorType::get({count, parts}, builder.getIntegerType(bits));
  Value pieces = arith::ExtUIOp::create(
      builder, loc, type, reshape(builder, value, type.getShape()));
  Value placed = arith::ShLIOp::create(builder, loc, pieces,
                                       shiftsFor(builder, loc, type, narrow));
  Value zeros = arith::ConstantOp::create(
      builder, loc,
      builder.getZeroAttr(VectorType::get(count, type.getElementType())));
  return vector::MultiDimReductionOp::create(builder, loc,
                                             vector::CombiningKind::OR, placed,
                                             zeros, ArrayRef<int64_t>{1});
}

} // namespace

Value expandBitcast(OpBuilder &builder, Value value, VectorType type) {
  unsigned from = bitsOf(getElementTypeOrSelf(value));
  unsigned to = bitsOf(type.getElementType());
  Value bits = reinterpret(builder, value, builder.getIntegerType(from));
  if (from != to) {
    bits = reshape(builder, bits, numElements(bits));
    bits = joinBits(builder, splitBits(builder, bits, std::gcd(from, to)), to);
    bits = reshape(builder, bits, type.getShape());
  }
  return reinterpret(builder, bits, type.getElementType());
}

} // namespace lanewise
