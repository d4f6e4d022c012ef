// `--f64-as-f32`. Callers still pass and receive f64, which the function sees
// as 64-bit integers and converts by their bits, so no device needs the type.

#include "Import/Types/F64AsF32.h"

#include "Analysis/ConstantArrays.h"
#include "Analysis/View.h"
#include "Import/Tensors.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/AttrTypeSubElements.h"

using namespace mlir;
using arith::CmpIPredicate;

namespace lanewise {
namespace {

/// f64 has so many more bits of significand, and so much more exponent bias.
constexpr int64_t moreDigits = 52 - 23, moreBias = 1023 - 127;
constexpr int64_t singleInfinity = int64_t{0xFF} << 23, singleNan = 0x7FC00000;
constexpr int64_t doubleInfinity = int64_t{0x7FF} << 52;

Type withElement(Type type, Type element) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

bool holdsF64(Type type) { return getElementTypeOrSelf(type).isF64(); }

/// Arithmetic on the 64-bit integers of a scalar or vector.
struct Words {
  ImplicitLocOpBuilder builder;
  Type like;

  Type typeOf(Type element) const { return withElement(like, element); }
  Type wide() { return typeOf(builder.getI64Type()); }

  Value number(int64_t value) {
    TypedAttr scalar = builder.getI64IntegerAttr(value);
    auto vector = dyn_cast<VectorType>(wide());
    return arith::ConstantOp::create(
        builder,
        vector ? DenseElementsAttr::get(vector, Attribute(scalar)) : scalar);
  }

  template <typename Op>
  Value apply(Value a, int64_t b) {
    return Op::create(builder, a, number(b));
  }

