#include "Analysis/Polynomial.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace lanewise {

void Polynomial::add(const Term &term) {
  auto *same = llvm::find_if(parts, [&](const Term &mine) {
    return std::ranges::is_permutation(mine.factors, term.factors);
  });
  if (same == parts.end())
    same = &parts.emplace_back(Term{0, term.factors});
  // Like the indices themselves, coefficients wrap.
  same->coefficient = static_cast<int64_t>(
      static_cast<uint64_t>(same->coefficient) + term.coefficient);
  if (same->coefficient == 0)
    parts.erase(same);
}

Polynomial Polynomial::of(OpFoldResult value, unsigned depth) {
  constexpr unsigned mostDepth = 10, mostTerms = 16;
  if (std::optional<int64_t> known = getConstantIntValue(value))
    return *known;
  Polynomial whole(Term{1, {cast<Value>(value)}});
  Operation *op = cast<Value>(value).getDefiningOp();
  if (depth == mostDepth ||
      !isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return whole;
  Polynomial a = of(op->getOperand(0), depth + 1);
  Polynomial b = of(op->getOperand(1), depth + 1);
  Polynomial result = isa<arith::AddIOp>(op)   ? a + b
                      : isa<arith::SubIOp>(op) ? a - b
                                               : a * b;
  return result.parts.size() <= mostTerms ? result : whole;
}

Polynomial Polynomial::of(const Index &index) {
  Polynomial sum = index.constant();
  for (const auto &[value, factor] : index.terms())
    sum = sum + of(OpFoldResult(value)) * factor;
  return sum;
}

std::optional<int64_t> Polynomial::constant() const {
  if (parts.empty())
    return 0;
  if (parts.size() == 1 && parts.front().factors.empty())
    return parts.front().coefficient;
  return std::nullopt;
}

bool Polynomial::isProductOfSizes(FactCache &facts) const {
  if (parts.size() != 1 || parts.front().coefficient <= 0)
    return false;
  // All sizes of one array together have no more bits than its element count.
  constexpr unsigned arrayBits = 33;
  unsigned bits = llvm::bit_width<uint64_t>(parts.front().coefficient);
  DenseSet<Value> arrays, sizes;
  for (Value factor : parts.front().factors) {
    Facts known = facts.of(factor);
    auto query = factor.getDefiningOp<memref::DimOp>();
    if (known.min < 0)
      return false;
    if (!query || !sizes.insert(factor).second)
      bits += llvm::bit_width<uint64_t>(known.max);
    else if (arrays.insert(query.getSource()).second)
      bits += arrayBits;
  }
  return bits < 64;
}

Polynomial Polynomial::operator+(const Polynomial &other) const {
  Polynomial sum = *this;
  for (const Term &term : other.parts)
    sum.add(term);
  return sum;
}

Polynomial Polynomial::operator*(const Polynomial &other) const {
  Polynomial product;
  for (const Term &a : parts)
    for (Term b : other.parts) {
      b.coefficient = static_cast<int64_t>(
          static_cast<uint64_t>(a.coefficient) * b.coefficient);
      b.factors.insert(b.factors.begin(), a.factors.begin(), a.factors.end());
      product.add(b);
    }
  return product;
}

std::pair<Polynomial, Polynomial>
Polynomial::divide(const Polynomial &divisor) const {
  if (divisor.parts.size() != 1 || divisor.parts.front().coefficient <= 0)
    return {0, *this};
  const Term &unit = divisor.parts.front();
  Polynomial quotient, rest;
  for (const Term &term : parts) {
    Term whole = {term.coefficient / unit.coefficient, term.factors};
    bool hasFactors = llvm::all_of(unit.factors, [&](Value factor) {
      auto *found = llvm::find(whole.factors, factor);
      return found != whole.factors.end() && whole.factors.erase(found);
    });
    int64_t left = term.coefficient % unit.coefficient;
    if (!hasFactors || (left != 0 && !term.factors.empty())) {
      rest.add(term);
      continue;
    }
    quotient.add(whole);
    rest.add({left, {}});
  }
  return {quotient, rest};
}

Index Polynomial::emit(IndexBuilder &index) const {
  Index sum;
  for (const Term &term : parts) {
    Index product = 1;
    for (Value factor : term.factors)
      product = index.mul(product, Index(factor));
    sum += product * term.coefficient;
  }
  return sum;
}

} // namespace lanewise
