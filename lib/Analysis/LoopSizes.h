// How many steps each loop of a `linalg` op has.

#ifndef LANEWISE_ANALYSIS_LOOPSIZES_H
#define LANEWISE_ANALYSIS_LOOPSIZES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace lanewise {

struct OperandDim {
  mlir::OpOperand *operand = nullptr;
  unsigned dim = 0;

  bool isDynamic() const;
};

/// For each loop, a dimension that it alone indexes: a static one if there is
/// one. The verifier has made sure that each loop has some.
llvm::SmallVector<OperandDim> loopSizes(mlir::linalg::LinalgOp op);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_LOOPSIZES_H
