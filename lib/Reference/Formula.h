// What an `arith`, `math` or `index` op does to one element.

#ifndef LANEWISE_REFERENCE_FORMULA_H
#define LANEWISE_REFERENCE_FORMULA_H

#include "Reference/Format.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace lanewise::reference {

struct Operands;

struct Formula {
  using Function = Scalar (*)(const Operands &);

  Function function = nullptr;
  /// Of the first operand, and of the result.
  Format from, to;
  /// A comparison's predicate, or a conversion's rounding mode.
  int64_t kind = 0;
  /// Promises. A result that breaks one is poison.
  bool noSignedWrap = false, noUnsignedWrap = false, isExact = false;
  /// For a comparison: all NaNs are equal, and greater than any other float.
  bool nanIsGreatest = false;

  /// That of the op named `name`, which must be in a table.
  static Formula named(llvm::StringRef name, Format from, Format to);
  /// That which combines two values in a reduction of this kind.
  static Formula combining(mlir::vector::CombiningKind kind, Format format);
  static Formula combining(mlir::arith::AtomicRMWKind kind, Format format);

  Scalar operator()(Scalar a, Scalar b, Scalar c) const;
  Scalar operator()(Scalar a, Scalar b) const { return (*this)(a, b, a); }
  Scalar operator()(Scalar a) const { return (*this)(a, a, a); }

  /// For one that combines: what a reduction of nothing gives.
  Scalar identity;
};

/// The defined operands of a formula, as integers `a`, `b` and `c`, unsigned,
/// or as floats `x`, `y` and `z`.
struct Operands {
  const Formula &op;
  int64_t a, b, c;

  uint64_t ua() const { return op.from.asUnsigned(a); }
  uint64_t ub() const { return op.from.asUnsigned(b); }
  double x() const { return std::bit_cast<double>(a); }
  double y() const { return std::bit_cast<double>(b); }
  double z() const { return std::bit_cast<double>(c); }

  /// Results.
  Scalar wrapped(uint64_t value) const {
    return Scalar::ofInteger(op.to.wrap(value));
  }
  Scalar rounded(double value) const {
    return Scalar::ofReal(op.to.round(value));
  }
};

inline Scalar Formula::operator()(Scalar a, Scalar b, Scalar c) const {
  if (!a.defined || !b.defined || !c.defined)
    return undefined;
  return function({*this, a.bits, b.bits, c.bits});
}

/// An op with two results has two rows, in their order.
struct FormulaRow {
  llvm::StringLiteral name;
  Formula::Function function;
};

llvm::ArrayRef<FormulaRow> integerFormulas();
llvm::ArrayRef<FormulaRow> floatFormulas();

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_FORMULA_H
