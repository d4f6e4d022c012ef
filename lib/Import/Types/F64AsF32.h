// Runs a program's f64 arithmetic in f32, for devices that have no f64.

#ifndef LANEWISE_IMPORT_TYPES_F64ASF32_H
#define LANEWISE_IMPORT_TYPES_F64ASF32_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Afterwards the signature has `i64` where it had `f64`, with the same bits.
mlir::LogicalResult computeF64AsF32(mlir::ModuleOp module,
                                    mlir::func::FuncOp entry);

} // namespace lanewise

#endif // LANEWISE_IMPORT_TYPES_F64ASF32_H
