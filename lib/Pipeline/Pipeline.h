// The whole compiler, as a list of stages.

#ifndef LANEWISE_PIPELINE_PIPELINE_H
#define LANEWISE_PIPELINE_PIPELINE_H

#include "Schedule/Options.h"
#include "lanewise/Lowerings.h"

namespace lanewise {

struct Stage {
  llvm::StringLiteral name;
  mlir::LogicalResult (*run)(mlir::ModuleOp, const Options &);
  /// What is wrong with an op that may not be left afterwards, else empty.
  llvm::StringRef (*objection)(mlir::Operation *);
};

/// Refuses a schedule that the target cannot meet, at `loc`.
mlir::FailureOr<Options> resolveOptions(const CompileOptions &given,
                                        mlir::Location loc);

/// All but `plan` and `emit`, which make a `Program` instead of IR.
llvm::ArrayRef<Stage> stages();

/// Runs a stage and checks its contract. MLIR's assertions are off in Debian's
/// build, so nothing else would catch a broken one.
mlir::LogicalResult runStage(const Stage &stage, mlir::ModuleOp module,
                             const Options &options);

/// Runs `plan` and `emit`.
mlir::FailureOr<Program> buildProgram(mlir::ModuleOp module,
                                      const Options &options);

Compiled<Program> compile(const Source &source, const CompileOptions &options,
                          const Observer &observe);

/// Replaces the module's contents by a `gpu.binary` for each kernel.
mlir::LogicalResult emitBinaries(mlir::ModuleOp module, const Options &options);

} // namespace lanewise

#endif // LANEWISE_PIPELINE_PIPELINE_H