  Value below(Value a, int64_t limit, Value then, Value otherwise) {
    return arith::SelectOp::create(
        builder,
        arith::CmpIOp::create(builder, CmpIPredicate::slt, a, number(limit)),
        then, otherwise);
  }
};

/// To the nearest even. What f32 holds only as a denormal becomes zero.
Value toSingle(OpBuilder &builder, Location loc, Value bits) {
  Words words{{loc, builder}, bits.getType()};
  Value size = words.apply<arith::AndIOp>(bits, INT64_MAX);
  Value odd = words.apply<arith::AndIOp>(
      words.apply<arith::ShRUIOp>(size, moreDigits), 1);
  Value rounded = arith::AddIOp::create(
      words.builder,
      words.apply<arith::AddIOp>(size, (1 << (moreDigits - 1)) - 1), odd);
  Value single = words.apply<arith::SubIOp>(
      words.apply<arith::ShRUIOp>(rounded, moreDigits), moreBias << 23);
  single = words.below(single, 1 << 23, words.number(0),
                       words.apply<arith::MinSIOp>(single, singleInfinity));
  single =
      words.below(size, doubleInfinity + 1, single, words.number(singleNan));
  Value sign =
      words.apply<arith::ShLIOp>(words.apply<arith::ShRUIOp>(bits, 63), 31);
  Value all = arith::TruncIOp::create(
      words.builder, words.typeOf(builder.getI32Type()),
      arith::OrIOp::create(words.builder, single, sign));
  return arith::BitcastOp::create(words.builder,
                                  words.typeOf(builder.getF32Type()), all);
}

Value toDouble(OpBuilder &builder, Location loc, Value single) {
  Words words{{loc, builder}, single.getType()};
  Value bits = arith::ExtUIOp::create(
      words.builder, words.wide(),
      arith::BitcastOp::create(words.builder,
                               words.typeOf(builder.getI32Type()), single));
  Value size = words.apply<arith::AndIOp>(bits, INT32_MAX);
  Value shifted = words.apply<arith::ShLIOp>(size, moreDigits);
  Value wide = words.below(size, singleInfinity,
                           words.apply<arith::AddIOp>(shifted, moreBias << 52),
                           words.apply<arith::OrIOp>(shifted, doubleInfinity));
  Value sign =
      words.apply<arith::ShLIOp>(words.apply<arith::ShRUIOp>(bits, 31), 63);
  return arith::OrIOp::create(
      words.builder, words.below(size, 1 << 23, words.number(0), wide), sign);
}

using Conversion = function_ref<Value(ValueRange)>;

/// Applies `convert` to scalars and vectors, or to each element of tensors.
Value convertAll(OpBuilder &builder, ValueRange values, Type element,
                 Conversion convert) {
  auto type = dyn_cast<RankedTensorType>(values.front().getType());
  if (!type)
    return convert(values);
  FactCache facts;
  IndexBuilder index(builder, values.front().getLoc(), facts);
  Value room =
      empty(index, type.clone(element), sizesOf(index, values.front()));
  return generic(index, values, room, type.getRank(),
                 [&](ValueRange each) -> SmallVector<Value> {
                   return {convert(each.drop_back())};
                 })
      .front();
}

Value asTensor(OpBuilder &builder, Value memref) {
  return bufferization::ToTensorOp::create(
      builder, memref.getLoc(),
      memref::getTensorTypeFromMemRefType(memref.getType()), memref);
}

/// From `i64` to `f32`, or back.
Value convertValue(OpBuilder &builder, Value value, Type element) {
  Location loc = value.getLoc();
  auto convert = [&](ValueRange each) {
    return element.isF32() ? toSingle(builder, loc, each[0])
                           : toDouble(builder, loc, each[0]);
  };
  auto type = dyn_cast<MemRefType>(value.getType());
  if (!type)
    return convertAll(builder, value, element, convert);
  return bufferization::ToBufferOp::create(
      builder, loc, type.clone(element),
      convertAll(builder, asTensor(builder, value), element, convert));
}

/// An element that the program has not changed keeps all its digits.
void writeBack(OpBuilder &builder, Value single, Value bits) {
  Location loc = bits.getLoc();
  Value now = asTensor(builder, single), before = asTensor(builder, bits);
  Value merged = convertAll(
      builder, {now, before}, builder.getI64Type(),
      [&](ValueRange each) -> Value {
        Value next = toDouble(builder, loc, each[0]);
        Value same = arith::CmpIOp::create(
            builder, loc, CmpIPredicate::eq, next,
            toDouble(builder, loc, toSingle(builder, loc, each[1])));
        return arith::SelectOp::create(builder, loc, same, each[1], next);
      });
  bufferization::MaterializeInDestinationOp::create(
      builder, loc, Type(), merged, bits, /*restrict=*/false,
      /*writable=*/true);
}

void retype(ModuleOp module) {
  Type single = Float32Type::get(module.getContext());
  auto narrowed = [](APFloat value) {
    bool inexact = false;
    value.convert(APFloat::IEEEsingle(), APFloat::rmNearestTiesToEven,
                  &inexact);
    return value;
  };
  int64_t resources = 0;
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](Float64Type) { return single; });
  replacer.addReplacement([&](FloatAttr number) -> Attribute {
    return number.getType().isF64()
               ? FloatAttr::get(single, narrowed(number.getValue()))
               : number;
  });
  replacer.addReplacement([&](ElementsAttr values) -> std::optional<Attribute> {
    if (!values.getElementType().isF64() || !Elements(values).areKnown())
      return std::nullopt;
    NewConstant result(values.getShapedType().clone(single));
    Elements given(values);
    for (int64_t i = 0; i < values.getNumElements(); ++i)
      result.set(
          i,
          narrowed(APFloat(APFloat::IEEEdouble(), given[i])).bitcastToAPInt());
    return result.finish(resources);
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  module.walk([](Operation *op) {
    if (isa<arith::ExtFOp, arith::TruncFOp>(op) &&
        op->getOperand(0).getType() == op->getResultTypes()[0]) {
      op->replaceAllUsesWith(op->getOperands());
      op->erase();
    }
  });
}

} // namespace

LogicalResult computeF64AsF32(ModuleOp module, func::FuncOp entry) {
  WalkResult bitsShow = module.walk([](Operation *op) -> WalkResult {
    auto global = dyn_cast<memref::GlobalOp>(op);
    bool isWeight = global && global.isExternal() && holdsF64(global.getType());
    if (!isWeight && (!isa<arith::BitcastOp, complex::BitcastOp,
                           vector::BitCastOp, memref::ViewOp>(op) ||
                      (!holdsF64(op->getOperand(0).getType()) &&
                       !holdsF64(op->getResultTypes()[0]))))
      return success();
    return LogicalResult(
        emitError(op->getLoc())
        << "this needs the 64 bits of an f64, which --f64-as-f32 "
           "does not keep; write it with f32");
  });
  if (bitsShow.wasInterrupted())
    return failure();

  FunctionType declared = entry.getFunctionType();
  retype(module);
  Operation *end = entry.front().getTerminator();
  OpBuilder builder(end);
  Type word = builder.getI64Type();
  for (auto [result, type] :
       llvm::zip_equal(end->getOpOperands(), declared.getResults()))
    if (holdsF64(type))
      result.set(convertValue(builder, result.get(), word));
  for (auto [argument, type] :
       llvm::zip_equal(entry.getArguments(), declared.getInputs())) {
    if (!holdsF64(type))
      continue;
    auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    argument.setType(withElement(argument.getType(), word));
    builder.setInsertionPointToStart(&entry.front());
    Value single = convertValue(builder, argument, builder.getF32Type());
    for (OpOperand *use : uses)
      use->set(single);
    builder.setInsertionPoint(end);
    if (isa<MemRefType>(type))
      writeBack(builder, single, argument);
  }
  entry.setFunctionType(builder.getFunctionType(
      entry.front().getArgumentTypes(), end->getOperandTypes()));
  return success();
}

} // namespace lanewise
