#include "Import/Types/Float8.h"

#include "Analysis/LaunchedKernel.h"
#include "Analysis/Num.h"
#include "Dialect/Dialect.h"
#include "Import/Tensors.h"
#include "Vectors/Decompose.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace lanewise::numbers;
using arith::RoundingMode;

namespace lanewise {
namespace {

constexpr int64_t signBit = 0x80, magnitudeBits = 0x7f;

bool holdsFloat8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(getElementTypeOrSelf(type));
}

bool touchesFloat8(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), holdsFloat8) ||
         llvm::any_of(op->getResultTypes(), holdsFloat8);
}

struct Fields {
  explicit Fields(Type type) {
    const llvm::fltSemantics &semantics =
        cast<FloatType>(type).getFloatSemantics();
    fraction = APFloat::semanticsPrecision(semantics) - 1;
    bias = 1 - APFloat::semanticsMinExponent(semantics);
    largest = APFloat::getLargest(semantics).bitcastToAPInt().getSExtValue();
    nan = APFloat::getQNaN(semantics).bitcastToAPInt().getSExtValue();
  }

  /// The bits after the point, and the exponent's bias.
  int64_t fraction, bias;
  /// Bit patterns. The one after the largest is infinity, or else NaN.
  int64_t largest, nan;
};

/// As an `f16` or `f32`. No step depends on the device keeping denormals.
Num decode(Num x, Type wide) {
  NumBuilder &b = x.builder();
  Num bits = resize(bitcast(x, b.getI8Type()), 32);
  if (isa<Float8E5M2Type>(x.element()))
    return convert(bitcast(resize(bits << 8, 16), b.getF16Type()), wide);
  Fields from(x.element()), to(wide);
  unsigned width = wide.getIntOrFloatBitWidth();
  Num magnitude = bits & magnitudeBits;
  Num moved = select(magnitude == from.nan, to.nan,
                     (magnitude << (to.fraction - from.fraction)) +
                         ((to.bias - from.bias) << to.fraction));
  Num size = bitcast(resize(moved, width), wide);
  // A denormal has been read with a leading one, and half its scale.
  size = select(magnitude < (1 << from.fraction),
                size + size - std::ldexp(1.0, static_cast<int>(1 - from.bias)),
                size);
  return select(bits >= signBit, -size, size);
}

/// From an `f32` or `f64`, in one rounding.
Num encode(Num x, Type narrow, RoundingMode mode) {
  NumBuilder &b = x.builder();
  Fields from(x.element()), to(narrow);
  Num bits = bitcast(x, b.getIntegerType(x.width()));
  Num isNegative = bits < 0, magnitude = bits & llvm::maxIntN(x.width());
  // Below the smallest normal result, the leading one joins the fraction, and
  // more bits are dropped.
  int64_t leastNormal = from.bias - to.bias + 1;
  Num exponent = clamp(magnitude >> from.fraction, 1, leastNormal);
  Num value = magnitude - ((exponent - 1) << from.fraction);
  Num dropped = min(leastNormal - exponent, to.fraction + 2) +
                (from.fraction - to.fraction);
  Num unit = bits.like(1) << dropped;

  Num growsAway = isNegative.like(mode != RoundingMode::toward_zero);
  if (mode == RoundingMode::upward || mode == RoundingMode::downward)
    growsAway = mode == RoundingMode::downward ? isNegative : ~isNegative;
  Num nudge = select(growsAway, unit - 1, 0);
  if (mode == RoundingMode::to_nearest_even)
    nudge = (unit >> 1) - 1 + ((value >> dropped) & 1);
  else if (mode == RoundingMode::to_nearest_away)
    nudge = unit >> 1;
  Num overflows = growsAway | (magnitude > from.largest);
  Num rounded = min((value + nudge) >> dropped,
                    select(overflows, bits.like(to.largest + 1), to.largest));
  rounded = select(magnitude > from.largest + 1, to.nan, rounded);
  return bitcast(resize(select(isNegative, rounded | signBit, rounded), 8),
                 narrow);
}

class Lowering {
public:
  Lowering(func::FuncOp entry, const Target &target)
      : builder(entry.front()), rewriter(entry.getContext()),
        single(builder.getF32Type()),
        // Products of what came from an `f16` can use its matrices.
        carrier(target.has(Feature::Float16) ? builder.getF16Type() : single) {}

  void visit(Operation *op) {
    builder.moveTo(op);
    TypeSwitch<Operation *>(op)
        .Case([&](linalg::LinalgOp named) { generalize(named); })
        .Case<arith::ExtFOp, arith::TruncFOp>([&](auto cast) {
          Num x = builder(op->getOperand(0));
          replace(op,
                  change(x, getElementTypeOrSelf(cast.getType()), modeOf(op)));
        })
        .Case<arith::ScalingExtFOp, arith::ScalingTruncFOp>(
            [&](auto) { scale(op); })
        .Case([&](memref::AtomicRMWOp atomic) { update(atomic); })
        .Case<arith::ConstantOp, arith::BitcastOp, arith::SelectOp>([](auto) {})
        .Case<vector::ContractionOp, vector::FMAOp, vector::MultiDimReductionOp,
              vector::OuterProductOp, vector::ReductionOp, vector::ScanOp,
              gpu::SubgroupReduceOp>([&](auto) { computeWide(op); })
        .Case([&](gpu::AllReduceOp reduce) {
          if (reduce.getBody().empty())
            computeWide(op);
        })
        .Default([&](Operation *) {
          if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()))
            computeWide(op);
        });
  }

