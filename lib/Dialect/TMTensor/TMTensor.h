// torch-mlir's `tm_tensor` dialect: scans, sorts, scatters and attention.

#ifndef LANEWISE_DIALECT_TMTENSOR_TMTENSOR_H
#define LANEWISE_DIALECT_TMTENSOR_TMTENSOR_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "Dialect/TMTensor/TMTensorDialect.h.inc"
#define GET_OP_CLASSES
#include "Dialect/TMTensor/TMTensorOps.h.inc"

namespace lanewise::tm_tensor {

/// One dimension of one operand, which count as in `Operation::getOperand`.
struct Extent {
  unsigned operand, dim;
};

/// The pairs of sizes that a valid op of this dialect needs to be equal.
llvm::SmallVector<std::pair<Extent, Extent>> equalSizes(mlir::Operation *op);

} // namespace lanewise::tm_tensor

#endif // LANEWISE_DIALECT_TMTENSOR_TMTENSOR_H
