// The bytes of a global's initial value, as a buffer holds them.

#ifndef LANEWISE_EMIT_CONSTANTDATA_H
#define LANEWISE_EMIT_CONSTANTDATA_H

#include "lanewise/Program.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace lanewise {

/// Makes room for all of a module's globals, so that `data` never moves.
void reserveConstants(mlir::ModuleOp module, const Target &target,
                      std::vector<uint8_t> &data);

/// Appends the value to `data`, and says where.
mlir::FailureOr<Buffer> appendConstant(mlir::memref::GlobalOp global,
                                       const Target &target,
                                       std::vector<uint8_t> &data);

} // namespace lanewise

#endif // LANEWISE_EMIT_CONSTANTDATA_H
