// The iterations of an `scf.forall` or `scf.parallel`, numbered row-major.

#ifndef LANEWISE_ANALYSIS_ITERATIONS_H
#define LANEWISE_ANALYSIS_ITERATIONS_H

#include "Analysis/Index.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

namespace lanewise {

class Iterations {
public:
  /// Emits the sizes at the builder's insertion point.
  Iterations(IndexBuilder &index, mlir::LoopLikeOpInterface loop);

  const Index &count() const { return total; }

  /// Moves the body to the builder's insertion point, as iteration `number`,
  /// and erases the loop.
  void inlineAs(IndexBuilder &index, const Index &number);

private:
  mlir::LoopLikeOpInterface loop;
  Indices firsts, steps, counts;
  Index total = 1;
};

/// Clamps the outermost coordinate, so that its range is known whatever
/// `number` is.
Indices boundedCoordinates(IndexBuilder &index, const Index &number,
                           llvm::ArrayRef<Index> counts);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_ITERATIONS_H
