// Proves one index less than another where neither is a constant: a counter is
// below its loop's end, a minimum below its operands, and the condition of a
// branch holds inside it.

#ifndef LANEWISE_ANALYSIS_BOUNDS_H
#define LANEWISE_ANALYSIS_BOUNDS_H

#include "Analysis/Index.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace lanewise {

/// Emits nothing. Like its `FactCache`, it must not outlive an erased op.
class Bounds {
public:
  Bounds(mlir::MLIRContext *context, FactCache &facts)
      : builder(context), index(builder, builder.getUnknownLoc(), facts) {}

  /// Takes `condition` to be `holds`, until `forget` is given an earlier
  /// `mark`.
  void assume(mlir::Value condition, bool holds, unsigned depth = 0);
  size_t mark() const { return naturals.size(); }
  void forget(size_t mark) { naturals.truncate(mark); }

  /// The outcome of comparing two integers, if it is always the same.
  std::optional<bool> decide(mlir::arith::CmpIPredicate predicate,
                             mlir::Value a, mlir::Value b);

private:
  /// A form that equals the value as a whole number, with no wrapping.
  Index exactForm(mlir::OpFoldResult value);
  bool isNatural(const Index &value, unsigned depth);
  bool proves(mlir::arith::CmpIPredicate predicate, const Index &a,
              const Index &b);
  /// Values that `term` is at least.
  Indices floorsOf(const Index::Term &term);

  mlir::OpBuilder builder;
  IndexBuilder index;
  /// Known to be 0 or more.
  llvm::SmallVector<Index> naturals;
};

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_BOUNDS_H
