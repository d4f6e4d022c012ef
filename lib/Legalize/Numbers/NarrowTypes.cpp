// Computes narrow types in wider ones.
//
// An integer sits in the low bits of an `i32` or `i64`. The bits above it are
// arbitrary, so sums and products cost nothing extra, and only an op that would
// see them extends its operands. An emulated float is its bits in an `i32`, so
// moving it changes nothing; an op widens it to `f32` and rounds the result.

#include "Legalize/Numbers/Hidden.h"
#include "Legalize/Numbers/Retyper.h"
#include "Legalize/Numbers/Rounding.h"
#include "Legalize/Numbers/Steps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::arith;

namespace lanewise::numbers {
namespace {

unsigned widthOf(Value value) {
  return getElementTypeOrSelf(value).getIntOrFloatBitWidth();
}

unsigned holderWidth(unsigned width) { return width <= 32 ? 32 : 64; }

bool isNarrowFloat(Value value) {
  return isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(value));
}

/// How `use` reads an integer; nothing if its high bits do not matter.
std::optional<Sign> signOf(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<AddIOp, SubIOp, MulIOp, AndIOp, OrIOp, XOrIOp, TruncIOp>(op))
    return std::nullopt;
  if (isa<ShLIOp, ShRSIOp>(op) && use.getOperandNumber() == 1)
    return Sign::Unsigned;
  if (isa<ShLIOp>(op))
    return std::nullopt;
  if (auto comparison = dyn_cast<CmpIOp>(op))
    return llvm::is_contained({CmpIPredicate::slt, CmpIPredicate::sle,
                               CmpIPredicate::sgt, CmpIPredicate::sge},
                              comparison.getPredicate())
               ? Sign::Signed
               : Sign::Unsigned;
  bool isSigned = isa<DivSIOp, RemSIOp, FloorDivSIOp, CeilDivSIOp, MinSIOp,
                      MaxSIOp, ShRSIOp, ExtSIOp, SIToFPOp, MulSIExtendedOp,
                      math::AbsIOp, math::IPowIOp, math::FPowIOp>(op);
  return isSigned ? Sign::Signed : Sign::Unsigned;
}

bool isPredicate(Operation *op) {
  return isa<CmpIOp, CmpFOp, math::IsNaNOp, math::IsInfOp, math::IsFiniteOp>(
      op);
}

bool isLogic(Operation *op) {
  auto comparison = dyn_cast<CmpIOp>(op);
  return isa<AndIOp, OrIOp, XOrIOp>(op) ||
         (comparison && (comparison.getPredicate() == CmpIPredicate::eq ||
                         comparison.getPredicate() == CmpIPredicate::ne));
}

bool isNativeOnHalves(Operation *op) {
  return isa<AddFOp, SubFOp, MulFOp, NegFOp, CmpFOp, ExtFOp, math::AbsFOp,
             math::FmaOp, vector::FMAOp>(op);
}

/// Whether the result always fits the operands' type without rounding.
bool isExact(Operation *op) {
  return isa<MaximumFOp, MinimumFOp, MaxNumFOp, MinNumFOp, RemFOp,
             math::ClampFOp, math::FloorOp, math::CeilOp, math::TruncOp,
             math::RoundOp, math::RoundEvenOp>(op);
}

/// A field that was shifted down needs only one shift up.
Num extendSign(Num x, unsigned width) {
  int64_t spare = x.width() - width;
  Num raised = x << spare;
  if (auto lowered = x.value().getDefiningOp<ShRUIOp>()) {
    Num amount = x.builder()(lowered.getRhs());
    if (below(spare, amount).asInteger() == 0)
      raised = x.builder()(lowered.getLhs()) << (spare - amount);
  }
  return shiftSigned(raised, spare);
}

void widenCounter(NumBuilder &builder, scf::ForOp loop) {
  Value counter = loop.getInductionVar();
  unsigned width = widthOf(counter);
  if (width == holderWidth(width))
    return;
  builder.moveTo(loop);
  Sign sign = loop.getUnsignedCmp() ? Sign::Unsigned : Sign::Signed;
  for (OpOperand &bound : loop->getOpOperands().take_front(3))
    bound.set(resize(builder(bound.get()), holderWidth(width), sign).value());
  counter.setType(loop.getStep().getType());
  builder.setInsertionPointToStart(loop.getBody());
  Value narrow = resize(builder(counter), width).value();
  counter.replaceAllUsesExcept(narrow, narrow.getDefiningOp());
}

class NarrowTypes : public Retyper {
public:
  NarrowTypes(Block &kernel, const Target &target)
      : Retyper(kernel), hidden(kernel),
        nativeF16(target.has(Feature::Float16)),
        roundsF16(target.has(Feature::RoundFloat16)) {}

private:
  std::optional<Holder> holderOf(Type element) const override;
  bool alsoRewrites(Operation *op) const override;
  void rewriteArithmetic(Operation *op) override;
  Num joinAtBoundary(const Nums &parts, Type element) override;
  Nums splitAtBoundary(Num value) override;

