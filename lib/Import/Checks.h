// Two things that MLIR leaves undefined fail the call: dynamic sizes that
// disagree, and an index from data or an argument that is out of range.
//
// A check is ordinary code, written for the op as the user wrote it. `simplify`
// removes those that it can prove, which are most.

#ifndef LANEWISE_IMPORT_CHECKS_H
#define LANEWISE_IMPORT_CHECKS_H

#include "Analysis/Index.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace lanewise {

void insertSizeChecks(mlir::func::FuncOp entry);

/// A kernel cannot stop, so an access that fails its check is also made safe.
void insertIndexChecks(mlir::func::FuncOp entry);

/// Checks an index that `op` uses. Gives it, or 0 if it is out of range.
Index checkedIndex(IndexBuilder &index, mlir::Operation *op, const Index &at,
                   const Index &size);

/// Fails the call, at `op` and under its name, unless `holds`. In the text,
/// `{N}` stands for the Nth of `values`.
void require(IndexBuilder &index, mlir::Operation *op, Predicate holds,
             const llvm::Twine &text, llvm::ArrayRef<Index> values = {});

/// Fails the call unless two sizes, which the texts name, are equal.
void requireEqual(IndexBuilder &index, mlir::Operation *op, const Index &a,
                  const llvm::Twine &first, const Index &b,
                  const llvm::Twine &second);
std::string describeSize(unsigned operand, unsigned dim);

} // namespace lanewise

#endif // LANEWISE_IMPORT_CHECKS_H
