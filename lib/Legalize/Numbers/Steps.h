// The steps of `legalizeNumbers`, in order. Each is one walk over the kernel
// that touches only the ops that concern it.

#ifndef LANEWISE_LEGALIZE_NUMBERS_STEPS_H
#define LANEWISE_LEGALIZE_NUMBERS_STEPS_H

#include "Analysis/Num.h"
#include "lanewise/Target.h"

namespace lanewise::numbers {

/// Makes divisions of numbers that cannot be negative unsigned, and those by a
/// power of two shifts and masks. Afterwards no divisor is zero.
void simplifyDivisions(mlir::Block &kernel);

/// Turns `index` into `i32` or `i64`, and `i64` into `i32`, wherever 32 bits
/// give the same answers.
void narrowIndices(mlir::Block &kernel);

/// Leaves integers only of 1, 32 and 64 bits, only logic on `i1`, no `bf16`,
/// and on `f16` only what is native.
void emulateNarrowTypes(mlir::Block &kernel, const Target &target);

/// Replaces each op that is no single instruction by its formula.
void expandOps(mlir::Block &kernel, const Target &target);

/// Rounds floats of at least `width` bits to whole numbers without the device's
/// instructions for that.
void expandWholeNumbers(mlir::Block &kernel, unsigned width);

/// Tests for NaN and infinity by their bits, in the widths that have no float
/// controls.
void testSpecialValuesByBits(mlir::Block &kernel, const Target &target);

/// Turns each `i64` into two `i32`.
mlir::LogicalResult splitIntoWords(mlir::Block &kernel);

/// Replaces each op for which `formula` gives results. It builds before the op.
void replaceOps(
    mlir::Block &kernel,
    llvm::function_ref<Nums(NumBuilder &, mlir::Operation *)> formula);

/// The element type of a vector; any other type, even a memref, as it is.
mlir::Type numberType(mlir::Value value);

/// Whether `op` is of the `arith` or `math` dialect, or `vector.fma`.
bool isArithmetic(mlir::Operation *op);

/// Whether `op` only chooses or rearranges elements, whatever their type.
bool onlyMoves(mlir::Operation *op);

/// Whether `op` is a branch or loop, or ends one's region.
bool isControl(mlir::Operation *op);

} // namespace lanewise::numbers

#endif // LANEWISE_LEGALIZE_NUMBERS_STEPS_H
