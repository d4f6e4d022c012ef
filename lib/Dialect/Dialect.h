#ifndef LANEWISE_DIALECT_DIALECT_H
#define LANEWISE_DIALECT_DIALECT_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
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

} // namespace lanewise

#endif // LANEWISE_DIALECT_DIALECT_H