  bool isNativeHalf(Value value) const {
    return nativeF16 && getElementTypeOrSelf(value).isF16();
  }
  Num held(Value value) { return partsOf(value).front(); }
  Num bitsOfOperand(Value value);
  Num widened(OpOperand &use);
  Type wideType(Value result);
  void defineFromBits(Value result, Num bits);
  void defineFromWide(Value result, Num wide, bool exact = false);

  bool rewriteOnBits(Operation *op);
  bool rewriteCast(Operation *op);
  bool rewriteHalving(Operation *op);
  bool rewriteByWidth(Operation *op, const Nums &operands);

  Num keepRounded(Num half);

  Hidden hidden;
  bool nativeF16, roundsF16;
  /// What each user of an exact op would get by widening its result. A chain of
  /// such ops stays wide: drivers compile a round trip at each step slowly.
  DenseMap<OpOperand *, Value> alreadyWide;
};

std::optional<Retyper::Holder> NarrowTypes::holderOf(Type element) const {
  unsigned width = element.getIntOrFloatBitWidth();
  if (width == 1 || width == holderWidth(width) ||
      (nativeF16 && element.isF16()))
    return std::nullopt;
  return Holder{holderWidth(width), 1};
}

bool NarrowTypes::alsoRewrites(Operation *op) const {
  auto isBool = [](Value value) {
    return getElementTypeOrSelf(value).isInteger(1);
  };
  if (auto truncate = dyn_cast<TruncFOp>(op);
      truncate && truncate.getRoundingmodeAttr())
    return true;
  if (llvm::any_of(op->getOperands(), isBool))
    return !isLogic(op);
  if (isBool(op->getResult(0)) && isa<TruncIOp, FPToSIOp, FPToUIOp>(op))
    return true;
  return !isNativeOnHalves(op) &&
         (isNarrowFloat(op->getOperand(0)) || isNarrowFloat(op->getResult(0)));
}

Num NarrowTypes::joinAtBoundary(const Nums &parts, Type element) {
  return bitcast(resize(parts[0], element.getIntOrFloatBitWidth()), element);
}

Nums NarrowTypes::splitAtBoundary(Num value) {
  return {resize(bitsOf(value), holderWidth(value.width()))};
}

Num NarrowTypes::bitsOfOperand(Value value) {
  return isNativeHalf(value) ? bitsOfHalf(held(value)) : held(value);
}

void NarrowTypes::defineFromBits(Value result, Num bits) {
  define(result, {isNativeHalf(result) ? halfFromBits(bits) : bits});
}

Num NarrowTypes::widened(OpOperand &use) {
  if (Value wide = alreadyWide.lookup(&use))
    return builder(wide);
  Value value = use.get();
  Num x = held(value);
  if (isNativeHalf(value))
    return convert(x, builder.getF32Type());
  if (isNarrowFloat(value))
    return widenBits(x, Format(getElementTypeOrSelf(value)));
  unsigned width = widthOf(value);
  std::optional<Sign> sign = signOf(use);
  if (width == 1)
    return select(
        x, builder.integer(x.shapedInteger(32), sign == Sign::Signed ? -1 : 1),
        0);
  if (width == x.width() || !sign)
    return x;
  return sign == Sign::Signed ? extendSign(x, width)
                              : x & llvm::maxUIntN(width);
}

Type NarrowTypes::wideType(Value result) {
  Num x = builder(result);
  if (x.isFloat())
    return isNarrowFloat(result) ? x.shaped(builder.getF32Type()) : x.type();
  return isPredicate(result.getDefiningOp())
             ? x.type()
             : x.shapedInteger(holderWidth(x.width()));
}

/// Drivers drop a conversion to `f16` whose result is widened again, unless its
/// bits pass through something that they cannot see through.
Num NarrowTypes::keepRounded(Num half) {
  return mixIntoHalves(half, hidden.zero(builder));
}

void NarrowTypes::defineFromWide(Value result, Num wide, bool exact) {
  Type element = getElementTypeOrSelf(result);
  if (isNativeHalf(result) && (exact || wide.allows(FastMathFlags::afn)))
    define(result, {convert(wide, element)});
  else if (isNativeHalf(result) && roundsF16 && wide.width() == 32)
    define(result, {llvm::all_of(result.getUsers(),
                                 llvm::IsaPred<BitcastOp, vector::BitCastOp>)
                        ? convert(wide, element)
                        : keepRounded(convert(wide, element))});
  else if (isNarrowFloat(result))
    defineFromBits(result, roundToBits(wide, Format(element)));
  else if (element.isInteger(1) && wide.width() > 1)
    define(result, {(wide & 1) != 0});
  else
    define(result, {wide});
}

