// A global's initial value, as a buffer holds it.

#ifndef LANEWISE_PLAN_CONSTANTDATA_H
#define LANEWISE_PLAN_CONSTANTDATA_H

#include "Schedule/Options.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace lanewise {

/// Takes the value from `options.weights` if the source has none.
mlir::FailureOr<Global> describeGlobal(mlir::memref::GlobalOp op,
                                       const Options &options);

} // namespace lanewise

#endif // LANEWISE_PLAN_CONSTANTDATA_H
