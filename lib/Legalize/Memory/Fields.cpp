#include "Legalize/Memory/Fields.h"

#include "Analysis/View.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {

static int64_t lengthOf(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

/// `type` with integers of `width` bits for its elements.
static Type withWidth(Type type, unsigned width) {
  Type element = IntegerType::get(type.getContext(), width);
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

Type wordsType(MLIRContext *context, int64_t bytes) {
  Type word = IntegerType::get(context, 32);
  return bytes == 4 ? word : VectorType::get(bytes / 4, word);
}

Value FieldBuilder::constant(Type type, ArrayRef<int64_t> values) {
  SmallVector<Attribute, 4> elements;
  unsigned width = getElementTypeOrSelf(type).getIntOrFloatBitWidth();
  for (int64_t value : values)
    elements.push_back(builder.getIntegerAttr(getElementTypeOrSelf(type),
                                              APInt(64, value).trunc(width)));
  auto vector = dyn_cast<VectorType>(type);
  Attribute value =
      vector ? DenseElementsAttr::get(vector, elements) : elements.front();
  return arith::ConstantOp::create(builder, cast<TypedAttr>(value));
}

Value FieldBuilder::resize(Value value, unsigned width) {
  unsigned present = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  Type type = withWidth(value.getType(), width);
  if (present < width)
    return arith::ExtUIOp::create(builder, type, value);
  return present > width ? arith::TruncIOp::create(builder, type, value)
                         : value;
}

Value FieldBuilder::toStored(Value value) {
  Type element = getElementTypeOrSelf(value);
  unsigned width = 8 * storageBytes(element);
  Type stored = withWidth(value.getType(), width);
  if (element.isIndex())
    return arith::IndexCastOp::create(builder, stored, value);
  if (isa<FloatType>(element))
    return arith::BitcastOp::create(builder, stored, value);
  if (element.isInteger(1) || element.isInteger(width))
    return resize(value, width);
  return arith::ExtSIOp::create(builder, stored, value);
}

Value FieldBuilder::fromStored(Value bits, Type type) {
  Type element = getElementTypeOrSelf(type);
  if (element.isIndex())
    return arith::IndexCastOp::create(builder, type, bits);
  bits = resize(bits, element.getIntOrFloatBitWidth());
  return element.isInteger() ? bits
                             : arith::BitcastOp::create(builder, type, bits);
}

Value FieldBuilder::gather(ArrayRef<Field> fields) {
  Value first = fields.front().words;
  auto components = llvm::map_to_vector(
      fields, [](const Field &field) { return field.component; });
  bool oneSource = llvm::all_of(
      fields, [&](const Field &field) { return field.words == first; });
  if (oneSource &&
      llvm::equal(components, llvm::seq(lengthOf(first.getType()))))
    return first;
  if (oneSource && fields.size() > 1 && isa<VectorType>(first.getType()))
    return vector::ShuffleOp::create(builder, first, first, components);

  SmallVector<Value, 4> words;
  for (const Field &field : fields)
    words.push_back(
        isa<VectorType>(field.words.getType())
            ? vector::ExtractOp::create(builder, field.words, field.component)
            : field.words);
  if (words.size() == 1)
    return words.front();
  return vector::FromElementsOp::create(
      builder, wordsType(builder.getContext(), 4 * std::ssize(words)), words);
}

bool FieldBuilder::isPackedHalves(Type type) const {
  return hasFloat16 && lengthOf(type) == 4 &&
         getElementTypeOrSelf(type).isF16();
}

Value FieldBuilder::decodeWide(ArrayRef<Field> fields) {
  Fields halves[2];
  for (auto [i, field] : llvm::enumerate(fields))
    halves[i % 2].push_back(field);
  Value low = resize(gather(halves[0]), 64);
  Value high = resize(gather(halves[1]), 64);
  high = arith::ShLIOp::create(builder, high, constant(high.getType(), 32));
  return arith::OrIOp::create(builder, low, high);
}

Value FieldBuilder::decodeNarrow(ArrayRef<Field> fields) {
  Value words = gather(fields);
  auto shifts = llvm::map_to_vector(
      fields, [](const Field &field) { return field.shift; });
  if (*llvm::max_element(shifts) == 0)
    return words;
  return arith::ShRUIOp::create(builder, words,
                                constant(words.getType(), shifts));
}

Value FieldBuilder::decode(Type type, ArrayRef<Field> fields) {
  auto isPair = [&](size_t i) {
    return fields[i].sharesWordWith(fields[i + 1]) && fields[i].shift == 0 &&
           fields[i + 1].shift == 16;
  };
  if (isPackedHalves(type) && isPair(0) && isPair(2))
    return vector::BitCastOp::create(builder, type,
                                     gather({fields[0], fields[2]}));
  bool wide = storageBytes(getElementTypeOrSelf(type)) == 8;
  return fromStored(wide ? decodeWide(fields) : decodeNarrow(fields), type);
}

void FieldBuilder::remember(Value value, Fields fields) {
  known[value] = std::move(fields);
}

Fields FieldBuilder::encode(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  if (isPackedHalves(value.getType())) {
    Value words = vector::BitCastOp::create(
        builder, wordsType(builder.getContext(), 8), value);
    return {{words, 0, 0}, {words, 0, 16}, {words, 1, 0}, {words, 1, 16}};
  }
  Value stored = toStored(value);
  Value low = resize(stored, 32), high;
  if (getElementTypeOrSelf(stored).isInteger(64))
    high = resize(
        arith::ShRUIOp::create(builder, stored, constant(stored.getType(), 32)),
        32);
  Fields fields;
  for (int64_t i = 0; i < lengthOf(value.getType()); ++i)
    for (Value words : {low, high})
      if (words)
        fields.push_back({.words = words, .component = i, .alone = true});
  return fields;
}

Field FieldBuilder::assemble(ArrayRef<PlacedField> placements) {
  const Field &first = placements.front().field;
  int64_t bitsInPlace = 0;
  for (const auto &[field, shift, bits] : placements)
    if (field.sharesWordWith(first) && field.shift == shift)
      bitsInPlace += bits;
  if (bitsInPlace == 32)
    return {first.words, first.component};

  Type type = builder.getI32Type();
  Value word;
  for (const auto &[field, shift, bits] : placements) {
    Value part = decodeNarrow(field);
    if (!field.alone)
      part = arith::AndIOp::create(builder, part,
                                   constant(type, (int64_t{1} << bits) - 1));
    if (shift != 0)
      part = arith::ShLIOp::create(builder, part, constant(type, shift));
    word = word ? arith::OrIOp::create(builder, word, part) : part;
  }
  return {word};
}

} // namespace lanewise
