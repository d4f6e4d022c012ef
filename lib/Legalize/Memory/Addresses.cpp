#include "Legalize/Memory/Addresses.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace lanewise {

Value AddressEmitter::constant(int64_t value) {
  int64_t low = llvm::SignExtend64<32>(value);
  Value &result = constants[low];
  if (!result) {
    OpBuilder::InsertionGuard restore(builder);
    builder.setInsertionPointToStart(&body);
    result = arith::ConstantIntOp::create(builder, low, 32);
  }
  return result;
}

template <typename Op>
Value AddressEmitter::hoisted(Value a, Value b) {
  Value &result = computed[{TypeID::get<Op>(), a, b}];
  if (result)
    return result;
  Block *home =
      (b && nestingDepth(b) > nestingDepth(a) ? b : a).getParentBlock();
  OpBuilder::InsertionGuard restore(builder);
  while (builder.getInsertionBlock() != home)
    builder.setInsertionPoint(builder.getInsertionBlock()->getParentOp());
  Value operands[] = {a, b};
  result = Op::create(builder, TypeRange(builder.getI32Type()),
                      ValueRange(operands).take_front(b ? 2 : 1),
                      ArrayRef<NamedAttribute>());
  return result;
}

Value AddressEmitter::scale(const Index::Term &term, int64_t unit) {
  Value value = hoisted<arith::IndexCastOp>(term.value);
  // What the factor lacks of the unit divides the value.
  int64_t shared = std::min(alignmentOf(term.factor), unit);
  if (shared < unit) {
    Value bits = constant(llvm::Log2_64(unit / shared));
    value = facts.of(term.value).min >= 0
                ? hoisted<arith::ShRUIOp>(value, bits)
                : hoisted<arith::ShRSIOp>(value, bits);
  }
  if (term.factor == shared)
    return value;
  return hoisted<arith::MulIOp>(value, constant(term.factor / shared));
}

Value AddressEmitter::inUnits(const Base &base, int64_t offset, int64_t unit) {
  if (base.terms.empty())
    return constant(offset / unit);
  Value &sum = bases[{&base, unit}];
  if (!sum) {
    sum = scale(base.terms.front(), unit);
    for (const Index::Term &term : llvm::drop_begin(base.terms))
      sum = hoisted<arith::AddIOp>(sum, scale(term, unit));
  }
  if (offset == 0)
    return sum;
  return arith::AddIOp::create(builder, sum, constant(offset / unit));
}

std::pair<Value, Value> AddressEmitter::split(const Base &base, int64_t offset,
                                              int64_t unit, int64_t part) {
  if (base.alignment >= unit)
    return {inUnits(base, offset & -unit, unit),
            constant((offset & (unit - 1)) / part)};
  // Whole words of the offset are added last here too.
  Value parts = inUnits(base, offset & (unit - 1), part);
  Value word = arith::ShRSIOp::create(builder, parts,
                                      constant(llvm::Log2_64(unit / part)));
  if (int64_t words = llvm::divideFloorSigned(offset, unit))
    word = arith::AddIOp::create(builder, word, constant(words));
  return {word,
          arith::AndIOp::create(builder, parts, constant(unit / part - 1))};
}

} // namespace lanewise
