// A complex value becomes two real ones, and an array of them two arrays, so
// that later stages fuse and tile ordinary ops. Only what callers and files see
// keeps the parts side by side.

#ifndef LANEWISE_IMPORT_TYPES_COMPLEX_H
#define LANEWISE_IMPORT_TYPES_COMPLEX_H

#include "Analysis/Num.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Arguments, results, constants and globals become real arrays with a last
/// dimension of 2. Refuses what `splitComplex` cannot do.
mlir::LogicalResult storeComplexAsPairs(mlir::ModuleOp module,
                                        mlir::func::FuncOp entry);

/// Leaves no complex type. Array ops must have been lowered to the few.
void splitComplex(mlir::func::FuncOp entry);

/// Whether it is a complex number, or an array of them.
inline bool holdsComplex(mlir::Type type) {
  return mlir::isa<mlir::ComplexType>(mlir::getElementTypeOrSelf(type));
}

/// The result of an op of the `complex` dialect. In both lists, a complex value
/// stands as its real and its imaginary part.
numbers::Nums computeComplex(mlir::Operation *op,
                             const numbers::Nums &operands);

} // namespace lanewise

#endif // LANEWISE_IMPORT_TYPES_COMPLEX_H
