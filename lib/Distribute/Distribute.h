// The distribute stage: tile programs become thread programs, in steps that
// each leave their decisions in the IR.

#ifndef LANEWISE_DISTRIBUTE_DISTRIBUTE_H
#define LANEWISE_DISTRIBUTE_DISTRIBUTE_H

#include "Analysis/LaunchedKernel.h"
#include "Schedule/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

struct TileProgram;

struct DistributeStep {
  llvm::StringLiteral name;
  mlir::LogicalResult (*run)(TileProgram &);
};

/// In order.
llvm::ArrayRef<DistributeStep> distributeSteps();

/// Runs one step on every tile program. Each takes the output of the one
/// before.
mlir::LogicalResult runStep(const DistributeStep &step, mlir::ModuleOp module,
                            const Options &options);

mlir::LogicalResult runDistribute(mlir::ModuleOp module,
                                  const Options &options);

} // namespace lanewise

#endif // LANEWISE_DISTRIBUTE_DISTRIBUTE_H
