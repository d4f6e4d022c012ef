// Index arithmetic that folds as it goes. The same code that maps coordinates
// to addresses runs on constants, where it emits nothing, and on thread ids,
// where it keeps `base + constant` apart so that neighbours and alignment show.

#ifndef LANEWISE_ANALYSIS_INDEX_H
#define LANEWISE_ANALYSIS_INDEX_H

#include "Analysis/Facts.h"

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"

#include <optional>

namespace lanewise {

/// `constant + sum(factor * value)`, over values of type `index`.
class Index {
public:
  struct Term {
    mlir::Value value;
    int64_t factor;
    bool operator==(const Term &) const = default;
  };

  // NOLINTNEXTLINE(google-explicit-constructor)
  Index(int64_t constant = 0) : offset(constant) {}
  /// Takes `value` as it is; `IndexBuilder::of` looks inside it.
  explicit Index(mlir::Value value) : parts{{value, 1}} {}

  bool isConstant() const { return parts.empty(); }
  bool is(int64_t value) const { return isConstant() && offset == value; }
  int64_t constant() const { return offset; }
  llvm::ArrayRef<Term> terms() const { return parts; }
  /// This without its constant.
  Index variable() const { return *this - offset; }

  Index &operator+=(const Index &other);
  Index operator+(const Index &other) const { return Index(*this) += other; }
  Index operator-(const Index &other) const { return *this + other * -1; }
  Index operator*(int64_t factor) const;
  bool operator==(const Index &other) const;

private:
  llvm::SmallVector<Term, 2> parts;
  int64_t offset = 0;
};

using Indices = llvm::SmallVector<Index, 4>;

/// A condition that is known, or else an `i1` value.
class Predicate {
public:
  // NOLINTNEXTLINE(google-explicit-constructor)
  Predicate(bool known = true) : known(known) {}
  explicit Predicate(mlir::Value value);

  bool isTrue() const { return !dynamic && known; }
  bool isFalse() const { return !dynamic && !known; }
  /// Null when the condition is known.
  mlir::Value value() const { return dynamic; }
  bool operator==(const Predicate &) const = default;

private:
  mlir::Value dynamic;
  bool known = false;
};

/// Emits index arithmetic at a builder's insertion point, each expression once
/// a block. While it lives, the insertion point must not move backwards within
/// a block, and no op that it has seen may be erased.
class IndexBuilder {
public:
  IndexBuilder(mlir::OpBuilder &builder, mlir::Location loc, FactCache &facts)
      : builder(builder), loc(loc), factCache(facts) {}

  /// Looks through sums and constant factors. Other integers are sign-extended.
  Index of(mlir::OpFoldResult value);
  Indices of(mlir::ValueRange values);
  Index of(mlir::AffineExpr expression, llvm::ArrayRef<Index> dims,
           llvm::ArrayRef<Index> symbols = {});
  Indices of(mlir::AffineMap map, mlir::ValueRange operands);
  Facts facts(const Index &index);

  mlir::Value emit(const Index &index);
  llvm::SmallVector<mlir::Value> emitAll(llvm::ArrayRef<Index> indices);
  mlir::OpFoldResult fold(const Index &index);
  mlir::Value emit(Predicate predicate);

  Index mul(const Index &a, const Index &b);
  /// These round towards minus infinity, by a positive divisor.
  Index floorDiv(const Index &a, const Index &divisor);
  Index mod(const Index &a, const Index &divisor);
  Index ceilDiv(const Index &a, const Index &divisor);
  Index min(const Index &a, const Index &b);
  Index max(const Index &a, const Index &b);
  Index select(Predicate condition, const Index &a, const Index &b);

  /// Conditions that alignment makes equivalent, such as `4x < 8` and
  /// `4x + 3 < 8`, give the same value.
  Predicate less(const Index &a, const Index &b);
  Predicate equal(const Index &a, const Index &b);
  /// `0 <= a < size`.
  Predicate inRange(const Index &a, const Index &size);
  Predicate both(Predicate a, Predicate b);
  Predicate either(Predicate a, Predicate b);

  /// Row-major, in both directions. The outermost coordinate is not wrapped.
  Index linearize(llvm::ArrayRef<Index> coords, llvm::ArrayRef<Index> sizes);
  Indices delinearize(Index position, llvm::ArrayRef<Index> sizes);

  mlir::OpBuilder &builder;
  mlir::Location loc;
  FactCache &factCache;

private:
  Index decompose(mlir::Value value, unsigned depth);
  mlir::Value constant(int64_t value);
  template <typename Op, typename... Attributes>
  mlir::Value binary(mlir::Value a, mlir::Value b, Attributes... attributes);
  std::pair<Index, Index> splitMultiples(const Index &a, int64_t divisor);
  int64_t belowGrain(const Index &a, const Index &divisor);

  llvm::DenseMap<std::pair<mlir::Block *, int64_t>, mlir::Value> constants;
  llvm::DenseMap<
      std::tuple<mlir::Block *, mlir::TypeID, int, mlir::Value, mlir::Value>,
      mlir::Value>
      emitted;
  llvm::DenseMap<mlir::Value, Index> decomposed;
};

inline Indices asIndices(llvm::ArrayRef<int64_t> constants) {
  return {constants.begin(), constants.end()};
}

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_INDEX_H