/// The ops that keep a NaN's bits, or depend on the narrow format.
bool NarrowTypes::rewriteOnBits(Operation *op) {
  Value in = op->getOperand(0);
  Value result = op->getResult(0);
  if (isa<BitcastOp>(op)) {
    defineFromBits(result, bitsOfOperand(in));
    return true;
  }
  if (!isa<NegFOp, math::AbsFOp, math::CopySignOp, math::IsNormalOp>(op))
    return false;
  Format format(getElementTypeOrSelf(in));
  uint64_t sign = format.signBit();
  Num bits = bitsOfOperand(in);
  if (isa<math::IsNormalOp>(op)) {
    Num exponent = bits & format.infinite();
    define(result, {(exponent != 0) & (exponent != format.infinite())});
  } else if (isa<math::CopySignOp>(op)) {
    defineFromBits(result,
                   (bits & ~sign) | (bitsOfOperand(op->getOperand(1)) & sign));
  } else {
    defineFromBits(result, isa<NegFOp>(op) ? bits ^ sign : bits & ~sign);
  }
  return true;
}

bool NarrowTypes::rewriteCast(Operation *op) {
  if (!isa<CastOpInterface>(op))
    return false;
  Value result = op->getResult(0);
  Type element = getElementTypeOrSelf(result);
  Num x = widened(op->getOpOperand(0));
  Sign sign =
      isa<ExtUIOp, UIToFPOp, FPToUIOp>(op) ? Sign::Unsigned : Sign::Signed;
  if (auto truncate = dyn_cast<TruncFOp>(op)) {
    std::optional<RoundingMode> mode = truncate.getRoundingmode();
    if (!mode) {
      defineFromWide(result, x);
      return true;
    }
    Num bits = roundToBits(x, Format(element), *mode);
    defineFromBits(result, element.isF32() ? bitcast(bits, element) : bits);
    return true;
  }
  unsigned width = widthOf(op->getOperand(0));
  // An integer that `f32` rounds is past the range of `f16`.
  if (element.isBF16() && width > 24)
    x = integerToStickyFloat(x, sign);
  defineFromWide(result,
                 convert(x, getElementTypeOrSelf(wideType(result)), sign),
                 /*exact=*/width <= 11);
  return true;
}

/// A native `f16` that is divided by a power of two stays narrow.
bool NarrowTypes::rewriteHalving(Operation *op) {
  APFloat divisor(0.0), inverse(0.0);
  if (!isa<DivFOp>(op) || !isNativeHalf(op->getResult(0)) ||
      !matchPattern(op->getOperand(1), m_ConstantFloat(&divisor)) ||
      !divisor.getExactInverse(&inverse))
    return false;
  define(op->getResult(0),
         {held(op->getOperand(0)) * inverse.convertToDouble()});
  return true;
}

/// The ops whose answer depends on the integer's own width.
bool NarrowTypes::rewriteByWidth(Operation *op, const Nums &operands) {
  Num x = operands[0];
  unsigned width = widthOf(op->getOperand(0));
  unsigned spare = x.width() - width;
  Nums results;
  if (isa<math::CountLeadingZerosOp>(op)) {
    results = {x.apply<math::CountLeadingZerosOp>() - spare};
  } else if (isa<math::CountTrailingZerosOp>(op)) {
    results = {(x | uint64_t{1} << width).apply<math::CountTrailingZerosOp>()};
  } else if (isa<AddUIExtendedOp>(op)) {
    Num sum = x + operands[1];
    results = {sum, sum >> width};
  } else if (isa<MulSIExtendedOp, MulUIExtendedOp>(op)) {
    Nums wide =
        builder(rebuild(op, operands, {x.type(), x.type()})->getResults());
    results = {wide[0], (wide[1] << spare) | (wide[0] >> width)};
  }
  for (auto [result, wide] : llvm::zip(op->getResults(), results))
    defineFromWide(result, wide);
  return !results.empty();
}

void NarrowTypes::rewriteArithmetic(Operation *op) {
  if (rewriteOnBits(op) || rewriteCast(op) || rewriteHalving(op))
    return;
  Nums operands;
  for (OpOperand &operand : op->getOpOperands())
    operands.push_back(widened(operand));
  if (rewriteByWidth(op, operands))
    return;
  SmallVector<Type, 2> types(op->getNumResults(), wideType(op->getResult(0)));
  Operation *wide = rebuild(op, operands, types);
  // No `f16` is large enough to need the guard of a division, and rounding to
  // 16 bits hides the error of the device's exponential.
  Value result = op->getResult(0);
  bool dividesHalves = isa<DivFOp>(op) && getElementTypeOrSelf(result).isF16();
  if (dividesHalves ||
      (isa<math::ExpOp, math::Exp2Op>(op) && isNarrowFloat(result)))
    wide->setAttr(
        cast<ArithFastMathInterface>(wide).getFastMathAttrName(),
        builder.getAttr<FastMathFlagsAttr>(builder.flags | FastMathFlags::afn));
  if (isExact(op))
    for (OpOperand &use : op->getUses())
      alreadyWide[&use] = wide->getResult(0);
  for (auto [each, value] : llvm::zip(op->getResults(), wide->getResults()))
    defineFromWide(each, builder(value), isExact(op));
}

} // namespace

void emulateNarrowTypes(Block &kernel, const Target &target) {
  NumBuilder builder(kernel);
  kernel.walk([&](scf::ForOp loop) { widenCounter(builder, loop); });
  NarrowTypes(kernel, target).run();
}

} // namespace lanewise::numbers
