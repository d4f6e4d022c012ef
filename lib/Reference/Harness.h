// The function that `mlir-runner` starts: it reads the inputs from standard
// input, calls the user's function, and writes the outputs to standard output.

#ifndef LANEWISE_REFERENCE_HARNESS_H
#define LANEWISE_REFERENCE_HARNESS_H

#include "lanewise/Array.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace lanewise::reference {

constexpr llvm::StringLiteral harnessName = "harness";
/// Takes three numbers, writes `outOfRangeMark` and them, and ends the run.
constexpr llvm::StringLiteral outOfRangeName = "out_of_range";
constexpr int64_t outOfRangeMark = -1;

/// Adds the harness for inputs like these, whose bytes it reads in order. It
/// writes each result and then each memref argument: the rank and the sizes in
/// 64 bits each, and the elements as an `Array` holds them.
mlir::LogicalResult addHarness(mlir::func::FuncOp entry,
                               llvm::ArrayRef<Array> inputs);

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_HARNESS_H
