// Assertions whose messages print numbers.

#ifndef LANEWISE_DIALECT_QUOTES_H
#define LANEWISE_DIALECT_QUOTES_H

#include "Dialect/Dialect.h"

namespace lanewise {

/// Builds a `cf.assert` that prints `values[N]`, an index, for each `{N}`.
void assertQuoting(mlir::OpBuilder &builder, mlir::Location loc,
                   mlir::Value condition, llvm::StringRef message,
                   mlir::ValueRange values);

/// Leaves plain assertions in `kernel`, which cannot print numbers.
void dropQuotes(mlir::Operation *kernel);

} // namespace lanewise

#endif // LANEWISE_DIALECT_QUOTES_H
