// Reductions over neighbouring lanes by the device's subgroup arithmetic.

#ifndef LANEWISE_VECTORS_LANEREDUCTION_H
#define LANEWISE_VECTORS_LANEREDUCTION_H

#include "Schedule/Policy.h"
#include "lanewise/Target.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace lanewise {

/// Whether the target has it, and it beats shuffles there. A CPU's driver goes
/// through the lanes one by one.
inline bool reducesLanes(const Target &target) {
  return target.has(Feature::SubgroupArithmetic) &&
         policyOf(target).reducesLanes;
}

inline bool canReduceLanes(mlir::Type type, int64_t cluster) {
  return (type.isF32() || type.isInteger(32)) && cluster > 2;
}

/// All lanes must take part. Each gets the total of its cluster.
mlir::Value reduceLanes(mlir::OpBuilder &builder, mlir::Location loc,
                        mlir::vector::CombiningKind kind, mlir::Value value,
                        int64_t cluster);

} // namespace lanewise

#endif // LANEWISE_VECTORS_LANEREDUCTION_H
