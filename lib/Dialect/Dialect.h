#ifndef LANEWISE_DIALECT_DIALECT_H
#define LANEWISE_DIALECT_DIALECT_H

#include "Dialect/Attributes.h"
#include "lanewise/Target.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace lanewise {
/// A matrix's place in a multiply-add, numbered as in SPIR-V.
enum class MatrixUse : uint8_t { Left, Right, Accumulator };
} // namespace lanewise

#include "Dialect/LanewiseDialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "Dialect/LanewiseTypes.h.inc"
#define GET_OP_CLASSES
#include "Dialect/LanewiseOps.h.inc"

namespace lanewise {

/// As `MatrixShape` spells a type.
std::string elementName(mlir::Type element, bool isUnsigned = false);
/// None if the two factors differ in type, which no target lists.
std::optional<MatrixShape> shapeOf(MultiplyAddOp op);
/// The rows and columns that `shape` gives a matrix of this use.
std::array<int64_t, 2> extentIn(const MatrixShape &shape, MatrixUse use);
/// Whether some multiply-add of the target takes or gives such a matrix.
bool isListed(MatrixType type, const Target &target);

/// What the word accesses have in common. Only they use a root in a kernel
/// whose memory is legal.
inline mlir::OpOperand &rootOperand(mlir::Operation *access) {
  return access->getOpOperand(0);
}
inline mlir::OpOperand &addressOperand(mlir::Operation *access) {
  return access->getOpOperand(1);
}
mlir::Type wordType(mlir::Operation *access);
int64_t wordBytes(mlir::Type word);
bool isRead(mlir::Value root);
bool isWritten(mlir::Value root);

} // namespace lanewise

#endif // LANEWISE_DIALECT_DIALECT_H
