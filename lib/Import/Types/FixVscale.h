// Gives scalable vectors their size.

#ifndef LANEWISE_IMPORT_TYPES_FIXVSCALE_H
#define LANEWISE_IMPORT_TYPES_FIXVSCALE_H

#include "mlir/IR/Operation.h"

namespace lanewise {

/// Afterwards no type under `root` is scalable, signatures included, and no
/// `vector.vscale` or `vector.scalable` op is left.
void fixVscale(mlir::Operation *root, int64_t vscale);

} // namespace lanewise

#endif // LANEWISE_IMPORT_TYPES_FIXVSCALE_H
