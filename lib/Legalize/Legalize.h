// The legalize stage: thread programs on any vectors, views and types become
// ones that SPIR-V can say word for word.

#ifndef LANEWISE_LEGALIZE_LEGALIZE_H
#define LANEWISE_LEGALIZE_LEGALIZE_H

#include "Schedule/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

mlir::LogicalResult runLegalize(mlir::ModuleOp module, const Options &options);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_LEGALIZE_H
