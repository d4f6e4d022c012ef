// A reshape turns a position into digits. Where the loops of a nest do not line
// up with those digits, splitting a loop makes them: a loop over 96 (batch,
// head) pairs that reads an 8 x 12 array becomes a loop over 8 and one over 12.

#ifndef LANEWISE_TILE_FUSION_DIGITS_H
#define LANEWISE_TILE_FUSION_DIGITS_H

#include "Analysis/Polynomial.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace lanewise {

using Polynomials = llvm::SmallVector<Polynomial, 4>;

/// A loop that should become two.
struct LoopSplit {
  mlir::Value counter;
  Polynomial outer, inner;

  void apply(mlir::scf::ParallelOp nest) const;
};

class Digits {
public:
  /// What cannot be divided exactly is emitted through `index`.
  Digits(mlir::scf::ParallelOp nest, IndexBuilder &index)
      : nest(nest), index(index) {}

  /// Row-major. The first digit is not wrapped.
  Polynomials delinearize(Polynomial position,
                          llvm::ArrayRef<Polynomial> sizes);
  /// The quotient and the remainder, if no division is left in them.
  std::optional<std::pair<Polynomial, Polynomial>>
  divideExactly(const Polynomial &position, const Polynomial &size);

  /// Once set, the answers mean nothing: apply it, and ask again.
  std::optional<LoopSplit> wanted;
  /// Whether a division by a size that is only known at run time was emitted.
  bool dividesAtRunTime = false;

private:
  mlir::scf::ParallelOp nest;
  IndexBuilder &index;
};

/// The number of steps, if `value` counts a loop of the nest.
std::optional<Polynomial> stepsOf(mlir::scf::ParallelOp nest,
                                  mlir::Value value);

/// The counters of the nest, outermost first, if they are the digits of `coord`
/// and so give it each value from 0 once.
std::optional<llvm::SmallVector<mlir::Value, 2>>
digitsOf(mlir::scf::ParallelOp nest, Polynomial coord);

/// Splits loops so that divisions of their counters by constants go away.
void removeDivisions(mlir::scf::ParallelOp nest);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_DIGITS_H
