// Builds scalar or vector arithmetic from C++ expressions, so that a formula
// reads as one:
//
//   Num half = select(x < 0, -x, x) * 0.5;
//
// A literal takes the type of the value beside it. Constants fold. Comparisons,
// `min` and `max` read integers as signed; `>>`, `/` and `%` as unsigned. Float
// operators are never fused or reassociated.

#ifndef LANEWISE_ANALYSIS_NUM_H
#define LANEWISE_ANALYSIS_NUM_H

#include "Analysis/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

#include <concepts>

namespace lanewise::numbers {

using mlir::arith::FastMathFlags;

class NumBuilder;

class Num {
public:
  Num() = default;
  Num(NumBuilder &builder, mlir::Value value) : owner(&builder), ssa(value) {}
  Num(double literal) : real(literal) {}
  template <std::integral T>
  Num(T literal)
      : real(static_cast<double>(literal)),
        integer(static_cast<int64_t>(literal)) {}

  NumBuilder &builder() const { return *owner; }
  mlir::Value value() const { return ssa; }
  mlir::Type type() const { return ssa.getType(); }
  mlir::Type element() const { return mlir::getElementTypeOrSelf(ssa); }
  bool isFloat() const { return mlir::isa<mlir::FloatType>(element()); }
  /// Of one element.
  unsigned width() const;
  /// Whether the op being rewritten carries all of `flags`.
  bool allows(FastMathFlags flags) const;

  /// `other`, given this value's type if it is a literal.
  Num like(Num other) const;
  /// The type of this shape with other elements.
  mlir::Type shaped(mlir::Type element) const;
  mlir::Type shapedInteger(unsigned width) const;

  /// The value of a constant that is the same in every element.
  std::optional<int64_t> asInteger() const;
  std::optional<double> asReal() const;

  /// The op `Op` on this and `others`, all of one type.
  template <typename Op, typename... Others>
  Num apply(Others... others) const;

private:
  NumBuilder *owner = nullptr;
  mlir::Value ssa;
  double real = 0;
  int64_t integer = 0;
};

using Nums = llvm::SmallVector<Num, 3>;

class NumBuilder : public mlir::ImplicitLocOpBuilder {
public:
  /// Constants go to the start of `entry`.
  explicit NumBuilder(mlir::Block &entry);

  /// Builds before `op` from now on, with its location and `fastmath` flags.
  void moveTo(mlir::Operation *op);

  Num operator()(mlir::Value value) { return {*this, value}; }
  Nums operator()(mlir::ValueRange values);
  Num constant(mlir::TypedAttr attribute);
  Num integer(mlir::Type type, int64_t value);
  Num real(mlir::Type type, double value);

  template <typename Op, typename... Args>
  Num fold(Args... args) {
    return {*this, createFolded<Op>(*this, args...)};
  }

  FastMathFlags flags = FastMathFlags::none;

private:
  mlir::Block &entry;
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
};

template <typename Op, typename... Others>
Num Num::apply(Others... others) const {
  return owner->fold<Op>(ssa, like(others).value()...);
}

llvm::SmallVector<mlir::Value> valuesOf(llvm::ArrayRef<Num> nums);

Num operator+(Num a, Num b);
Num operator-(Num a, Num b);
Num operator*(Num a, Num b);
Num operator/(Num a, Num b);
Num operator%(Num a, Num b);
Num operator&(Num a, Num b);
Num operator|(Num a, Num b);
Num operator^(Num a, Num b);
Num operator<<(Num a, Num b);
Num operator>>(Num a, Num b);
Num operator-(Num a);
Num operator~(Num a);
Num shiftSigned(Num a, Num b);
/// The low and high words of the unsigned product of two `i32`.
std::pair<Num, Num> multiplyWords(Num a, Num b);

/// All but `!=` are false for NaN.
Num operator<(Num a, Num b);
Num operator<=(Num a, Num b);
Num operator>(Num a, Num b);
Num operator>=(Num a, Num b);
Num operator==(Num a, Num b);
Num operator!=(Num a, Num b);
/// Unsigned `<`.
Num below(Num a, Num b);
Num compare(mlir::arith::CmpIPredicate predicate, Num a, Num b);
Num compare(mlir::arith::CmpFPredicate predicate, Num a, Num b);

/// On floats these pass over a NaN.
Num min(Num a, Num b);
Num max(Num a, Num b);
Num clamp(Num x, Num low, Num high);
Num abs(Num a);
Num select(Num condition, Num a, Num b);

enum class Sign : uint8_t { Unsigned, Signed };

/// The one cast between any two of the integer and float types, if they differ.
Num convert(Num x, mlir::Type element, Sign sign = Sign::Signed);
Num resize(Num x, unsigned width, Sign sign = Sign::Unsigned);
Num bitcast(Num x, mlir::Type element);

/// `rare()` if `condition` holds in any element, else `usual`.
Nums ifAny(Num condition, llvm::function_ref<Nums()> rare, const Nums &usual);

/// Applies `step` while `condition` holds in any element. An iteration holds
/// `unroll` steps, so `step` must leave a finished element as it is.
Nums whileAny(const Nums &start,
              llvm::function_ref<Num(const Nums &)> condition,
              llvm::function_ref<void(Nums &)> step, unsigned unroll);

} // namespace lanewise::numbers

#endif // LANEWISE_ANALYSIS_NUM_H
