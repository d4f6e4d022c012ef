#ifndef LANEWISE_DIALECT_DIALECT_H
#define LANEWISE_DIALECT_DIALECT_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "Dialect/LanewiseDialect.h.inc"
#define GET_OP_CLASSES
#include "Dialect/LanewiseOps.h.inc"

namespace lanewise {

/// On the entry function's arguments and results: the type that the user wrote.
constexpr llvm::StringLiteral declaredTypeAttr = "lanewise.declared";
/// On a kernel that is still a tile program.
constexpr llvm::StringLiteral tileProgramAttr = "lanewise.tile_program";
/// On the module, for `Program::safeUnderLoopLimit`.
constexpr llvm::StringLiteral safeUnderLoopLimitAttr =
    "lanewise.safe_under_loop_limit";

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
