// What a scalar `arith` or `math` op gives for constant operands.

#ifndef LANEWISE_ANALYSIS_EVALUATE_H
#define LANEWISE_ANALYSIS_EVALUATE_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

namespace lanewise {

/// Operands and result are bit patterns of one element, of floats too. There is
/// none for other ops, and where MLIR leaves the result undefined.
std::optional<llvm::APInt> evaluate(mlir::Operation *op,
                                    llvm::ArrayRef<llvm::APInt> operands);

/// The bits of a scalar `arith.constant`.
std::optional<llvm::APInt> constantBits(mlir::Value value);
std::optional<llvm::APFloat> constantFloat(mlir::Value value);

mlir::Value emitConstant(mlir::OpBuilder &builder, mlir::Location loc,
                         mlir::Type scalar, const llvm::APInt &bits);

/// An `index` has 64 bits.
unsigned bitWidth(mlir::Type scalar);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_EVALUATE_H
