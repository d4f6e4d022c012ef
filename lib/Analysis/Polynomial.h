// Sums of products of indices. With dynamic sizes a position such as
// `(b * S + s) * 64 + d` is no `Index`, yet it has to be divided by `S * 64` to
// see through a reshape.

#ifndef LANEWISE_ANALYSIS_POLYNOMIAL_H
#define LANEWISE_ANALYSIS_POLYNOMIAL_H

#include "Analysis/Index.h"

namespace lanewise {

class Polynomial {
public:
  struct Term {
    int64_t coefficient;
    /// In no order, and with repeats.
    llvm::SmallVector<mlir::Value, 2> factors;
  };

  // NOLINTNEXTLINE(google-explicit-constructor)
  Polynomial(int64_t constant = 0) { add({constant, {}}); }
  explicit Polynomial(const Term &term) { add(term); }
  /// Multiplies out the additions and multiplications behind a value.
  static Polynomial of(mlir::OpFoldResult value, unsigned depth = 0);
  static Polynomial of(const Index &index);

  llvm::ArrayRef<Term> terms() const { return parts; }
  bool isZero() const { return parts.empty(); }
  std::optional<int64_t> constant() const;
  /// Whether it is one positive multiple of values that cannot be negative, and
  /// is too small to wrap.
  bool isProductOfSizes(FactCache &facts) const;

  Polynomial operator+(const Polynomial &other) const;
  Polynomial operator-(const Polynomial &other) const {
    return *this + other * -1;
  }
  Polynomial operator*(const Polynomial &other) const;
  bool operator==(const Polynomial &other) const {
    return (*this - other).isZero();
  }

  /// A quotient and a rest. The quotient takes the terms that `divisor`
  /// divides, and is 0 unless that is a single term.
  std::pair<Polynomial, Polynomial> divide(const Polynomial &divisor) const;

  Index emit(IndexBuilder &index) const;

private:
  void add(const Term &term);

  llvm::SmallVector<Term, 4> parts;
};

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_POLYNOMIAL_H