private:
  static RoundingMode modeOf(Operation *op) {
    auto mode = op->getAttrOfType<arith::RoundingModeAttr>("roundingmode");
    return mode ? mode.getValue() : RoundingMode::to_nearest_even;
  }

  void replace(Operation *op, Num result) {
    rewriter.replaceOp(op, result.value());
  }

  /// Between any two floats.
  Num change(Num x, Type element,
             RoundingMode mode = RoundingMode::to_nearest_even) {
    if (holdsFloat8(x.type()))
      x = decode(x, element.isF16() ? element : carrier);
    if (x.element() != element && x.width() < 32)
      x = convert(x, single);
    return holdsFloat8(element) ? encode(x, element, mode)
                                : convert(x, element);
  }

  /// A named op's body follows from its types.
  void generalize(linalg::LinalgOp op) {
    if (isa<linalg::GenericOp>(op))
      return;
    linalg::GenericOp plain =
        genericLike(builder, op, op.getDpsInputs(), op.getDpsInits(),
                    op.getIndexingMapsArray());
    plain.getRegion().takeBody(op->getRegion(0));
    rewriter.replaceOp(op, plain);
  }

  void computeWide(Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (holdsFloat8(operand.get().getType())) {
        // A contraction widens its factors further by itself.
        bool isFactor =
            isa<vector::ContractionOp>(op) && operand.getOperandNumber() < 2;
        operand.set(change(builder(operand.get()), isFactor ? carrier : single)
                        .value());
      }
    builder.setInsertionPointAfter(op);
    for (Value result : op->getResults()) {
      Type element = getElementTypeOrSelf(result);
      if (!holdsFloat8(element))
        continue;
      auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
      result.setType(withElement(result, single));
      Value rounded = change(builder(result), element).value();
      for (OpOperand *use : uses)
        use->set(rounded);
    }
  }

  /// The factor is what the same op makes of a one.
  void scale(Operation *op) {
    Num x = builder(op->getOperand(0)), by = builder(op->getOperand(1));
    Type element = getElementTypeOrSelf(op->getResult(0));
    Type wide =
        x.element().isF64() || element.isF64() ? builder.getF64Type() : single;
    if (holdsFloat8(by.type()))
      by = change(by, single);
    Num one = builder.real(x.shaped(builder.getF16Type()), 1);
    Num factor = builder(Value(arith::ScalingExtFOp::create(
        builder, x.shaped(wide), one.value(), by.value(), nullptr)));
    x = change(x, wide);
    replace(op, change(isa<arith::ScalingExtFOp>(op) ? x * factor : x / factor,
                       element, modeOf(op)));
  }

  void update(memref::AtomicRMWOp op) {
    auto general = memref::GenericAtomicRMWOp::create(builder, op.getMemref(),
                                                      op.getIndices());
    builder.setInsertionPointToEnd(&general.getRegion().front());
    Num next = builder(Value(op.getValue()));
    if (op.getKind() != arith::AtomicRMWKind::assign) {
      Value old = change(builder(general.getCurrentValue()), single).value();
      next = change(
          builder(arith::getReductionOp(op.getKind(), builder, op.getLoc(), old,
                                        change(next, single).value())),
          op.getType());
    }
    memref::AtomicYieldOp::create(builder, next.value());
    rewriter.replaceOp(op, general);
  }

  NumBuilder builder;
  IRRewriter rewriter;
  Type single, carrier;
};

void keepOnlyBits(ModuleOp module) {
  Type byte = IntegerType::get(module.getContext(), 8);
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](FloatType type) -> Type { return holdsFloat8(type) ? byte : type; });
  replacer.addReplacement([&](FloatAttr number) -> Attribute {
    if (!holdsFloat8(number.getType()))
      return number;
    return IntegerAttr::get(byte, number.getValue().bitcastToAPInt());
  });
  replacer.addReplacement([&](DenseElementsAttr values) -> Attribute {
    return holdsFloat8(values.getType()) ? values.bitcast(byte) : values;
  });
  replacer.addReplacement([&](DenseResourceElementsAttr values) -> Attribute {
    if (!holdsFloat8(values.getType()))
      return values;
    return DenseResourceElementsAttr::get(values.getType().clone(byte),
                                          values.getRawHandle());
  });
  SmallVector<std::pair<Operation *, Type>> globals;
  for (auto global : module.getOps<memref::GlobalOp>())
    if (holdsFloat8(global.getType()))
      globals.emplace_back(global, global.getType());
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  for (auto [global, type] : globals)
    global->setAttr(declaredTypeAttr, TypeAttr::get(type));
  module.walk([](arith::BitcastOp cast) {
    if (cast.getType() == cast.getIn().getType())
      IRRewriter(cast).replaceOp(cast, cast.getIn());
  });
}

} // namespace

void lowerFloat8(ModuleOp module, const Target &target) {
  func::FuncOp entry = entryOf(module);
  // Its region has room for no conversion.
  entry.walk([](vector::MaskOp mask) {
    if (Operation *inner = mask.getMaskableOp();
        inner && touchesFloat8(inner)) {
      IRRewriter rewriter(mask);
      applyMask(rewriter, mask);
    }
  });
  SmallVector<Operation *> ops;
  entry.walk([&](Operation *op) {
    if (touchesFloat8(op))
      ops.push_back(op);
  });
  if (ops.empty() && llvm::none_of(entry.getArgumentTypes(), holdsFloat8))
    return;
  Lowering lowering(entry, target);
  for (Operation *op : ops)
    lowering.visit(op);
  keepOnlyBits(module);
}

} // namespace lanewise
