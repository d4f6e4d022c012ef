// The tile stage: whole arrays become tile programs on buffers.

#ifndef LANEWISE_TILE_TILE_H
#define LANEWISE_TILE_TILE_H

#include "Analysis/Levels.h"
#include "Schedule/Options.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

struct TileStep {
  llvm::StringLiteral name;
  mlir::LogicalResult (*run)(mlir::func::FuncOp entry, const Options &);
  bool makesNests = false;
};

/// In order. Each takes the output of the one before.
llvm::ArrayRef<TileStep> tileSteps();

/// Runs it, and verifies what it made.
mlir::LogicalResult runStep(const TileStep &step, mlir::func::FuncOp entry,
                            const Options &options);

mlir::LogicalResult runTile(mlir::ModuleOp module, const Options &options);

/// Arguments become scalars or contiguous buffers that stand for what they
/// were.
void lowerArguments(mlir::func::FuncOp entry);
/// Before bufferization: every result becomes a memref of some kind.
void lowerResults(mlir::func::FuncOp entry);
/// After it: every result becomes an allocation of its own.
void isolateResults(mlir::func::FuncOp entry);

/// Before bufferization. Afterwards no `scf.parallel` has results.
void lowerParallelReductions(mlir::func::FuncOp entry);

/// Afterwards an outermost `scf.forall` is a grid of workgroups, an
/// `scf.parallel` in it is spread over threads, and all others are `scf.for`.
void assignParallelLoops(mlir::func::FuncOp entry, const Target &target);

} // namespace lanewise

#endif // LANEWISE_TILE_TILE_H
