// torch-mlir's scans, sorts, scatters and attention, in terms of `linalg` ops,
// tile programs and host loops.

#ifndef LANEWISE_IMPORT_TMTENSOR_TMTENSOR_H
#define LANEWISE_IMPORT_TMTENSOR_TMTENSOR_H

#include "Schedule/Options.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace lanewise {

/// After the checks, since it makes its own and its accesses need none.
void lowerTMTensorOps(mlir::func::FuncOp entry, const Options &options);

} // namespace lanewise

#endif // LANEWISE_IMPORT_TMTENSOR_TMTENSOR_H
